/* The heap's file and its mapping. All of the file is mapped at the start, without access, and opened as the
 * heap grows. So the heap is one range of addresses, takes a few mappings however many blocks it has, and
 * goes on working in a program that closes descriptors which it did not open. */
#include "base/heap/heap.h"
#include "base/heap/snapshot.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/sysinfo.h>
#include <unistd.h>

enum {
    CAPACITY_PER_MEMORY = 2, /* room for gaps, and for blocks that are never filled */
    LOWEST_FD = 10,          /* shells and programs redirect the lower ones unseen */
};

/* Only the sanitizers that replace malloc have it. */
extern size_t sanitizers_block_bytes(const void *block) __asm__("__sanitizer_get_allocated_size")
    __attribute__((weak, visibility("default")));

bool heap_would_hide_errors(void) {
    const char *preloaded = getenv("LD_PRELOAD");
    return sanitizers_block_bytes || (preloaded && strstr(preloaded, "vgpreload"));
}

static int64_t limit_on(unsigned resource) {
    struct rlimit limit;
    return getrlimit(resource, &limit) == 0 && limit.rlim_cur < INT64_MAX ? (int64_t)limit.rlim_cur
                                                                          : INT64_MAX;
}

bool heap_address_space_is_free(void) {
    return limit_on(RLIMIT_AS) == INT64_MAX;
}

/* Then a shortage of shared pages would be a SIGBUS, where malloc returns NULL. */
static bool overcommit_is_strict(void) {
    char mode = 0;
    int fd = open("/proc/sys/vm/overcommit_memory", O_RDONLY | O_CLOEXEC);
    bool is_strict = fd >= 0 && read(fd, &mode, 1) == 1 && mode == '2';
    if (fd >= 0)
        close(fd);
    return is_strict;
}

static int create_file(int64_t bytes, uint64_t *inode) {
    int low = memfd_create("tern-heap", MFD_CLOEXEC);
    if (low < 0)
        return -1;
    int fd = fcntl(low, F_DUPFD_CLOEXEC, LOWEST_FD);
    close(low);
    struct stat file;
    if (fd >= 0 && ftruncate(fd, bytes) == 0 && fstat(fd, &file) == 0) {
        *inode = file.st_ino;
        return fd;
    }
    if (fd >= 0)
        close(fd);
    return -1;
}

/* A core dump would fault in every page of the file. A child that no fork handler serves must not write to
 * its parent. */
static bool map_file(struct heap *heap, int64_t unit, int64_t table_bytes) {
    size_t bytes = (size_t)heap->capacity, all = (size_t)(table_bytes + unit) + bytes;
    char *space = mmap(NULL, all, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (space == MAP_FAILED)
        return false;
    heap->runs = (void *)space;
    heap->base = space + table_bytes + (-(uintptr_t)(space + table_bytes) & (uintptr_t)(unit - 1));
    if (mmap(heap->base, bytes, PROT_NONE, MAP_SHARED | MAP_FIXED, heap->fd, 0) != MAP_FAILED &&
        madvise(heap->base, bytes, MADV_DONTDUMP) == 0 && madvise(heap->base, bytes, MADV_DONTFORK) == 0 &&
        mprotect(space, 1, PROT_READ | PROT_WRITE) == 0)
        return true;
    munmap(space, all);
    return false;
}

bool heap_file_open(struct heap *heap, int64_t unit, int64_t run_bytes) {
    struct sysinfo system;
    if (!heap_address_space_is_free() || overcommit_is_strict() || sysinfo(&system) != 0)
        return false;
    /* The system would grant a shared block of any size, and kill later. */
    heap->largest_block = (int64_t)(system.totalram + system.totalswap) * system.mem_unit;
    /* A file beyond `ulimit -f` would raise SIGXFSZ. */
    heap->capacity = min64(CAPACITY_PER_MEMORY * heap->largest_block, limit_on(RLIMIT_FSIZE)) / unit * unit;
    if (!heap->capacity || (heap->fd = create_file(heap->capacity, &heap->inode)) < 0)
        return false;
    if (map_file(heap, unit, (heap->capacity / unit + 1) * run_bytes))
        return true;
    close(heap->fd);
    return false;
}

bool heap_file_grow(struct heap *heap, int64_t bytes, int64_t table_bytes) {
    int64_t had = load_relaxed(&heap->bytes);
    if (mprotect(heap->runs, (size_t)table_bytes, PROT_READ | PROT_WRITE) != 0 ||
        mprotect(heap->base + had, (size_t)(bytes - had), PROT_READ | PROT_WRITE) != 0)
        return false;
    madvise(heap->base + had, (size_t)(bytes - had), MADV_DODUMP);
    store_release(&heap->bytes, bytes);
    return true;
}

/* By madvise, not fallocate, so that a fabric's cache of registered memory hears of it. */
void heap_file_release(const struct heap *heap, void *memory, int64_t bytes) {
    int advice = heap->state == HEAP_OPEN ? MADV_REMOVE : MADV_DONTNEED;
    if (madvise(memory, (size_t)bytes, advice) == 0)
        return;
    /* The program has locked the pages, which unmapping them would undo too. */
    if (munlock(memory, (size_t)bytes) != 0 || madvise(memory, (size_t)bytes, advice) != 0)
        memset(memory, 0, (size_t)bytes);
}

/* Forks */

/* The descriptor, or -1 if the program has closed it. */
static int file_if_held(const struct heap *heap) {
    struct stat file;
    return fstat(heap->fd, &file) == 0 && file.st_ino == heap->inode && file.st_nlink == 0 ? heap->fd : -1;
}

static void before_fork(void) {
    struct heap *heap = heap_get();
    pthread_mutex_lock(&heap->lock);
    if (heap->state == HEAP_OPEN)
        heap->snapshot = snapshot_take(heap->base, heap->bytes, file_if_held(heap), 0);
}

static void in_parent(void) {
    struct heap *heap = heap_get();
    if (heap->state == HEAP_OPEN)
        snapshot_discard(heap->snapshot, heap->bytes);
    pthread_mutex_unlock(&heap->lock);
}

static void in_child(void) {
    struct heap *heap = heap_get();
    if (heap->state == HEAP_OPEN) {
        snapshot_install(heap->snapshot, heap->base, heap->bytes);
        if (file_if_held(heap) >= 0)
            close(heap->fd);
        heap->fd = -1;
        heap->state = HEAP_CLOSED;
    }
    pthread_mutex_unlock(&heap->lock);
}

void heap_watch_forks(void) {
    pthread_atfork(before_fork, in_parent, in_child);
}
