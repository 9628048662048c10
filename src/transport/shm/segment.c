#include "transport/shm/segment.h"

#include "base/memory.h"
#include "base/threads.h"
#include "transport/shm/oversight.h"
#include "transport/shm/ring.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define LARGEST_SEGMENT (INT64_C(1) << 60)

static struct list open_segments = LIST_INITIALIZER(open_segments);
static struct mutex open_lock;

static int64_t whole_pages(int64_t bytes) {
    return round_up(bytes, getpagesize());
}

/* Growing past the limit on file sizes would raise SIGXFSZ. */
static int64_t largest_allowed(void) {
    struct rlimit limit;
    bool limited = getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur < (rlim_t)LARGEST_SEGMENT;
    return limited ? (int64_t)limit.rlim_cur : LARGEST_SEGMENT;
}

static bool segment_lay_out(struct segment *segment, int fd, int member_count) {
    /* A ring that outgrows a core's cache is the fastest pipeline; with many ranks, memory matters more. */
    int64_t ring_data_bytes = member_count <= 4 ? MIB : member_count <= 32 ? 256 * KIB : 64 * KIB;
    *segment = (struct segment){
        .fd = fd, .member_count = member_count, .ring_data_bytes = (uint32_t)ring_data_bytes};
    segment->first_inbox =
        whole_pages((int64_t)(sizeof(struct segment_header) +
                              (size_t)member_count * (sizeof(struct member) + sizeof(struct mailbox))));
    segment->first_block = segment->first_inbox + member_count * segment_ring_bytes(segment);

    struct stat file;
    if (fstat(fd, &file) != 0)
        return false;
    segment->end = file.st_size ? file.st_size : largest_allowed();
    if (segment->end < segment->first_block) {
        errno = EFBIG;
        return false;
    }
    if (!file.st_size && ftruncate(fd, segment->end) != 0)
        return false;
    segment->header = segment_map(segment, 0, segment->first_inbox);
    return segment->header != NULL;
}

struct segment *segment_open(int fd, int member_count) {
    struct segment laid_out;
    if (!segment_lay_out(&laid_out, fd, member_count))
        return NULL;
    struct segment *segment = memory_copy(&laid_out, sizeof laid_out);
    mutex_lock(&open_lock);
    list_append(&open_segments, &segment->in_open);
    mutex_unlock(&open_lock);
    return segment;
}

uint64_t segment_inode(const struct segment *segment) {
    struct stat file;
    return fstat(segment->fd, &file) == 0 ? file.st_ino : 0;
}

/* The kernel drops such a lock when its process ends in any way, and a forked child does not inherit it. */
static struct flock lock_of(int member) {
    return (struct flock){.l_type = F_WRLCK, .l_whence = SEEK_SET, .l_start = member, .l_len = 1};
}

void segment_attend(struct segment *segment, int member) {
    struct flock lock = lock_of(member);
    fcntl(segment->fd, F_SETLK, &lock);
}

bool segment_is_attended(const struct segment *segment, int member) {
    struct flock lock = lock_of(member);
    return fcntl(segment->fd, F_GETLK, &lock) != 0 || lock.l_type != F_UNLCK;
}

struct segment *segment_open_of(int pid, int fd, uint64_t inode, int member_count) {
    char path[48];
    struct stat file;
    snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, fd);
    if (stat(path, &file) != 0)
        return NULL;
    errno = ESRCH; /* only a memfd has no name, and the number may have gone to another process */
    int own = file.st_ino == inode && file.st_nlink == 0 ? open(path, O_RDWR | O_CLOEXEC) : -1;
    struct segment *segment = own < 0 ? NULL : segment_open(own, member_count);
    if (own >= 0 && !segment)
        close(own);
    return segment;
}

void segment_close(struct segment *segment) {
    mutex_lock(&open_lock);
    list_remove(&segment->in_open);
    mutex_unlock(&open_lock);
    munmap(segment->header, (size_t)segment->first_inbox);
    close(segment->fd);
    free(segment);
}

int64_t segment_allocate(struct segment *segment, int64_t bytes) {
    int64_t before = load_relaxed(&segment->header->handed_out);
    do {
        if (bytes > segment->end - segment->first_block - before - getpagesize()) {
            errno = ENOMEM;
            return -1;
        }
    } while (
        !atomic_compare_exchange_weak(&segment->header->handed_out, &before, before + whole_pages(bytes)));
    return segment->first_block + before;
}

void segment_deallocate(struct segment *segment, int64_t offset, int64_t bytes) {
    fallocate(segment->fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, whole_pages(bytes));
}

void *segment_map(struct segment *segment, int64_t offset, int64_t bytes) {
    void *memory = mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_SHARED, segment->fd, offset);
    return memory == MAP_FAILED ? NULL : memory;
}

int64_t segment_ring_bytes(const struct segment *segment) {
    return whole_pages((int64_t)sizeof(struct ring) + segment->ring_data_bytes);
}

int64_t segment_inbox(const struct segment *segment, int member, int lane) {
    return lane == 0 ? segment->first_inbox + member * segment_ring_bytes(segment)
                     : segment->header->members[member].inboxes[lane];
}

void segments_signal(uint64_t events) {
    mutex_lock(&open_lock);
    list_each (node, &open_segments) {
        struct segment *segment = container_of(node, struct segment, in_open);
        for (int i = 0; i < segment->member_count; i++)
            doorbell_signal(&segment->header->members[i].doorbell, events);
    }
    mutex_unlock(&open_lock);
}

struct segment *oversight_begin(int segment_fd, int local_size) {
    struct segment segment;
    return segment_lay_out(&segment, segment_fd, local_size) ? memory_copy(&segment, sizeof segment) : NULL;
}

void oversight_end(struct segment *segment) {
    munmap(segment->header, (size_t)segment->first_inbox);
    free(segment);
}

void oversight_report_failure(struct segment *segment, int local_rank) {
    atomic_store(&segment->header->members[local_rank].state, MEMBER_FAILED);
    atomic_fetch_add(&segment->header->failures, 1);
    for (int i = 0; i < segment->member_count; i++)
        doorbell_ring(&segment->header->members[i].doorbell, UINT32_MAX);
}

void oversight_call_roll(struct segment *segment, uint32_t roll) {
    atomic_store(&segment->header->roll_call, roll);
    for (int i = 0; i < segment->member_count; i++)
        doorbell_nudge(&segment->header->members[i].doorbell, UINT32_MAX);
}
