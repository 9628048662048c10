/* The numbers and records are those of linux/lustre/lustre_user.h, whose names the comments give. */
#include "io/lustre.h"

#include "base/memory.h"

#include <errno.h>
#include <linux/limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/xattr.h>
#include <unistd.h>

#define SET_LAYOUT _IOW('f', 154, long) /* LL_IOC_LOV_SETSTRIPE */

/* The ioctl that reads a layout takes no buffer size, so the attribute is read instead. */
#define LAYOUT_ATTRIBUTE "lustre.lov"

enum {
    MAGIC_PLAIN = 0x0BD10BD0,
    MAGIC_POOL = 0x0BD30BD0,
    MAGIC_COMPOSITE = 0x0BD60BD0
}; /* V1, V3, COMP_V1 */
enum { PATTERN_RAID0 = 1, POOL_NAME_BYTES = 16, STRIPE_GRAIN = 64 << 10, MOST_STRIPES = 2000 };
enum { ANY_TARGET = 0xffff, FIRST_COUNT_FOR_ALL = 0xffe0 };
enum { COMPONENT_HAS_OBJECTS = 0x10, COMPONENT_EXTENSION = 0x40, COMPONENT_PARITY = 0x80 }; /* LCME_FL_ */

/* lov_user_md_v1. A pool's name follows in version 3, and then an object for each stripe. */
struct lustre_layout {
    uint32_t magic, pattern;
    uint64_t id[2];
    uint32_t unit;
    uint16_t count, first_target;
};

/* lov_user_ost_data_v1 */
struct lustre_object {
    uint64_t id[2];
    uint32_t generation, target;
};

/* lov_comp_md_v1. Its components follow. */
struct lustre_composite {
    uint32_t magic, bytes, generation;
    uint16_t flags, count;
    char unused[16];
};

/* lov_comp_md_entry_v1 */
struct lustre_component {
    uint32_t id, flags;
    uint64_t start, end;
    uint32_t layout_offset, layout_bytes;
    char unused[16];
};

/* Returns whether the record lies within the `bytes` of `data`, which is negative after a failed read. */
static bool take_record(void *record, size_t size, const char *data, int64_t bytes, int64_t offset) {
    if (offset + (int64_t)size > bytes)
        return false;
    memcpy(record, data + offset, size);
    return true;
}

static struct striping parse_plain(const char *data, int64_t bytes, bool has_objects) {
    struct lustre_layout layout;
    struct lustre_object first;
    if (!take_record(&layout, sizeof layout, data, bytes, 0) ||
        (layout.magic != MAGIC_PLAIN && layout.magic != MAGIC_POOL))
        return (struct striping){0};
    struct striping striping = {
        .unit = layout.unit, .factor = layout.count < FIRST_COUNT_FOR_ALL ? layout.count : STRIPE_OVER_ALL};
    int64_t objects = (int64_t)sizeof layout + (layout.magic == MAGIC_POOL ? POOL_NAME_BYTES : 0);
    if (has_objects && take_record(&first, sizeof first, data, bytes, objects))
        striping.first_target = (int64_t)first.target + 1;
    return striping;
}

/* Mirrors repeat the file's ranges, so the last component is the one that starts last. */
static struct striping parse(const char *data, int64_t bytes) {
    struct lustre_composite composite;
    struct lustre_component next, last = {0};
    if (!take_record(&composite, sizeof composite, data, bytes, 0) || composite.magic != MAGIC_COMPOSITE)
        return parse_plain(data, bytes, true);
    for (size_t i = 0; i < composite.count; i++)
        if (take_record(&next, sizeof next, data, bytes, (int64_t)(sizeof composite + i * sizeof next)) &&
            !(next.flags & (COMPONENT_EXTENSION | COMPONENT_PARITY)) &&
            (int64_t)next.layout_offset + next.layout_bytes <= bytes &&
            (!last.layout_bytes || next.start > last.start))
            last = next;
    return parse_plain(data + last.layout_offset, last.layout_bytes, last.flags & COMPONENT_HAS_OBJECTS);
}

struct striping lustre_get_striping(int descriptor) {
    char *data = memory_alloc(XATTR_SIZE_MAX);
    struct striping striping =
        parse(data, TEMP_FAILURE_RETRY(fgetxattr(descriptor, LAYOUT_ATTRIBUTE, data, XATTR_SIZE_MAX)));
    free(data);
    return striping;
}

static struct striping default_striping(const char *folder) {
    char *data = memory_alloc(XATTR_SIZE_MAX);
    struct striping striping =
        parse(data, TEMP_FAILURE_RETRY(getxattr(folder, LAYOUT_ATTRIBUTE, data, XATTR_SIZE_MAX)));
    free(data);
    return striping;
}

/* Lustre fills a gap from the file system's default, not the folder's: a unit alone would take a file in a
 * widely striped folder down to one target. */
int lustre_set_striping(int descriptor, const char *folder, struct striping wanted) {
    struct striping usual = default_striping(folder);
    if (wanted.first_target > FIRST_COUNT_FOR_ALL)
        return EINVAL;
    struct lustre_layout layout = {
        .magic = MAGIC_PLAIN,
        .pattern = PATTERN_RAID0,
        .unit = (uint32_t)round_up(wanted.unit ? wanted.unit : usual.unit, STRIPE_GRAIN),
        .count = (uint16_t)min64(wanted.factor ? wanted.factor : usual.factor, MOST_STRIPES),
        .first_target = wanted.first_target ? (uint16_t)(wanted.first_target - 1) : ANY_TARGET};
    bool is_set = TEMP_FAILURE_RETRY(ioctl(descriptor, SET_LAYOUT, &layout)) == 0;
    return is_set || errno == EEXIST || errno == EALREADY ? 0 : errno;
}
