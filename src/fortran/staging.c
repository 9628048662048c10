#include "fortran/staging.h"

#include "fortran/handles.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct section_copy {
    struct section_copy *next;
    struct array_section section;
    size_t element_bytes;
    char *copy;
    /* What the copy held at first, if MPI may write to it. Only elements that differ are written back, since
     * those beyond the count are the program's to change meanwhile. */
    char *original;
    bool is_active;
    int request, index; /* the index is the request's, in the array of the call that has taken it */
};

struct section_copy *_Atomic staging_pending;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void fill(struct section_copy *staging) {
    const struct array_section *section = &staging->section;
    for (int64_t position = 0; position < section->bytes; position += section->run_bytes)
        memcpy(staging->copy + position, section->base + section_offset(section, position),
               (size_t)section->run_bytes);
    if (staging->original)
        memcpy(staging->original, staging->copy, (size_t)section->bytes);
    staging->is_active = true;
}

static void write_back(struct section_copy *staging) {
    const struct array_section *section = &staging->section;
    size_t size = staging->element_bytes;
    bool may_have_changed = staging->is_active && staging->original;
    staging->is_active = false;
    for (int64_t position = 0; may_have_changed && position < section->bytes;
         position += section->run_bytes) {
        char *run = section->base + section_offset(section, position);
        const char *now = staging->copy + position, *before = staging->original + position;
        for (size_t at = 0; at < (size_t)section->run_bytes; at += size)
            if (memcmp(now + at, before + at, size) != 0)
                memcpy(run + at, now + at, size);
    }
}

void *staging_of(struct fortran_call *call, const struct descriptor *descriptor, bool is_written) {
    struct array_section section;
    if (!section_read(&section, descriptor))
        return section_start(descriptor);
    struct section_copy *staging = allocate_items(1, sizeof *staging);
    *staging = (struct section_copy){.next = call->stagings,
                                     .section = section,
                                     .element_bytes = descriptor->element_bytes,
                                     .copy = allocate_items(section.bytes, 1),
                                     .original = is_written ? allocate_items(section.bytes, 1) : NULL};
    call->stagings = staging;
    fill(staging);
    return staging->copy;
}

static void add_pending(struct section_copy *staging, int request) {
    staging->request = request;
    pthread_mutex_lock(&lock);
    staging->next = staging_pending;
    staging_pending = staging;
    pthread_mutex_unlock(&lock);
}

static void finish(struct section_copy *staging) {
    write_back(staging);
    free(staging->copy);
    free(staging->original);
    free(staging);
}

void staging_hand_over(struct section_copy *stagings, const int *request) {
    for (struct section_copy *staging = stagings, *next; staging; staging = next) {
        next = staging->next;
        if (request)
            add_pending(staging, *request);
        else
            finish(staging);
    }
}

static int index_of(int request, const int *requests, int count) {
    for (int i = 0; i < count; i++)
        if (requests[i] == request)
            return i;
    return -1;
}

struct section_copy *staging_take_pending(const int *requests, int count, bool starts) {
    struct section_copy *taken = NULL, *left = NULL;
    pthread_mutex_lock(&lock);
    for (struct section_copy *staging = staging_pending, *next; staging; staging = next) {
        next = staging->next;
        staging->index = index_of(staging->request, requests, count);
        struct section_copy **list = staging->index < 0 ? &left : &taken;
        staging->next = *list;
        *list = staging;
    }
    staging_pending = left;
    pthread_mutex_unlock(&lock);
    for (struct section_copy *staging = taken; starts && staging; staging = staging->next)
        fill(staging);
    return taken;
}

void staging_return_taken(struct section_copy *taken, const int *requests) {
    for (struct section_copy *staging = taken, *next; staging; staging = next) {
        next = staging->next;
        MPI_Request request = HANDLE_TO_C(Request, requests[staging->index]);
        if (request == MPI_REQUEST_NULL) {
            finish(staging);
            continue;
        }
        if (PMPIX_Request_is_complete(request))
            write_back(staging);
        add_pending(staging, staging->request);
    }
}
