#include "mpiexec/agent/contention.h"

#include "base/clock.h"
#include "base/memory.h"
#include "base/text.h"
#include "mpiexec/util/process.h"

#include <stdlib.h>
#include <string.h>

enum {
    SHORTEST_PERIOD_MS = 50,
    START_UP_NS = 50000000,       /* of CPU time, within which waiting proves nothing */
    TIME_PER_SAMPLING_TIME = 500, /* sampling takes a CPU from some rank */
    CONTENDED_SHARE = 4,          /* it waits for one part in this many of its CPUs' time */
    CONTENDED_SAMPLES = 2,        /* in a row */
};

struct bound_rank {
    struct list link;
    const struct local_rank *rank;
    struct cpu_mask slice;
    int64_t sampled_at, delay; /* nanoseconds */
    int contended_samples;
};

static struct list bound_ranks = LIST_INITIALIZER(bound_ranks);

/* Adds the nanoseconds that the thread has run, and those that it has waited to. */
static void add_times(int pid, int tid, void *argument) {
    int64_t *times = argument;
    char *path = text_format("/proc/%d/task/%d/schedstat", pid, tid), text[64], *rest = text;
    if (text_read_file(path, text, sizeof text))
        for (int i = 0; i < 2; i++)
            times[i] += strtoll(rest, &rest, 10);
    free(path);
}

/* A thread that the program has bound otherwise stays so. */
static void unbind(int pid, int tid, void *slice) {
    (void)pid;
    struct cpu_mask cpus;
    cpu_mask_of_thread(tid, &cpus);
    if (memcmp(&cpus, slice, sizeof cpus) != 0)
        return;
    cpu_mask_of_thread(0, &cpus);
    cpu_mask_bind_thread(tid, &cpus);
}

static bool sample(struct bound_rank *bound) {
    int64_t times[2] = {0}, now = clock_nanoseconds();
    process_each_thread(bound->rank->pid, add_times, times);
    int64_t capacity = (now - bound->sampled_at) * cpu_mask_count(&bound->slice);
    bool is_contended = times[0] > START_UP_NS && (times[1] - bound->delay) * CONTENDED_SHARE > capacity;
    bound->contended_samples = is_contended ? bound->contended_samples + 1 : 0;
    bound->sampled_at = now;
    bound->delay = times[1];
    if (bound->contended_samples == CONTENDED_SAMPLES) {
        process_each_thread(bound->rank->pid, unbind, &bound->slice);
        if (bound->rank->world->plan.binding.report)
            local_rank_print(bound->rank,
                             text_format("rank %d is no longer bound, since it had to share its CPUs\n",
                                         bound->rank->number));
        contention_forget(bound->rank);
    }
    return is_contended;
}

static void sample_all(struct timer *timer) {
    int64_t began = clock_read(CLOCK_THREAD_CPUTIME_ID);
    bool is_any_contended = false;
    list_each_safe (link, &bound_ranks)
        is_any_contended |= sample(container_of(link, struct bound_rank, link));
    int64_t period = (clock_read(CLOCK_THREAD_CPUTIME_ID) - began) * TIME_PER_SAMPLING_TIME / 1000000;
    if (!list_is_empty(&bound_ranks))
        timer_start(timer, is_any_contended ? SHORTEST_PERIOD_MS : max64(SHORTEST_PERIOD_MS, period));
}

void contention_watch(const struct local_rank *rank, const struct cpu_mask *slice) {
    static struct timer timer = {.expired = sample_all};
    struct bound_rank *bound = memory_alloc(sizeof *bound);
    *bound = (struct bound_rank){.rank = rank, .slice = *slice, .sampled_at = clock_nanoseconds()};
    list_append(&bound_ranks, &bound->link);
    timer_start(&timer, SHORTEST_PERIOD_MS);
}

void contention_forget(const struct local_rank *rank) {
    list_each_safe (link, &bound_ranks) {
        if (container_of(link, struct bound_rank, link)->rank == rank) {
            list_remove(link);
            free(container_of(link, struct bound_rank, link));
        }
    }
}
