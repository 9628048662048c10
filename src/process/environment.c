#include "process/environment.h"

#include "base/clock.h"
#include "base/heap/heap.h"
#include "engine/peer/mappable.h"
#include "object/error.h"
#include "object/tolerate.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

int environment_processor_name(char *name, int *length) {
    struct utsname system;
    if (uname(&system))
        return error_new(MPI_ERR_OTHER, "the host's name cannot be read: %s", strerror(errno));
    *length = snprintf(name, MPI_MAX_PROCESSOR_NAME, "%s", system.nodename);
    return MPI_SUCCESS;
}

double environment_time(void) {
    return (double)clock_nanoseconds() * 1e-9;
}

double environment_tick(void) {
    struct timespec resolution = {.tv_nsec = 1};
    clock_getres(CLOCK_MONOTONIC, &resolution);
    return (double)resolution.tv_sec + (double)resolution.tv_nsec * 1e-9;
}

int environment_alloc_mem(int64_t bytes, struct info *info, void *base) {
    int64_t alignment = info_find_number(info, "mpi_minimum_memory_alignment", CACHE_LINE);
    if (alignment <= 0 || (alignment & (alignment - 1))) {
        tolerate("mpi_minimum_memory_alignment is %lld; it must be a power of two", (long long)alignment);
        alignment = CACHE_LINE;
    }
    size_t size = (size_t)max64(bytes, 1), aligned_to = (size_t)max64(alignment, CACHE_LINE);
    void *memory = mappable_alloc(size, aligned_to);
    if (!memory && posix_memalign(&memory, aligned_to, size))
        return error_new(MPI_ERR_NO_MEM, "%lld bytes could not be allocated", (long long)bytes);
    *(void **)base = memory;
    return MPI_SUCCESS;
}

int environment_free_mem(void *base) {
    if (!heap_contains(base))
        free(base);
    else if (!heap_free(base))
        return error_new(MPI_ERR_BASE, "%p is not what MPI_Alloc_mem gave, or has been freed already", base);
    return MPI_SUCCESS;
}
