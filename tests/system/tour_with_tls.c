/* The tour, in a program with as much thread-local data as OpenMP's threadprivate arrays make. */
#define THREAD_LOCAL_BYTES (24 << 20)
#include "tour.c" // NOLINT(bugprone-suspicious-include)
