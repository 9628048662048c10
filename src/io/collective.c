/* Collective access: whether exchanging data is worth it, and who would do the reading and writing. */
#include "base/memory.h"
#include "coll/coll.h"
#include "io/move.h"
#include "object/error.h"

#include <stdlib.h>

enum { AGGREGATORS_ON_ONE_NODE = 4 };

/* Runs of these lengths cost less in a call of their own than in an exchange. */
enum { LONG_RUN_READ = 4 << 10, LONG_RUN_WRITTEN = 64 << 10, LONG_RUN_ACROSS_NODES = 4 << 20 };

/* A summary of a rank's region, and its priority as an aggregator. Both sort by their first two numbers. */
struct region_extent {
    int64_t low, high, run_bytes;
    int64_t declines;
};

struct aggregator_candidate {
    int64_t key, rank;
};

static int compare_pairs(const void *left, const void *right) {
    const int64_t *a = left, *b = right;
    int i = a[0] == b[0];
    return (a[i] > b[i]) - (a[i] < b[i]);
}

/* The first rank of every node, then the second of every node, and so on. */
int aggregators_choose(const struct file *file, int **ranks) {
    int size = file->comm->size, count = 0;
    struct aggregator_candidate *all = memory_resize(NULL, (size_t)size, sizeof *all);
    for (int rank = 0; rank < size; rank++)
        all[rank] = (struct aggregator_candidate){peer_node(group_peer(file->comm->group, rank)), rank};
    qsort(all, (size_t)size, sizeof *all, compare_pairs);
    for (int64_t i = 0, node = -1, place = 0; i < size; i++) {
        place = i && all[i].key == node ? place + 1 : 0;
        node = all[i].key;
        all[i].key = place;
    }
    qsort(all, (size_t)size, sizeof *all, compare_pairs);

    int64_t most = file->hints.aggregators ? min64(file->hints.aggregators, size) : size;
    int64_t per_node = file->hints.aggregators_per_node;
    if (!per_node)
        per_node = file->hints.aggregators ? size : file->spans_nodes ? 1 : AGGREGATORS_ON_ONE_NODE;
    *ranks = memory_resize(NULL, (size_t)most, sizeof **ranks);
    for (; count < most && all[count].key < per_node; count++)
        (*ranks)[count] = (int)all[count].rank;
    free(all);
    return count;
}

/* Rank 0 decides, since ranks of different jobs may not see the nodes alike. */
static int broadcast_aggregators(struct file *file) {
    int *ranks = NULL, count = file->comm->rank == 0 ? aggregators_choose(file, &ranks) : 0;
    int error = coll_bcast_bytes(file->comm, 0, &count, sizeof count);
    if (!error) {
        ranks = memory_resize(ranks, (size_t)count, sizeof *ranks);
        error = coll_bcast_bytes(file->comm, 0, ranks, count * (int64_t)sizeof *ranks);
    }
    if (error)
        free(ranks);
    file->aggregators = error ? NULL : ranks;
    file->aggregator_count = count;
    return error;
}

/* A summary of all ranks' regions. */
struct access_summary {
    int64_t low, high, shortest_run;
    bool interleaves, is_declined;
    double depth; /* over how many of the regions an average byte lies */
};

static struct access_summary summarize(struct region_extent *all, int size) {
    struct access_summary summary = {.low = INT64_MAX, .shortest_run = INT64_MAX};
    double spanned = 0, covered = 0;
    qsort(all, (size_t)size, sizeof *all, compare_pairs);
    for (const struct region_extent *next = all; next < all + size; next++) {
        summary.is_declined |= next->declines != 0;
        if (next->low == next->high)
            continue;
        summary.interleaves |= next->low < summary.high;
        summary.shortest_run = min64(summary.shortest_run, next->run_bytes);
        spanned += (double)(next->high - next->low);
        covered += (double)max64(next->high - max64(next->low, summary.high), 0);
        summary.low = min64(summary.low, next->low);
        summary.high = max64(summary.high, next->high);
    }
    summary.depth = summary.high ? spanned / covered : 0;
    return summary;
}

static bool exchange_pays(const struct move *move, const struct access_summary *summary) {
    if (!summary->interleaves)
        return false;
    if (move->file->spans_nodes)
        return summary->shortest_run < LONG_RUN_ACROSS_NODES;
    if (move->writes)
        return summary->shortest_run < LONG_RUN_WRITTEN;
    /* Sieving the page cache twice over is no more copying than an exchange. */
    bool sieving_serves = summary->depth <= 2 && move->file->hints.sieving != CHOICE_DISABLE;
    return summary->shortest_run < LONG_RUN_READ && !sieving_serves;
}

/* The nonblocking form, since that is what a rank that declines must use. */
static int gather_summary(const struct move *move, struct access_summary *summary) {
    const struct file_region *region = &move->region;
    struct comm *comm = move->file->comm;
    struct region_extent own = {0}, *all = memory_resize(NULL, (size_t)comm->size, sizeof *all);
    if (region->ascends)
        own = (struct region_extent){region->low, region->high, region->run_bytes, false};
    struct request *request;
    int error = coll_allgather(&own, sizeof own, datatype_byte, all, sizeof own, datatype_byte, comm,
                               COLL_NONBLOCKING, &request);
    if (!error)
        error = request_wait_and_free(request, NULL);
    if (!error)
        *summary = summarize(all, comm->size);
    free(all);
    return error;
}

struct declined_exchange {
    void (*done)(void *argument, int error);
    void *argument;
    struct region_extent all[];
};

static void declining_done(void *argument, int error) {
    struct declined_exchange *declining = argument;
    declining->done(declining->argument, error);
    free(declining);
}

void move_decline_exchange(struct file *file, void (*done)(void *argument, int error), void *argument) {
    static const struct region_extent own = {.declines = true};
    struct declined_exchange *declining =
        memory_alloc(sizeof *declining + (size_t)file->comm->size * sizeof own);
    *declining = (struct declined_exchange){done, argument};
    coll_allgather_then(file->comm, &own, sizeof own, declining->all, declining_done, declining);
}

/* A pipe has no offsets that would put the ranks' data in order. */
static int move_in_rank_order(struct move *move) {
    struct comm *comm = move->file->comm;
    int error = MPI_SUCCESS;
    for (int rank = 0; rank < comm->size; rank++) {
        if (rank == comm->rank)
            error = move_independent(move);
        TRY(coll_wait_for_all(comm));
    }
    return error;
}

static enum choice choice_for(const struct move *move) {
    return move->writes ? move->file->hints.collective_write : move->file->hints.collective_read;
}

bool move_may_exchange(const struct move *move) {
    const struct file *file = move->file;
    return file->comm->size > 1 && !file->storage.is_stream && !file->is_atomic &&
           choice_for(move) != CHOICE_DISABLE;
}

int move_collective(struct move *move) {
    struct file *file = move->file;
    struct access_summary summary;
    if (!move_may_exchange(move))
        return file->storage.is_stream ? move_in_rank_order(move) : move_independent(move);
    TRY(gather_summary(move, &summary));
    if (!summary.high || summary.is_declined ||
        (choice_for(move) == CHOICE_AUTOMATIC && !exchange_pays(move, &summary)))
        return move_independent(move);
    if (!file->aggregators)
        TRY(broadcast_aggregators(file));
    if (move->region.ascends)
        return move_two_phase(move, summary.low, summary.high);
    /* This rank serves the others, and then moves its own bytes. */
    TRY(move_two_phase(&(struct move){.file = file, .writes = move->writes}, summary.low, summary.high));
    return move_independent(move);
}
