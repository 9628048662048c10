#include "transport/shm/segment.h"

#include "base/memory.h"
#include "transport/shm/oversight.h"
#include "transport/shm/ring.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define LARGEST_SEGMENT (INT64_C(1) << 60)

static struct segment *_Atomic open_segments;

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
    /* A ring that outgrows a core's own cache is the fastest pipeline; with many ranks, memory matters more.
     */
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
    while (!atomic_compare_exchange_weak(&open_segments, &segment->next, segment)) {
    }
    return segment;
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
    for (struct segment *segment = atomic_load(&open_segments); segment; segment = segment->next)
        for (int i = 0; i < segment->member_count; i++)
            doorbell_signal(&segment->header->members[i].doorbell, events);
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
