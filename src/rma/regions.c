#include "rma/regions.h"

#include "base/memory.h"
#include "device/device.h"
#include "object/error.h"
#include "rma/rma.h"

#include <inttypes.h>

/* How many regions start at the address or below it. */
static int64_t count_up_to(const struct region_list *list, uint64_t address) {
    int64_t low = 0, high = list->count;
    while (low < high) {
        int64_t middle = low + (high - low) / 2;
        if (list->regions[middle].start <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Regions that touch count as one. */
static bool covers_run(const struct region_list *list, uint64_t start, int64_t bytes) {
    uint64_t end = start + (uint64_t)bytes;
    int64_t i = count_up_to(list, start) - 1;
    if (i < 0 || end < start)
        return false;
    while (list->regions[i].end < end && i + 1 < list->count &&
           list->regions[i + 1].start == list->regions[i].end)
        i++;
    return list->regions[i].end >= end;
}

static bool covers_runs(void *list, char *first, int64_t count, int64_t stride, int64_t block) {
    for (int64_t i = 0; i < count; i++)
        if (!covers_run(list, (uintptr_t)address_add(first, i * stride), block))
            return false;
    return true;
}

static bool covers(struct region_list *list, const struct cursor *place) {
    if (!place->type)
        return covers_run(list, (uintptr_t)place->base, place->bytes);
    struct span span = datatype_span(place->type, (place->bytes - 1) / place->type->size + 1);
    if (span.bytes == INT64_MAX)
        return false;
    return covers_run(list, (uintptr_t)address_add(place->base, span.low), span.bytes) ||
           cursor_visit(place, place->bytes, covers_runs, list);
}

static void reserve(struct region_list *list, int64_t count) {
    if (count <= list->capacity)
        return;
    list->capacity = 2 * count;
    list->regions = memory_resize(list->regions, (size_t)list->capacity, sizeof *list->regions);
}

static void copy_afresh(struct win *win, struct target *target) {
    struct region_list *copy = &target->regions;
    struct region_notice *notice = &target->control->regions;
    guard_take(&target->control->guard, win);
    reserve(copy, notice->count);
    int64_t bytes = notice->count * (int64_t)sizeof *copy->regions;
    copy->count = peer_read(target->peer, copy->regions, notice->address, bytes) ? 0 : notice->count;
    copy->detaches = load_relaxed(&notice->detaches);
    guard_release(&target->control->guard);
}

static bool is_attached_there(struct win *win, struct target *target, const struct cursor *place) {
    mutex_lock(&win->copies_lock);
    bool is_covered = target->regions.detaches == load_acquire(&target->control->regions.detaches) &&
                      covers(&target->regions, place);
    if (!is_covered) {
        copy_afresh(win, target);
        is_covered = covers(&target->regions, place);
    }
    mutex_unlock(&win->copies_lock);
    return is_covered;
}

static bool is_attached_here(struct win *win, struct target *own, const struct cursor *place) {
    guard_take(&own->control->guard, win);
    bool is_covered = covers(&own->regions, place);
    guard_release(&own->control->guard);
    return is_covered;
}

int regions_check(struct win *win, struct target *target, struct cursor place) {
    if (target == window_own(win) ? is_attached_here(win, target, &place)
                                  : is_attached_there(win, target, &place))
        return MPI_SUCCESS;
    return error_new(MPI_ERR_RMA_RANGE,
                     "the %" PRId64 " bytes at address %p are not all in memory that rank %d has attached",
                     place.bytes, (void *)place.base, window_rank_of(win, target));
}

static void publish_and_release(struct target *own) {
    struct region_notice *notice = &own->control->regions;
    notice->address = (uintptr_t)own->regions.regions;
    notice->count = own->regions.count;
    store_release(&notice->detaches, own->regions.detaches);
    guard_release(&own->control->guard);
}

static int check_dynamic(const struct win *win) {
    if (win->flavor == FLAVOR_DYNAMIC)
        return MPI_SUCCESS;
    return error_new(MPI_ERR_RMA_FLAVOR, "the window was not made by MPI_Win_create_dynamic");
}

/* Among regions with one start, the empty ones come first, so the ends are sorted too. An empty region inside
 * another would break that, and counts as an overlap. */
static int insert(struct region_list *list, struct region added) {
    int64_t at = count_up_to(list, added.start);
    if (added.start == added.end && at > 0 && list->regions[at - 1].start == added.start)
        at--;
    const struct region *clash = at > 0 && list->regions[at - 1].end > added.start ? &list->regions[at - 1]
                                 : at < list->count && list->regions[at].start < added.end
                                     ? &list->regions[at]
                                     : NULL;
    if (clash)
        return error_new(MPI_ERR_RMA_ATTACH,
                         "the memory overlaps the %" PRIu64 " bytes at %#" PRIx64
                         " that are attached already",
                         clash->end - clash->start, clash->start);
    reserve(list, list->count + 1);
    memmove(list->regions + at + 1, list->regions + at, (size_t)(list->count++ - at) * sizeof added);
    list->regions[at] = added;
    return MPI_SUCCESS;
}

int window_attach(struct win *win, void *base, int64_t size) {
    struct target *own = window_own(win);
    TRY(check_dynamic(win));
    if (!base && size)
        return error_new(MPI_ERR_BASE, "base is NULL, but size is %" PRId64, size);
    if (own->way != WAY_DEVICE && !load_relaxed(&win->is_host_only) && devices_are_loaded() &&
        device_holding(base))
        return error_new(MPI_ERR_RMA_ATTACH,
                         "the memory is a GPU's, but the window was made before the program used the GPU; "
                         "start the job with -memory-alloc-kinds cuda");
    guard_take(&own->control->guard, win);
    int error = insert(&own->regions, (struct region){(uintptr_t)base, (uintptr_t)base + (uint64_t)size});
    publish_and_release(own);
    return error;
}

int window_detach(struct win *win, const void *base) {
    struct target *own = window_own(win);
    struct region_list *list = &own->regions;
    TRY(check_dynamic(win));
    guard_take(&own->control->guard, win);
    int64_t at = count_up_to(list, (uintptr_t)base) - 1;
    bool is_found = at >= 0 && list->regions[at].start == (uintptr_t)base;
    if (is_found) {
        memmove(list->regions + at, list->regions + at + 1,
                (size_t)(--list->count - at) * sizeof *list->regions);
        list->detaches++;
    }
    publish_and_release(own);
    return is_found ? MPI_SUCCESS : error_new(MPI_ERR_BASE, "no attached memory starts at %p", base);
}
