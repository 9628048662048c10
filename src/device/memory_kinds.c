#include "device/memory_kinds.h"

#include "base/memory.h"
#include "device/device.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const char always_granted[] = "mpi,system";

static const struct {
    const char *name, *restrictors;
} host_kinds[] = {
    {"mpi", "alloc_mem:win_allocate:win_allocate_shared"},
    {"system", ""},
};

/* A piece of a longer text. `start` is NULL once the last piece has been taken. */
struct substring {
    const char *start;
    size_t length;
};

static struct substring substring_of(const char *text) {
    return (struct substring){text && *text ? text : NULL, text ? strlen(text) : 0};
}

/* Takes the first piece off `rest`, without the spaces around it. */
static struct substring substring_take(struct substring *rest, char separator) {
    const char *end = memchr(rest->start, separator, rest->length);
    struct substring piece = {rest->start, end ? (size_t)(end - rest->start) : rest->length};
    *rest = end ? (struct substring){end + 1, rest->length - piece.length - 1} : (struct substring){0};
    for (; piece.length && piece.start[0] == ' '; piece.length--)
        piece.start++;
    while (piece.length && piece.start[piece.length - 1] == ' ')
        piece.length--;
    return piece;
}

static bool list_has(const char *list, char separator, struct substring wanted,
                     int (*compare)(const char *, const char *, size_t)) {
    for (struct substring rest = substring_of(list); rest.start;) {
        struct substring piece = substring_take(&rest, separator);
        if (piece.length == wanted.length && !compare(piece.start, wanted.start, wanted.length))
            return true;
    }
    return false;
}

static const char *host_restrictors(struct substring kind) {
    for (size_t i = 0; i < count_of(host_kinds); i++)
        if (list_has(host_kinds[i].name, ':', kind, strncasecmp))
            return host_kinds[i].restrictors;
    return NULL;
}

static bool is_supported(struct substring entry) {
    struct substring kind = substring_take(&entry, ':');
    const char *restrictors = host_restrictors(kind);
    if (!restrictors)
        restrictors = device_kind_restrictors(kind.start, kind.length);
    while (restrictors && entry.start)
        if (!list_has(restrictors, ':', substring_take(&entry, ':'), strncasecmp))
            return false;
    return restrictors != NULL;
}

char *memory_kinds_granted(const char *requested) {
    struct substring rest = substring_of(requested);
    size_t length = strlen(always_granted);
    char *granted = memcpy(memory_zeroed(length + rest.length + 2, 1), always_granted, length);
    while (rest.start) {
        struct substring entry = substring_take(&rest, ',');
        if (!is_supported(entry) || list_has(granted, ',', entry, strncmp) ||
            length + 1 + entry.length > MPI_MAX_INFO_VAL)
            continue;
        granted[length++] = ',';
        memcpy(granted + length, entry.start, entry.length);
        length += entry.length;
    }
    return granted;
}

void memory_kinds_take_assertion(char **asserted, _Atomic bool *is_host_only, struct info *info) {
    const char *list = info_find(info, MEMORY_KINDS_ASSERT_KEY);
    if (!list)
        return;
    bool has_device = false;
    for (struct substring rest = substring_of(list); rest.start;) {
        struct substring entry = substring_take(&rest, ',');
        if (!is_supported(entry))
            return;
        has_device |= !host_restrictors(substring_take(&entry, ':'));
    }
    store_relaxed(is_host_only, !has_device);
    free(*asserted);
    *asserted = memory_copy_text(list);
}

void memory_kinds_report(struct info *info, const char *granted, const char *asserted) {
    info_put(info, MEMORY_KINDS_KEY, granted);
    if (asserted)
        info_put(info, MEMORY_KINDS_ASSERT_KEY, asserted);
}
