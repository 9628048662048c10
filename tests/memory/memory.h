/* What the tests of mappable memory share. */
#pragma once

#include "check.h"

#include <sys/wait.h>
#include <unistd.h>

enum { KIB = 1024, MIB = 1024 * KIB };

static inline int world_rank(void) {
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

static inline int world_size(void) {
    int size;
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    return size;
}

static inline void *allocate(size_t bytes) {
    void *memory;
    CHECK_SUCCESS(MPI_Alloc_mem((MPI_Aint)bytes, MPI_INFO_NULL, &memory));
    return memory;
}

/* The bytes that have come to this process by one copy through a mapping, since the first call. */
static inline int64_t mapped_bytes(void) {
    static MPI_T_pvar_session session;
    static MPI_T_pvar_handle handle;
    static int count;
    unsigned long long value = 0;
    if (!count) {
        int index;
        MPI_T_init_thread(MPI_THREAD_SINGLE, &(int){0});
        CHECK_EQUAL(MPI_T_pvar_get_index("mapped_bytes_received", MPI_T_PVAR_CLASS_AGGREGATE, &index), 0);
        MPI_T_pvar_session_create(&session);
        MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count);
        MPI_T_pvar_start(session, handle);
    }
    MPI_T_pvar_read(session, handle, &value);
    return (int64_t)value;
}

/* A test that is run where nothing can be mapped says so. */
static inline bool expects_mapping(void) {
    return !getenv("EXPECT_PRIVATE");
}

static inline char pattern_at(size_t index, int seed) {
    return (char)(index + index / 251 + (size_t)seed * 37);
}

static inline void fill(char *memory, size_t bytes, int seed) {
    for (size_t i = 0; i < bytes; i++)
        memory[i] = pattern_at(i, seed);
}

static inline bool holds(const char *memory, size_t bytes, int seed) {
    for (size_t i = 0; i < bytes; i++)
        if (memory[i] != pattern_at(i, seed))
            return false;
    return true;
}

/* Whether the kernel says that the address lies in a mapping of the shared heap. */
static inline bool is_in_heap(const void *memory) {
    FILE *maps = fopen("/proc/self/maps", "re");
    bool is_found = false;
    for (char line[4096], *rest; !is_found && fgets(line, sizeof line, maps);) {
        uintptr_t start = strtoull(line, &rest, 16), end = strtoull(rest + 1, NULL, 16);
        is_found = start <= (uintptr_t)memory && (uintptr_t)memory < end && strstr(line, "tern-heap");
    }
    (void)fclose(maps);
    return is_found;
}

static inline void await_success(pid_t child) {
    int status;
    CHECK_EQUAL(waitpid(child, &status, 0), child);
    CHECK_EQUAL(status, 0);
}

static inline int heaps_descriptor(void) {
    for (int fd = 0; fd < 256; fd++) {
        char path[32], file[64] = "";
        (void)snprintf(path, sizeof path, "/proc/self/fd/%d", fd);
        if (readlink(path, file, sizeof file - 1) > 0 && strstr(file, "tern-heap"))
            return fd;
    }
    FAIL("there is no heap");
}

/* Then this rank offers memory that no other can map, as in a PID namespace of its own. */
static inline void close_the_heaps_descriptor(void) {
    MPI_Free_mem(allocate(1));
    dup2(STDERR_FILENO, heaps_descriptor());
}
