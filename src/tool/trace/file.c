#include "tool/trace/file.h"

#include "base/clock.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/text.h"
#include "base/threads.h"
#include "boot/boot.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

/* Two bytes of the file serve as locks: one for changing its length, and one that its users share. */
enum { GROWTH_LOCK, USE_LOCK };
enum { LONGEST_CHUNK = 1024 * 1024, HEADER_BYTES = 128 };

static struct mutex lock;
static int fd = -1;
static char *chunk;
static size_t chunk_bytes, chunk_used;

static bool lock_byte(off_t byte, short type) {
    struct flock range = {.l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1};
    while (fcntl(fd, F_OFD_SETLKW, &range) != 0)
        if (errno != EINTR)
            return false;
    return true;
}

static bool is_in_use(void) {
    struct flock range = {.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = USE_LOCK, .l_len = 1};
    return TEMP_FAILURE_RETRY(fcntl(fd, F_OFD_GETLK, &range)) == 0 && range.l_type != F_UNLCK;
}

/* On a network file system, a signal may interrupt these or cut a write short. */
static bool write_at(off_t offset, const char *data, size_t bytes) {
    for (size_t done = 0; done < bytes;) {
        ssize_t written = TEMP_FAILURE_RETRY(pwrite(fd, data + done, bytes - done, offset + (off_t)done));
        if (written <= 0)
            return false;
        done += (size_t)written;
    }
    return true;
}

static bool cut_at(off_t length) {
    return TEMP_FAILURE_RETRY(ftruncate(fd, length)) == 0;
}

/* Writes the text, blanks up to `bytes`, and then the bracket. */
static bool write_chunk(off_t offset, const char *text, size_t bytes) {
    char *blanks = memset(memory_alloc(bytes + 1), ' ', bytes);
    memcpy(blanks, text, strlen(text)); /* NOLINT(bugprone-not-null-terminated-result): blanks follow */
    blanks[bytes] = ']';
    errno = ENOSPC;
    bool is_written = write_at(offset, blanks, bytes + 1);
    free(blanks);
    int cause = errno;
    if (!is_written && offset > 0 && cut_at(offset) && write_at(offset, "]", 1))
        errno = cause;
    return is_written;
}

/* Adopts a file of this job, and starts any other afresh, unless another job is writing it. */
static bool join_file(int64_t *origin) {
    char header[HEADER_BYTES], found[HEADER_BYTES] = "";
    size_t length = (size_t)snprintf(
        header, sizeof header,
        "[{\"ph\":\"M\",\"pid\":1,\"tid\":1,\"name\":\"job\",\"args\":{\"id\":\"%" PRIx64 "\",\"origin\":\"",
        job.id);
    if (TEMP_FAILURE_RETRY(pread(fd, found, sizeof found - 1, 0)) > 0 &&
        strncmp(found, header, length) == 0) {
        *origin = strtoll(found + length, NULL, 10);
        return true;
    }
    if (is_in_use()) {
        errno = EBUSY;
        return false;
    }
    *origin = clock_nanoseconds() + clock_time_of_day_offset();
    (void)snprintf(header + length, sizeof header - length, "%" PRId64 "\"}}", *origin);
    return cut_at(0) && write_chunk(0, header, (size_t)sysconf(_SC_PAGESIZE));
}

static bool open_file(const char *path, int flags, int64_t *origin) {
    fd = (int)TEMP_FAILURE_RETRY(open(path, O_RDWR | O_CLOEXEC | flags, 0666));
    if (fd < 0)
        return false;
    if (lock_byte(GROWTH_LOCK, F_WRLCK) && join_file(origin) && lock_byte(USE_LOCK, F_RDLCK) &&
        lock_byte(GROWTH_LOCK, F_UNLCK))
        return true;
    int cause = errno;
    close(fd);
    fd = -1;
    errno = cause;
    return false;
}

bool trace_file_open(const char *path, int64_t *origin) {
    char *aside = text_format("%s.%" PRIx64, path, job.id);
    /* A script's later programs leave the first one's file alone. */
    bool is_open =
        open_file(aside, job.generation > 0 ? O_CREAT : 0, origin) || open_file(path, O_CREAT, origin);
    if (!is_open && errno == EBUSY && (is_open = open_file(aside, O_CREAT, origin)) && job.rank == 0)
        log_warning("another job is writing %s, so the trace goes to %s", path, aside);
    if (!is_open)
        log_warning("cannot write the trace to %s: %m", path);
    free(aside);
    return is_open;
}

static bool take_chunk(void) {
    if (chunk)
        munmap(chunk, chunk_bytes);
    chunk_bytes =
        chunk ? (size_t)min64(2 * (int64_t)chunk_bytes, LONGEST_CHUNK) : (size_t)sysconf(_SC_PAGESIZE);
    chunk_used = 0;
    struct stat status;
    if (!lock_byte(GROWTH_LOCK, F_WRLCK) || fstat(fd, &status) != 0 ||
        !write_chunk(status.st_size - 1, "", chunk_bytes) || !lock_byte(GROWTH_LOCK, F_UNLCK))
        return false;
    chunk = mmap(NULL, chunk_bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, status.st_size - 1);
    return chunk != MAP_FAILED;
}

void trace_file_append(const char *text, size_t length) {
    mutex_lock(&lock);
    if (fd >= 0 && chunk_used + length > chunk_bytes && !take_chunk()) {
        log_warning("the trace ends here, since its file cannot grow: %m");
        lock_byte(GROWTH_LOCK, F_UNLCK);
        close(fd);
        fd = -1;
    }
    if (fd >= 0) {
        memcpy(chunk + chunk_used, text, length);
        chunk_used += length;
    }
    mutex_unlock(&lock);
}
