#include "io/storage.h"

#include "base/memory.h"
#include "base/text.h"
#include "object/error.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/magic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

static int class_of_errno(int failure) {
    static const int classes[] = {
        [ENOENT] = MPI_ERR_NO_SUCH_FILE, [EEXIST] = MPI_ERR_FILE_EXISTS,    [EACCES] = MPI_ERR_ACCESS,
        [EPERM] = MPI_ERR_ACCESS,        [EROFS] = MPI_ERR_READ_ONLY,       [ENOSPC] = MPI_ERR_NO_SPACE,
        [EDQUOT] = MPI_ERR_QUOTA,        [ENAMETOOLONG] = MPI_ERR_BAD_FILE, [ENOTDIR] = MPI_ERR_BAD_FILE,
        [EISDIR] = MPI_ERR_BAD_FILE,     [ELOOP] = MPI_ERR_BAD_FILE,        [EBUSY] = MPI_ERR_FILE_IN_USE,
        [ETXTBSY] = MPI_ERR_FILE_IN_USE};
    return (size_t)failure < count_of(classes) && classes[failure] ? classes[failure] : MPI_ERR_IO;
}

/* A long path loses its start, so that the reason always fits in the error's text. */
static int system_error(const char *verb, const char *path, int failure) {
    enum { LONGEST_PATH_SHOWN = 300 };
    int64_t cut = max64((int64_t)strlen(path) - LONGEST_PATH_SHOWN, 0);
    return error_new(class_of_errno(failure), "cannot %s \"%s%s\": %s", verb, cut ? "..." : "", path + cut,
                     strerror(failure));
}

/* Moves `text` past a prefix that ROMIO knows. Any other colon is part of a name. */
static int take_prefix(struct storage *storage, const char **text) {
    static const char *const mounted[] = {"ufs:", "lustre:", "gpfs:", "panfs:", "xfs:"};
    static const char *const unmounted[] = {"daos:", "pvfs2:", "ime:", "quobyte:", "testfs:"};
    storage->is_nfs = text_skip(text, "nfs:");
    for (size_t i = 0; !storage->is_nfs && i < count_of(mounted); i++)
        if (text_skip(text, mounted[i]))
            return MPI_SUCCESS;
    for (size_t i = 0; !storage->is_nfs && i < count_of(unmounted); i++)
        if (text_skip(text, unmounted[i]))
            return error_new(MPI_ERR_IO,
                             "there is no driver for \"%s\"; give a path on a mounted file system",
                             unmounted[i]);
    return MPI_SUCCESS;
}

int storage_name(struct storage *storage, const char *name) {
    const char *forced = getenv("ROMIO_FSTYPE_FORCE");
    *storage = (struct storage){.descriptor = -1, .range_lock = PTHREAD_MUTEX_INITIALIZER};
    int error = take_prefix(storage, &name);
    if (!error && forced && *forced)
        error = take_prefix(storage, &forced);
    storage->path = memory_copy_text(name);
    return error || *name ? error : error_new(MPI_ERR_BAD_FILE, "the file's name is empty");
}

void storage_end(struct storage *storage) {
    if (storage->descriptor >= 0)
        close(storage->descriptor);
    free(storage->path);
}

static int open_descriptor(struct storage *storage, int flags, mode_t permissions) {
    do
        storage->descriptor = open(storage->path, flags | O_CLOEXEC | O_NOCTTY, permissions);
    while (storage->descriptor < 0 && errno == EINTR);
    return storage->descriptor < 0 ? system_error("open", storage->path, errno) : MPI_SUCCESS;
}

int storage_open(struct storage *storage, int flags, mode_t permissions, bool spans_nodes) {
    struct stat status;
    struct statfs system;
    TRY(open_descriptor(storage, flags, permissions));
    if (TEMP_FAILURE_RETRY(fstat(storage->descriptor, &status)) == 0 && S_ISDIR(status.st_mode))
        return system_error("open", storage->path, EISDIR);
    storage->is_stream = lseek(storage->descriptor, 0, SEEK_CUR) < 0 && errno == ESPIPE;
    storage->is_nfs |=
        TEMP_FAILURE_RETRY(fstatfs(storage->descriptor, &system)) == 0 && system.f_type == NFS_SUPER_MAGIC;
    if (!storage->is_nfs || !spans_nodes || storage->is_stream || (flags & O_ACCMODE) == O_RDONLY)
        return MPI_SUCCESS;
    /* Unless a write is synchronous, Linux's client sends its whole cached page, stale bytes and all. */
    close(storage->descriptor);
    return open_descriptor(storage, (flags & O_ACCMODE) | O_DSYNC, 0);
}

int storage_close(struct storage *storage) {
    /* The descriptor is gone even if the call is interrupted. */
    bool has_failed = close(storage->descriptor) != 0 && errno != EINTR;
    storage->descriptor = -1;
    return has_failed ? system_error("close", storage->path, errno) : MPI_SUCCESS;
}

int storage_delete(const char *path) {
    return TEMP_FAILURE_RETRY(unlink(path)) == 0 ? MPI_SUCCESS : system_error("delete", path, errno);
}

int storage_size(struct storage *storage, int64_t *size) {
    struct stat status;
    if (TEMP_FAILURE_RETRY(fstat(storage->descriptor, &status)) != 0)
        return system_error("find the size of", storage->path, errno);
    *size = S_ISBLK(status.st_mode) ? lseek(storage->descriptor, 0, SEEK_END) : status.st_size;
    return MPI_SUCCESS;
}

int storage_resize(struct storage *storage, int64_t size) {
    store_relaxed(&storage->is_dirty, true);
    return TEMP_FAILURE_RETRY(ftruncate(storage->descriptor, size)) == 0
               ? MPI_SUCCESS
               : system_error("resize", storage->path, errno);
}

/* tmpfs undoes an interrupted call, so under a timer only smaller pieces ever get through. */
int storage_reserve(struct storage *storage, int64_t size) {
    store_relaxed(&storage->is_dirty, true);
    for (int64_t done = 0, piece = size; done < size;) {
        int failure = posix_fallocate(storage->descriptor, done, min64(piece, size - done));
        if (failure == EINTR)
            piece = max64(piece / 2, 4 * KIB);
        else if (failure)
            return system_error("reserve space for", storage->path, failure);
        else
            done += min64(piece, size - done);
    }
    return MPI_SUCCESS;
}

int storage_flush(struct storage *storage) {
    /* EINVAL comes from pipes and devices, which have nothing to flush. */
    if (atomic_exchange(&storage->is_dirty, false) &&
        TEMP_FAILURE_RETRY(fdatasync(storage->descriptor)) != 0 && errno != EINVAL)
        storage->flush_failure = errno;
    return storage->flush_failure ? system_error("sync", storage->path, storage->flush_failure) : MPI_SUCCESS;
}

void storage_refresh(struct storage *storage) {
    struct statx status;
    if (!storage->is_nfs)
        return;
    TEMP_FAILURE_RETRY(statx(storage->descriptor, "", AT_EMPTY_PATH | AT_STATX_FORCE_SYNC,
                             STATX_SIZE | STATX_MTIME, &status));
    posix_fadvise(storage->descriptor, 0, 0, POSIX_FADV_DONTNEED);
}

static NOINLINE ssize_t move_vector(const struct storage *storage, bool writes, int64_t offset,
                                    struct cursor memory, int64_t bytes) {
    enum { RUNS_PER_CALL = 256 }; /* IOV_MAX of them would take 16 KiB of stack */
    struct iovec runs[RUNS_PER_CALL];
    int count = (int)cursor_runs(&memory, bytes, runs, RUNS_PER_CALL), descriptor = storage->descriptor;
    if (storage->is_stream)
        return writes ? writev(descriptor, runs, count) : readv(descriptor, runs, count);
    return writes ? pwritev(descriptor, runs, count, offset) : preadv(descriptor, runs, count, offset);
}

static ssize_t move_some(const struct storage *storage, bool writes, int64_t offset,
                         const struct cursor *memory, int64_t bytes) {
    if (memory->type || storage->is_stream)
        return move_vector(storage, writes, offset, *memory, bytes);
    void *address = address_add(memory->base, memory->position);
    return writes ? pwrite(storage->descriptor, address, (size_t)bytes, offset)
                  : pread(storage->descriptor, address, (size_t)bytes, offset);
}

int storage_move(struct storage *storage, bool writes, int64_t offset, struct cursor *memory, int64_t bytes) {
    if (writes)
        store_relaxed(&storage->is_dirty, true);
    while (bytes) {
        ssize_t moved = TEMP_FAILURE_RETRY(move_some(storage, writes, offset, memory, bytes));
        if (moved < 0 || (!moved && writes))
            return system_error(writes ? "write to" : "read from", storage->path, moved ? errno : ENOSPC);
        if (!moved)
            break;
        memory->position += moved;
        offset += moved;
        bytes -= moved;
    }
    return MPI_SUCCESS;
}

/* The system's lock belongs to the descriptor, which this process's threads share: hence the mutex. */
int storage_lock(struct storage *storage, bool writes, int64_t low, int64_t high) {
    struct flock range = {
        .l_type = writes ? F_WRLCK : F_RDLCK, .l_whence = SEEK_SET, .l_start = low, .l_len = high - low};
    pthread_mutex_lock(&storage->range_lock);
    if (TEMP_FAILURE_RETRY(fcntl(storage->descriptor, F_OFD_SETLKW, &range)) == 0)
        return MPI_SUCCESS;
    int error = system_error("take the lock that atomic mode needs on", storage->path, errno);
    pthread_mutex_unlock(&storage->range_lock);
    return error;
}

void storage_unlock(struct storage *storage) {
    struct flock all = {.l_type = F_UNLCK, .l_whence = SEEK_SET};
    TEMP_FAILURE_RETRY(fcntl(storage->descriptor, F_OFD_SETLK, &all));
    pthread_mutex_unlock(&storage->range_lock);
}
