/* A Lustre with one file, and a file system with large blocks. This program's functions take the place of the
 * C library's, also for the calls that Tern makes. Layouts are built by byte offset, so that they check
 * Tern's structures. */
#undef _FORTIFY_SOURCE
#include "common.h"

#include <errno.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#define REPLACEMENT __attribute__((visibility("default")))

enum { K = 1024, TARGETS = 8, CHOSEN_TARGET = 5, ALL = 0xffff, DELAY_CREATE = O_NOCTTY | O_ASYNC };
enum { V1 = 0x0BD10BD0, V3 = 0x0BD30BD0, COMPOSITE = 0x0BD60BD0, FOREIGN = 0x0BD70BD0 };
enum { INIT = 0x10, EXTENSION = 0x40, PARITY = 0x80 };

struct attribute {
    size_t bytes;
    char data[50000];
};

static struct {
    bool is_lustre, forbids_layouts;
    int block_bytes, layout_calls;
    struct attribute file, folder; /* rank 0's */
    int writes;
    int64_t alignment, longest_write;
} fake;

static int fail_with(int failure) {
    errno = failure;
    return -1;
}

static void put16(char *at, int value) {
    memcpy(at, &(uint16_t){(uint16_t)value}, 2);
}

static void put32(char *at, int64_t value) {
    memcpy(at, &(uint32_t){(uint32_t)value}, 4);
}

static int get16(const char *at) {
    uint16_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

static int get32(const char *at) {
    int32_t value;
    memcpy(&value, at, sizeof value);
    return value;
}

/* Appends a plain layout, which has no objects if `first` is negative. */
static void add_plain(struct attribute *to, int magic, int unit, int count, int first) {
    char *layout = to->data + to->bytes;
    put32(layout, magic);
    put32(layout + 4, 1);
    put32(layout + 24, unit);
    put16(layout + 28, count);
    put16(layout + 30, ALL);
    to->bytes += magic == V3 ? 48 : 32;
    for (int i = 0; first >= 0 && i < count; i++, to->bytes += 24)
        put32(to->data + to->bytes + 20, (first + i) % TARGETS);
}

static void start_composite(struct attribute *to, int components) {
    *to = (struct attribute){.bytes = 32 + 48 * (size_t)components};
    put32(to->data, COMPOSITE);
    put16(to->data + 14, components);
}

static void add_component(struct attribute *to, size_t index, int flags, uint64_t start, int unit,
                          int count) {
    char *entry = to->data + 32 + 48 * index;
    size_t offset = to->bytes;
    add_plain(to, V1, unit, count, flags & INIT ? CHOSEN_TARGET : -1);
    put32(entry + 4, flags);
    memcpy(entry + 8, &start, sizeof start);
    put32(entry + 24, (int64_t)offset);
    put32(entry + 28, (int64_t)(to->bytes - offset));
}

static int set_layout(const char *request) {
    int unit = get32(request + 24), count = get16(request + 28), first = get16(request + 30);
    fake.layout_calls++;
    CHECK(fake.is_lustre && get32(request) == V1 && get32(request + 4) == 1 &&
          (count <= 2000 || count == ALL));
    if (fake.forbids_layouts)
        return fail_with(EACCES);
    if (fake.file.bytes)
        return fail_with(EEXIST);
    if (unit % (64 * K) || (first != ALL && first >= TARGETS))
        return fail_with(EINVAL);
    count = count > TARGETS ? TARGETS : count;
    add_plain(&fake.file, V1, unit ? unit : 1024 * K, count ? count : 1,
              first == ALL ? CHOSEN_TARGET : first);
    return 0;
}

static ssize_t read_attribute(const struct attribute *from, const char *name, void *value, size_t room) {
    CHECK(fake.is_lustre && strcmp(name, "lustre.lov") == 0);
    if (!from->bytes || from->bytes > room)
        return fail_with(from->bytes ? ERANGE : ENODATA);
    memcpy(value, from->data, from->bytes);
    return (ssize_t)from->bytes;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's names are reserved */
REPLACEMENT int open(const char *path, int flags, ...) {
    if (strcmp(path, "scratch") == 0 && !fake.file.bytes && (flags & O_ACCMODE) != O_RDONLY &&
        (flags & DELAY_CREATE) != DELAY_CREATE)
        add_plain(&fake.file, V1, 128 * K, 2, CHOSEN_TARGET);
    return (int)syscall(SYS_openat, AT_FDCWD, path, flags, 0600);
}

REPLACEMENT int ioctl(int descriptor, unsigned long number, ...) {
    va_list more;
    va_start(more, number);
    char *argument = va_arg(more, char *);
    va_end(more);
    return number == _IOW('f', 154, long) ? set_layout(argument)
                                          : (int)syscall(SYS_ioctl, descriptor, number, argument);
}

REPLACEMENT ssize_t fgetxattr(int descriptor, const char *name, void *value, size_t room) {
    (void)descriptor;
    return read_attribute(&fake.file, name, value, room);
}

REPLACEMENT ssize_t getxattr(const char *path, const char *name, void *value, size_t room) {
    CHECK_TEXT(path, ".");
    return read_attribute(&fake.folder, name, value, room);
}

REPLACEMENT int fstatfs(int descriptor, struct statfs *system) {
    int result = (int)syscall(SYS_fstatfs, descriptor, system);
    system->f_type = fake.is_lustre ? 0x0BD00BD0 : 0;
    return result;
}

REPLACEMENT int fstat(int descriptor, struct stat *status) {
    int result = fstatat(descriptor, "", status, AT_EMPTY_PATH);
    if (fake.block_bytes)
        status->st_blksize = fake.block_bytes;
    return result;
}

REPLACEMENT ssize_t pwrite(int descriptor, const void *buffer, size_t bytes, off_t offset) {
    if (fake.alignment) {
        CHECK_EQUAL(offset % fake.alignment, 0);
        CHECK((int64_t)bytes <= fake.longest_write);
        fake.writes++;
    }
    return syscall(SYS_pwrite64, descriptor, buffer, bytes, offset);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static void mount_afresh(bool is_lustre) {
    memset(&fake, 0, sizeof fake);
    fake.is_lustre = is_lustre;
}

static void check_striping(MPI_File file, const char *unit, const char *factor, const char *first) {
    check_hint(file, "striping_unit", unit);
    check_hint(file, "striping_factor", factor);
    check_hint(file, "start_iodevice", first);
}

/* Also forgets the file's layout. */
static void check_open(const char *hints, const char *unit, const char *factor, const char *first) {
    MPI_File file = open_with("scratch", MPI_MODE_RDWR | MPI_MODE_CREATE | MPI_MODE_DELETE_ON_CLOSE, hints);
    check_striping(file, unit, factor, first);
    CHECK_SUCCESS(MPI_File_close(&file));
    fake.file = (struct attribute){0};
}

static void hints_stripe_a_new_file(void) {
    mount_afresh(true);
    check_open("", "131072", "2", "5");
    check_open("striping_unit=0 striping_factor=-7 start_iodevice=-1", "131072", "2", "5");
    CHECK_EQUAL(fake.layout_calls, 0);
    check_open(rank ? "striping_factor=1" : "striping_unit=196608 striping_factor=4 start_iodevice=0",
               "196608", "4", "0");
    CHECK_EQUAL(fake.layout_calls, rank == 0);
    check_open("striping_factor=-1", "1048576", "8", "5");
    check_open("striping_factor=65538", "1048576", "8", "5");
    check_open("striping_unit=70000", "131072", "1", "5");
    check_open("start_iodevice=7", "1048576", "1", "7");
}

static void the_folder_gives_what_the_hints_leave_out(void) {
    mount_afresh(true);
    add_plain(&fake.folder, V3, 256 * K, 6, -1);
    check_open("striping_unit=65536", "65536", "6", "5");
    check_open("striping_factor=3", "262144", "3", "5");
    start_composite(&fake.folder, 2);
    add_component(&fake.folder, 0, 0, 0, 64 * K, 1);
    add_component(&fake.folder, 1, 0, 1 << 20, 256 * K, ALL);
    check_open("striping_unit=65536", "65536", "8", "5");
}

static void a_refused_layout_leaves_the_default(void) {
    mount_afresh(true);
    check_open("striping_factor=4 start_iodevice=8", "131072", "2", "5");
    check_open("striping_factor=4 start_iodevice=65537", "131072", "2", "5");
    fake.forbids_layouts = true;
    check_open("striping_factor=4", "131072", "2", "5");
}

static void an_existing_file_keeps_its_layout(void) {
    mount_afresh(true);
    add_plain(&fake.file, V3, 64 * K, 2000, 3);
    MPI_File file = open_with("scratch", MPI_MODE_WRONLY | MPI_MODE_CREATE, "striping_factor=4");
    MPI_Info info = info_of("striping_unit=4096 striping_factor=1 start_iodevice=1");
    CHECK_SUCCESS(MPI_File_set_info(file, info));
    MPI_Info_free(&info);
    check_striping(file, "65536", "2000", "3");
    CHECK_SUCCESS(MPI_File_close(&file));
    file = open_with("scratch", MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE, "striping_factor=4");
    check_striping(file, "65536", "2000", "3");
    CHECK_SUCCESS(MPI_File_close(&file));
}

static void a_progressive_layout_counts_as_its_last_component(void) {
    mount_afresh(true);
    start_composite(&fake.file, 3);
    add_component(&fake.file, 0, INIT, 0, 64 * K, 0); /* on the metadata server */
    add_component(&fake.file, 1, 0, 1 << 16, 64 * K, 1);
    add_component(&fake.file, 2, 0, 1ULL << 32, 4096 * K, ALL);
    check_open("", "4194304", "-1", "absent");
    start_composite(&fake.file, 5);
    add_component(&fake.file, 0, INIT, 0, 64 * K, 1);
    add_component(&fake.file, 1, INIT, 1 << 20, 256 * K, 4);
    add_component(&fake.file, 2, EXTENSION, 1 << 30, 1000, 0);
    add_component(&fake.file, 3, INIT | PARITY, 1 << 21, 64 * K, 2);
    add_component(&fake.file, 4, INIT, 0, 128 * K, 2); /* a mirror */
    check_open("", "262144", "4", "5");
}

static void an_unknown_layout_is_not_reported(void) {
    mount_afresh(true);
    add_plain(&fake.file, FOREIGN, 64 * K, 1, 0);
    check_open("", "absent", "absent", "absent");
    start_composite(&fake.file, 1);
    add_component(&fake.file, 0, INIT, 0, 64 * K, 1);
    fake.file.bytes--;
    check_open("", "absent", "absent", "absent");
    mount_afresh(false);
    check_open("striping_unit=1000 striping_factor=4 start_iodevice=1", "1000", "absent", "absent");
}

static void check_blocks(const char *hints, int alignment, int longest_write) {
    enum { COUNT = 100000, MOST_RANKS = 4 };
    static int data[COUNT], back[COUNT * MOST_RANKS];
    CHECK(size <= MOST_RANKS);
    for (int i = 0; i < COUNT; i++)
        data[i] = i * size + rank;
    MPI_File file = open_scratch(hints);
    interleave_ints(file);
    fake.alignment = alignment;
    fake.longest_write = longest_write;
    CHECK_SUCCESS(MPI_File_write_all(file, data, COUNT, MPI_INT, MPI_STATUS_IGNORE));
    CHECK(fake.writes > 0);
    CHECK_EQUAL(read_plainly("scratch", back, sizeof back), (size_t)size * sizeof data);
    for (int i = 0; i < COUNT * size; i++)
        CHECK_EQUAL(back[i], i);
    CHECK_SUCCESS(MPI_File_close(&file));
}

static void aggregators_write_whole_stripes(void) {
    mount_afresh(true);
    check_blocks("", 128 * K, 512 * K);
    mount_afresh(true);
    check_blocks("striping_unit=150000 cb_buffer_size=500000", 192 * K, 384 * K);
    mount_afresh(true);
    check_blocks("striping_unit=262144 cb_buffer_size=100000", 64 * K, 64 * K);
}

static void elsewhere_they_write_whole_blocks_of_rank_0(void) {
    mount_afresh(false);
    fake.block_bytes = rank ? 4 * K : 80 * K;
    check_blocks("", 80 * K, 400 * K);
    mount_afresh(false);
    fake.block_bytes = 80 * K;
    check_blocks("striping_unit=70000", 70000, 420000);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(hints_stripe_a_new_file),
        CASE(the_folder_gives_what_the_hints_leave_out),
        CASE(a_refused_layout_leaves_the_default),
        CASE(an_existing_file_keeps_its_layout),
        CASE(a_progressive_layout_counts_as_its_last_component),
        CASE(an_unknown_layout_is_not_reported),
        CASE(aggregators_write_whole_stripes),
        CASE(elsewhere_they_write_whole_blocks_of_rank_0),
    };
    MPI_Init(&argc, &argv);
    enter_folder();
    RUN_CASES(cases, argc, argv);
    leave_folder();
    return MPI_Finalize();
}
