#include "base/heap/snapshot.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PRIVATE_PAGES = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE };

/* From the file if it can, since the program may have protected pages. pread would let fork be cancelled. */
static void copy_pages(char *to, const char *from, int64_t bytes, int fd, int64_t offset) {
    int64_t done = 0, got;
    while (done < bytes && (got = syscall(SYS_pread64, fd, to + done, bytes - done, offset + done)) > 0)
        done += got;
    memcpy(to + done, from + done, (size_t)(bytes - done));
}

void *snapshot_take(const void *memory, int64_t bytes, int fd, int64_t offset) {
    char *snapshot = mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, PRIVATE_PAGES, -1, 0);
    if (snapshot == MAP_FAILED)
        return NULL;
    for (int64_t done = 0; done < bytes;) {
        int64_t data = lseek(fd, offset + done, SEEK_DATA);
        if (data < 0 ? errno == ENXIO : data >= offset + bytes)
            break;
        int64_t hole = data < 0 ? -1 : lseek(fd, data, SEEK_HOLE), start = data < 0 ? done : data - offset;
        done = hole < 0 ? bytes : min64(hole - offset, bytes);
        copy_pages(snapshot + start, (const char *)memory + start, done - start, fd, offset + start);
    }
    return snapshot;
}

void snapshot_discard(void *snapshot, int64_t bytes) {
    if (snapshot)
        munmap(snapshot, (size_t)bytes);
}

/* Not through the C library: fabric libraries hook these calls, and another thread may have held their locks.
 */
void snapshot_install(void *snapshot, void *memory, int64_t bytes) {
    if (!snapshot || syscall(SYS_mremap, snapshot, bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, memory) == -1)
        syscall(SYS_mmap, memory, bytes, PROT_NONE, PRIVATE_PAGES | MAP_FIXED, -1, 0L);
}
