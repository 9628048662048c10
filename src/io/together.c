/* Collective access: whether exchanging data is worth it, and who would do the reading and writing. */
#include "base/memory.h"
#include "coll/coll.h"
#include "io/move.h"
#include "object/error.h"

#include <stdlib.h>

enum { AGGREGATORS_ON_A_LONE_NODE = 4 };

/* Runs of these lengths cost less in a call of their own than in an exchange. */
enum { LONG_RUN_READ = 4 << 10, LONG_RUN_WRITTEN = 64 << 10, LONG_RUN_ACROSS_NODES = 4 << 20 };

/* A rank's region in outline, and its place among the aggregators. Both sort by their first two numbers. */
struct outline {
    int64_t low, high, run_bytes;
    int64_t declines;
};

struct candidate {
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
    struct candidate *all = memory_resize(NULL, (size_t)size, sizeof *all);
    for (int rank = 0; rank < size; rank++)
        all[rank] = (struct candidate){peer_node(group_peer(file->comm->group, rank)), rank};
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
        per_node = file->hints.aggregators ? size : file->spans_nodes ? 1 : AGGREGATORS_ON_A_LONE_NODE;
    *ranks = memory_resize(NULL, (size_t)most, sizeof **ranks);
    for (; count < most && all[count].key < per_node; count++)
        (*ranks)[count] = (int)all[count].rank;
    free(all);
    return count;
}

/* Rank 0 decides, since ranks of different jobs may not see the nodes alike. */
static int appoint_aggregators(struct file *file) {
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

/* What the ranks' regions come to. */
struct survey {
    int64_t low, high, shortest_run;
    bool interleaves, is_declined;
    double depth; /* over how many of the regions an average byte lies */
};

static struct survey survey_of(struct outline *all, int size) {
    struct survey survey = {.low = INT64_MAX, .shortest_run = INT64_MAX};
    double spanned = 0, covered = 0;
    qsort(all, (size_t)size, sizeof *all, compare_pairs);
    for (const struct outline *next = all; next < all + size; next++) {
        survey.is_declined |= next->declines != 0;
        if (next->low == next->high)
            continue;
        survey.interleaves |= next->low < survey.high;
        survey.shortest_run = min64(survey.shortest_run, next->run_bytes);
        spanned += (double)(next->high - next->low);
        covered += (double)max64(next->high - max64(next->low, survey.high), 0);
        survey.low = min64(survey.low, next->low);
        survey.high = max64(survey.high, next->high);
    }
    survey.depth = survey.high ? spanned / covered : 0;
    return survey;
}

static bool exchange_pays(const struct move *move, const struct survey *survey) {
    if (!survey->interleaves)
        return false;
    if (move->file->spans_nodes)
        return survey->shortest_run < LONG_RUN_ACROSS_NODES;
    if (move->writes)
        return survey->shortest_run < LONG_RUN_WRITTEN;
    /* Sieving the page cache twice over is no more copying than an exchange. */
    bool sieving_serves = survey->depth <= 2 && move->file->hints.sieving != CHOICE_DISABLE;
    return survey->shortest_run < LONG_RUN_READ && !sieving_serves;
}

/* The nonblocking form, since that is what a rank that declines must use. */
static int take_survey(const struct move *move, struct survey *survey) {
    const struct file_region *region = &move->region;
    struct comm *comm = move->file->comm;
    struct outline own = {0}, *all = memory_resize(NULL, (size_t)comm->size, sizeof *all);
    if (region->ascends)
        own = (struct outline){region->low, region->high, region->run_bytes, false};
    struct request *request;
    int error = coll_allgather(&own, sizeof own, datatype_byte, all, sizeof own, datatype_byte, comm,
                               COLL_NONBLOCKING, &request);
    if (!error)
        error = request_wait_and_free(request, NULL);
    if (!error)
        *survey = survey_of(all, comm->size);
    free(all);
    return error;
}

struct declining {
    void (*done)(void *argument, int error);
    void *argument;
    struct outline all[];
};

static void declining_done(void *argument, int error) {
    struct declining *declining = argument;
    declining->done(declining->argument, error);
    free(declining);
}

void move_decline_exchange(struct file *file, void (*done)(void *argument, int error), void *argument) {
    static const struct outline own = {.declines = true};
    struct declining *declining = memory_alloc(sizeof *declining + (size_t)file->comm->size * sizeof own);
    *declining = (struct declining){done, argument};
    coll_allgather_then(file->comm, &own, sizeof own, declining->all, declining_done, declining);
}

/* A pipe has no offsets that would put the ranks' data in order. */
static int move_in_turn(struct move *move) {
    struct comm *comm = move->file->comm;
    int error = MPI_SUCCESS;
    for (int rank = 0; rank < comm->size; rank++) {
        if (rank == comm->rank)
            error = move_alone(move);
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

int move_together(struct move *move) {
    struct file *file = move->file;
    struct survey survey;
    if (!move_may_exchange(move))
        return file->storage.is_stream ? move_in_turn(move) : move_alone(move);
    TRY(take_survey(move, &survey));
    if (!survey.high || survey.is_declined ||
        (choice_for(move) == CHOICE_AUTOMATIC && !exchange_pays(move, &survey)))
        return move_alone(move);
    if (!file->aggregators)
        TRY(appoint_aggregators(file));
    if (move->region.ascends)
        return move_in_two_phases(move, survey.low, survey.high);
    /* This rank serves the others, and then moves its own bytes. */
    TRY(move_in_two_phases(&(struct move){.file = file, .writes = move->writes}, survey.low, survey.high));
    return move_alone(move);
}
