/* What a collective costs on many cores, as counts that two cores can take: the cache lines of the team's
 * shared memory that each rank touches, how often ranks are woken, and instructions. Run it on 64 ranks,
 * under a TERN_PRETEND_TOPOLOGY with 8 cores to an L3 cache and with no helper thread.
 *
 * The memory is protected, so each access faults, is noted, and runs as a single step of an x86-64. */
#include "check.h"

#include "base/settings.h"
#include "coll/node/node.h"
#include "engine/peer/table.h"

#include <signal.h>
#include <sys/mman.h>
#include <unistd.h>

enum { RANKS = 64, CORES_PER_L3 = 8, MOST_LINES = 2048, TRAP_FLAG = 0x100, FAULT_ON_WRITE = 2, PAGE = 4096 };

static int rank;
static struct node *node;
static MPI_Comm comm;
static MPI_Request persistent;
static double in[4096], out[4096];

struct touched_line {
    int line, is_written;
};

static struct touched_line lines[MOST_LINES];
static volatile int line_count, open_count;
static volatile bool counts_instructions;
static volatile int instructions;
static char *open_pages[4];

/* Others read that line only while its rank sleeps, which depends on the scheduler. */
static bool is_for_sleepers(int64_t offset) {
    uint64_t within = (uint64_t)offset - sizeof(struct node_header), each = sizeof(struct node_member);
    return within < RANKS * each && within % each >= offsetof(struct node_member, waiting_in);
}

static void on_fault(int signal, siginfo_t *info, void *argument) {
    greg_t *registers = ((ucontext_t *)argument)->uc_mcontext.gregs;
    int64_t offset = (char *)info->si_addr - (char *)node->header;
    if (offset < 0 || offset >= node->block.bytes || line_count == MOST_LINES)
        _exit(signal);
    int i = 0, line = (int)(offset / CACHE_LINE);
    while (i < line_count && lines[i].line != line)
        i++;
    if (i == line_count) {
        lines[i] = (struct touched_line){line, false};
        line_count += !is_for_sleepers(offset);
    }
    lines[i].is_written |= (registers[REG_ERR] & FAULT_ON_WRITE) != 0;
    open_pages[open_count] = (char *)node->header + offset / PAGE * PAGE;
    mprotect(open_pages[open_count++], PAGE, PROT_READ | PROT_WRITE);
    registers[REG_EFL] |= TRAP_FLAG;
}

static void on_step(int signal, siginfo_t *info, void *argument) {
    greg_t *flags = &((ucontext_t *)argument)->uc_mcontext.gregs[REG_EFL];
    (void)signal;
    (void)info;
    while (open_count > 0)
        mprotect(open_pages[--open_count], PAGE, PROT_NONE);
    instructions++;
    *flags = counts_instructions ? *flags | TRAP_FLAG : *flags & ~TRAP_FLAG;
}

static void barrier(int count) {
    (void)count;
    MPI_Barrier(comm);
}

static void bcast(int count) {
    MPI_Bcast(out, count, MPI_DOUBLE, 21, comm);
}

static void reduce(int count) {
    MPI_Reduce(in, out, count, MPI_DOUBLE, MPI_SUM, 21, comm);
}

static void allreduce(int count) {
    MPI_Allreduce(in, out, count, MPI_DOUBLE, MPI_SUM, comm);
}

static void iallreduce(int count) {
    MPI_Request request;
    MPI_Iallreduce(in, out, count, MPI_DOUBLE, MPI_SUM, comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
}

static void persistent_allreduce(int count) {
    (void)count;
    MPI_Start(&persistent);
    MPI_Wait(&persistent, MPI_STATUS_IGNORE);
}

static void allgather(int count) {
    MPI_Allgather(in, count, MPI_DOUBLE, out, count, MPI_DOUBLE, comm);
}

static void alltoallv_with_two_neighbors(int count) {
    int counts[RANKS] = {0}, places[RANKS] = {0}, next = (rank + 1) % RANKS;
    counts[next] = counts[(rank + RANKS - 1) % RANKS] = places[next] = count;
    MPI_Alltoallv(in, counts, places, MPI_DOUBLE, out, counts, places, MPI_DOUBLE, comm);
}

/* Of lines that one rank writes and others read, in one call. */
struct line_counts {
    int reads, reads_across_l3s, busiest;
};

static struct line_counts sum_up(struct touched_line (*all)[MOST_LINES]) {
    struct line_counts counts = {0};
    size_t total = (size_t)node->block.bytes / CACHE_LINE;
    uint8_t *writers = calloc(total, 1), *l3s = calloc(total, 1);
    for (int i = 0; i < RANKS; i++)
        for (struct touched_line *at = all[i]; at->line >= 0; at++)
            if (at->is_written) {
                writers[at->line] = (uint8_t)(i + 1);
                l3s[at->line] = (uint8_t)(1 << i / CORES_PER_L3);
            }
    for (int i = 0; i < RANKS; i++) {
        int touched = 0;
        for (struct touched_line *at = all[i]; at->line >= 0; at++, touched++)
            if (writers[at->line] && writers[at->line] != i + 1) {
                counts.reads++;
                counts.reads_across_l3s += !(l3s[at->line] & 1 << i / CORES_PER_L3);
                l3s[at->line] |= (uint8_t)(1 << i / CORES_PER_L3);
            }
        counts.busiest = (int)max64(counts.busiest, touched);
    }
    free(writers);
    free(l3s);
    return counts;
}

static struct line_counts count_lines(void (*call)(int), int count) {
    static struct touched_line all[RANKS][MOST_LINES];
    for (int i = 0; i < 3; i++)
        call(count);
    MPI_Barrier(comm);
    line_count = 0;
    mprotect(node->header, (size_t)node->block.bytes, PROT_NONE);
    call(count);
    mprotect(node->header, (size_t)node->block.bytes, PROT_READ | PROT_WRITE);
    CHECK(line_count < MOST_LINES);
    lines[line_count].line = -1;
    MPI_Gather(lines, sizeof lines, MPI_BYTE, all, sizeof lines, MPI_BYTE, 0, MPI_COMM_WORLD);
    return rank == 0 ? sum_up(all) : (struct line_counts){0};
}

/* A tree has 63 edges, of which 7 cross between L3 caches. If every rank read every slot, the reads would be
 * 4,032 for each line of a slot. */
static void lines_stay_within_bounds(void) {
    static const struct {
        const char *name;
        void (*call)(int);
        int count;
        struct line_counts most;
    } rows[] = {
        {"barrier", barrier, 0, {126, 14, 18}},
        {"bcast", bcast, 1, {63, 7, 6}},
        {"reduce", reduce, 1, {64, 8, 17}},
        {"allreduce", allreduce, 1, {126, 14, 18}},
        {"allreduce", allreduce, 128, {126 * 17, 14 * 17, 14 * 17}},
        {"allreduce", allreduce, 129, {126 * 17, 14 * 17, 14 * 17}},
        {"allreduce", allreduce, 512, {9000, 1100, 250}},
        {"iallreduce", iallreduce, 1, {126, 14, 18}},
        {"persistent allreduce", persistent_allreduce, 1, {126, 14, 18}},
        {"allgather", allgather, 1, {720, 90, 45}},
        {"sparse alltoallv", alltoallv_with_two_neighbors, 4, {400, 50, 24}},
    };
    for (size_t i = 0; i < count_of(rows); i++) {
        struct line_counts counts = count_lines(rows[i].call, rows[i].count), most = rows[i].most;
        if (rank != 0)
            continue;
        printf("%s of %d bytes: %d reads, %d across L3s, %d lines on the busiest rank\n", rows[i].name,
               8 * rows[i].count, counts.reads, counts.reads_across_l3s, counts.busiest);
        CHECK(counts.reads >= RANKS - 1);
        CHECK(counts.reads <= most.reads && counts.reads_across_l3s <= most.reads_across_l3s &&
              counts.busiest <= most.busiest);
    }
}

/* A rank is woken once to leave, and a parent at most once for each child. The bound leaves room for the
 * questions that long waits cause. If every arrival woke every sleeper, there would be 2,016. */
static void late_ranks_cause_few_wake_ups(void) {
    void (*const calls[])(int) = {barrier, allreduce, allgather, alltoallv_with_two_neighbors};
    for (size_t i = 0; i < count_of(calls); i++) {
        MPI_Barrier(comm);
        usleep((useconds_t)(rank * 37 % RANKS) * 3000);
        uint32_t before = doorbell_rings(&own_member->doorbell);
        calls[i](1);
        int wakes = (int)(doorbell_rings(&own_member->doorbell) - before);
        MPI_Allreduce(MPI_IN_PLACE, &wakes, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
        if (rank == 0)
            printf("late call %zu: %d wake-ups\n", i, wakes);
        CHECK(wakes <= 4 * RANKS);
    }
}

/* The last rank is a leaf, and reads when its parent has written. Looking at every rank would take thousands.
 */
static void a_reader_of_a_bcast_runs_few_instructions(void) {
    if (rank == RANKS - 1)
        MPI_Barrier(MPI_COMM_WORLD);
    instructions = 0;
    if ((counts_instructions = rank == RANKS - 1))
        (void)raise(SIGTRAP);
    bcast(1);
    counts_instructions = false;
    if (rank != RANKS - 1) {
        MPI_Barrier(MPI_COMM_WORLD);
        return;
    }
    printf("a reader of a bcast: %d instructions\n", instructions);
    CHECK(instructions > 100);
#ifdef __OPTIMIZE__
    CHECK(instructions <= 1000);
#endif
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(lines_stay_within_bounds),
                                             CASE(late_ranks_cause_few_wake_ups),
                                             CASE(a_reader_of_a_bcast_runs_few_instructions)};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_dup(MPI_COMM_WORLD, &comm);
    for (int i = 0; i <= settings.coll_shared_after; i++) {
        MPI_Barrier(MPI_COMM_WORLD);
        bcast(1);
    }
    node = team_of(comm_from_handle(comm))->node;
    CHECK(node && node->size == RANKS && node_uses_tree(node));
    MPI_Allreduce_init(in, out, 1, MPI_DOUBLE, MPI_SUM, comm, MPI_INFO_NULL, &persistent);
    sigaction(SIGSEGV, &(struct sigaction){.sa_sigaction = on_fault, .sa_flags = SA_SIGINFO}, NULL);
    sigaction(SIGTRAP, &(struct sigaction){.sa_sigaction = on_step, .sa_flags = SA_SIGINFO}, NULL);
    RUN_CASES(cases, argc, argv);
    MPI_Request_free(&persistent);
    MPI_Comm_free(&comm);
    return MPI_Finalize();
}
