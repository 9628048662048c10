#include "transport/shm/view.h"

#include "base/heap/heap.h"
#include "base/memory.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SMALLEST_VIEW = 256 * 1024 * 1024 };

struct file_view {
    char *memory; /* NULL where mapping has failed, which is not tried again */
    int64_t bytes;
    struct file_view *earlier;
};

static struct file_view map_file(int fd, int64_t needed) {
    struct stat file;
    if (fstat(fd, &file) != 0 || needed > file.st_size || !heap_address_space_is_free())
        return (struct file_view){0};
    int64_t bytes = SMALLEST_VIEW;
    while (bytes < needed)
        bytes *= 2;
    bytes = min64(bytes, file.st_size);
    char *memory = mmap(NULL, (size_t)bytes, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return (struct file_view){0};
    madvise(memory, (size_t)bytes, MADV_DONTDUMP);
    madvise(memory, (size_t)bytes, MADV_DONTFORK);
    return (struct file_view){memory, bytes, NULL};
}

static struct file_view map_heap(const struct member *member, int64_t needed) {
    uint64_t inode = load_acquire(&member->heap_inode);
    int fd = memfd_open_of(member->pid, load_relaxed(&member->heap_fd), inode);
    if (fd < 0)
        return (struct file_view){0};
    struct file_view view = map_file(fd, needed);
    close(fd);
    return view;
}

COLD static struct file_view *add_view(struct segment *segment, int file, int64_t needed) {
    struct file_view made = file == VIEW_OF_SEGMENT ? map_file(segment->fd, needed)
                                                    : map_heap(&segment->header->members[file], needed);
    struct file_view *view = memory_copy(&made, sizeof made);
    while (!atomic_compare_exchange_weak(&segment->views[file + 1], &view->earlier, view))
        continue;
    return view;
}

void *segment_view(struct segment *segment, int file, int64_t offset, int64_t bytes) {
    struct file_view *view = load_acquire(&segment->views[file + 1]);
    if (unlikely(!view || (view->memory && view->bytes < offset + bytes)))
        view = add_view(segment, file, offset + bytes);
    while (view && view->bytes < offset + bytes)
        view = view->earlier;
    return view && view->memory ? view->memory + offset : NULL;
}

void segment_drop_views(struct segment *segment) {
    for (int i = 0; i <= segment->member_count; i++)
        for (struct file_view *view = atomic_exchange(&segment->views[i], NULL), *earlier; view;
             view = earlier) {
            earlier = view->earlier;
            if (view->memory)
                munmap(view->memory, (size_t)view->bytes);
            free(view);
        }
}
