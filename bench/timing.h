/* How the benchmarks time a loop that all ranks of MPI_COMM_WORLD run together. */
#pragma once

#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void timed_loop(void *state, long rounds);

/* The slowest rank's time, so that all ranks come to the same decisions. */
static inline double timing_once(timed_loop *loop, void *state, long rounds) {
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    loop(state, rounds);
    double own = MPI_Wtime() - start, slowest;
    MPI_Allreduce(&own, &slowest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return slowest;
}

static inline int timing_compare(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Seconds a round: the median of up to seven samples, which share about `budget` seconds. Where one round
 * takes longer than that, there are three. */
static inline double timing_median_within(timed_loop *loop, void *state, double budget) {
    enum { FEWEST_SAMPLES = 3, SAMPLES = 7 };
    double samples[SAMPLES], spent;
    long rounds = 1;
    int count = 2;
    timing_once(loop, state, rounds);
    /* It takes two long runs in a row to settle the rounds, since one may have been interrupted. */
    while ((samples[0] = timing_once(loop, state, rounds)) < budget / SAMPLES ||
           (samples[1] = timing_once(loop, state, rounds)) < budget / SAMPLES)
        rounds *= 2;
    for (spent = samples[0] + samples[1]; count < FEWEST_SAMPLES || (count < SAMPLES && spent < 2 * budget);
         count++)
        spent += samples[count] = timing_once(loop, state, rounds);
    qsort(samples, (size_t)count, sizeof samples[0], timing_compare);
    return samples[count / 2] / (double)rounds;
}

static inline double timing_median(timed_loop *loop, void *state) {
    return timing_median_within(loop, state, 0.035);
}

/* Page-aligned, and touched, so that no page fault is timed. */
static inline void *timing_buffer(size_t bytes) {
    enum { PAGE = 4096 };
    void *buffer = aligned_alloc(PAGE, (bytes / PAGE + 1) * PAGE);
    if (!buffer) {
        fprintf(stderr, "no memory for a buffer of %zu bytes\n", bytes);
        MPI_Abort(MPI_COMM_WORLD, 1);
        exit(1);
    }
    return memset(buffer, 1, bytes);
}

/* A number from 0 to 2^30, which may end in K or M; -1 for anything else. */
static inline long timing_parse_count(const char *text) {
    char *end;
    long digits = strtol(text, &end, 10);
    long unit = *end == 'K' ? 1 << 10 : *end == 'M' ? 1 << 20 : 1;
    return end == text || end[unit > 1] || digits < 0 || digits > (1 << 30) / unit ? -1 : digits * unit;
}
