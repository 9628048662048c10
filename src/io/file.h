/* Files: the object, and the calls of the standard on it.
 *
 * Only collective calls change the view, the hints or the atomic mode, and they first wait for the workers.
 * So an access reads those without a lock. */
#pragma once

#include "coll/coll.h"
#include "io/hints.h"
#include "io/shared_pointer.h"
#include "io/storage.h"
#include "io/view.h"
#include "io/worker.h"

/* Which of the standard's access calls it is. With neither pointer, the call has an explicit offset. */
enum access_form {
    ACCESS_READ = 0,
    ACCESS_WRITE = 1 << 0,
    ACCESS_ALL = 1 << 1,
    ACCESS_OWN_POINTER = 1 << 2,
    ACCESS_SHARED_POINTER = 1 << 3,
    ACCESS_ORDERED = ACCESS_SHARED_POINTER | ACCESS_ALL,
};

struct file {
    struct object object;
    struct comm *comm; /* a private one */
    struct storage storage;
    struct storage_geometry geometry; /* as rank 0 found it on opening, so that all cut the same blocks */
    int mode;
    bool is_atomic, spans_nodes;
    char *name;        /* as the user gave it */
    char *delete_path; /* what rank 0 deletes on closing; it does not depend on the working directory */
    struct view view;
    struct file_hints hints;
    char *asserted_memory_kinds;
    _Atomic bool is_host_only;

    _Atomic int64_t pointer; /* both count etypes */
    struct shared_pointer shared_pointer;

    /* Two, since a collective access that waits for other ranks must not hold up an independent one. */
    struct worker independent_worker, collective_worker;
    struct request *split; /* from the first half of a split collective call to the second */
    unsigned split_form;

    int *aggregators, aggregator_count; /* ranks; NULL until they are needed, and when hints have changed */
};

static inline struct file *file_from_handle(MPI_File handle) {
    return object_find(KIND_FILE, handle_from(handle));
}

/* The owner of a handler; NULL stands for MPI_FILE_NULL. */
struct object *file_as_owner(struct file *file);

/* Waits until no access is under way in the background. Every collective call starts with it. */
void file_drain(struct file *file);

/* file_drain, and then agree_on_argument. */
int file_agree(struct file *file, int error, int64_t value, const char *name);

/* Errors unless the file's mode allows that. */
int file_check_writable(const struct file *file);
int file_check_seekable(const struct file *file);

/* open.c. A function that abandons a call takes part in it for a rank whose arguments were rejected, and
 * returns its `error`. */
int file_open(struct comm *comm, const char *name, int mode, struct info *info, struct file **file);
int file_abandon_open(struct comm *comm, int error);
int file_close(struct file *file);
int file_delete(const char *name);

/* file.c */
int file_set_size(struct file *file, int64_t size);
int file_preallocate(struct file *file, int64_t size);
int file_get_size(struct file *file, int64_t *size);
int file_get_mode(struct file *file, int *mode);
int file_set_info(struct file *file, struct info *info);
int file_get_info(struct file *file, struct info **info);
int file_set_view(struct file *file, int64_t displacement, struct datatype *etype, struct datatype *filetype,
                  const char *representation, struct info *info);
int file_get_view(struct file *file, int64_t *displacement, struct datatype **etype,
                  struct datatype **filetype, char *representation);
int file_get_type_extent(struct file *file, struct datatype *type, int64_t *extent);
int file_set_atomicity(struct file *file, int is_atomic);
int file_get_atomicity(struct file *file, int *is_atomic);
int file_sync(struct file *file);

/* pointers.c */
int file_seek(struct file *file, int64_t offset, int whence);
int file_seek_shared(struct file *file, int64_t offset, int whence);
int file_get_position(struct file *file, int64_t *position);
int file_get_position_shared(struct file *file, int64_t *position);

/* Moves the pointer that the form names over `etypes`, and sets where it stood for this rank. An ordered
 * access fails on all ranks if it `has_failed` on one, since their places depend on each other. */
int file_advance(struct file *file, unsigned form, int64_t etypes, bool has_failed, int64_t *position);

/* access.c: blocking, nonblocking, and the two halves of a split collective call. */
int file_access(unsigned form, int64_t offset, struct file *file, const void *buffer, int64_t count,
                struct datatype *type, MPI_Status *status);
int file_start(unsigned form, int64_t offset, struct file *file, const void *buffer, int64_t count,
               struct datatype *type, struct request **request);
int file_begin(unsigned form, int64_t offset, struct file *file, const void *buffer, int64_t count,
               struct datatype *type);
int file_end(unsigned form, struct file *file, MPI_Status *status);
int file_abandon_access(unsigned form, struct file *file, enum coll_form call, int error);
