/* With -DTERN_CENSUS=ON the entry points are compiled with this header. Each process then adds to the file
 * CENSUS_FILE the name of every function that it calls with arguments that pass the checks. census.py reads
 * it. */
#pragma once

#include <fcntl.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

/* A process that has no descriptor to spare, or may not write there, tries again at its next call. */
static inline void census_add(atomic_bool *added, const char *line) {
    struct rlimit size; /* a test of `ulimit -f` must not die of this file */
    if (atomic_load_explicit(added, memory_order_relaxed) || getrlimit(RLIMIT_FSIZE, &size) ||
        size.rlim_cur != RLIM_INFINITY)
        return;
    int file = open(CENSUS_FILE, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0644);
    if (file < 0)
        return;
    atomic_store_explicit(added, write(file, line, strlen(line)) > 0, memory_order_relaxed);
    close(file);
}

#define ACCEPT_CALL(name)               \
    do {                                \
        static atomic_bool added;       \
        census_add(&added, #name "\n"); \
    } while (0)
