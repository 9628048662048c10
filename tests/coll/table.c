/* Every collective, in every form, with every algorithm, on several layouts. It is linked with the library's
 * objects so that one job can change the settings as it goes. */
#include "base/settings.h"
#include "coll/node/node.h"
#include "trial.h"

static const struct row {
    const char *name;
    int *algorithm;
    bool per_pair; /* so the data grows with the square of the ranks */
} rows[COLLECTIVE_COUNT] = {
    [BARRIER] = {"barrier", &settings.barrier_algorithm, false},
    [BCAST] = {"bcast", &settings.bcast_algorithm, false},
    [GATHER] = {"gather", &settings.gather_algorithm, false},
    [GATHERV] = {"gatherv", &settings.gatherv_algorithm, false},
    [SCATTER] = {"scatter", &settings.scatter_algorithm, true},
    [SCATTERV] = {"scatterv", &settings.scatterv_algorithm, true},
    [ALLGATHER] = {"allgather", &settings.allgather_algorithm, true},
    [ALLGATHERV] = {"allgatherv", &settings.allgatherv_algorithm, true},
    [ALLTOALL] = {"alltoall", &settings.alltoall_algorithm, true},
    [ALLTOALLV] = {"alltoallv", &settings.alltoallv_algorithm, true},
    [ALLTOALLW] = {"alltoallw", &settings.alltoallv_algorithm, true},
    [REDUCE] = {"reduce", &settings.reduce_algorithm, false},
    [ALLREDUCE] = {"allreduce", &settings.allreduce_algorithm, false},
    [REDUCE_SCATTER] = {"reduce_scatter", &settings.reduce_scatter_algorithm, true},
    [REDUCE_SCATTER_BLOCK] = {"reduce_scatter_block", &settings.reduce_scatter_algorithm, true},
    [SCAN] = {"scan", &settings.scan_algorithm, false},
    [EXSCAN] = {"exscan", &settings.scan_algorithm, false},
};

static int world_rank, world_size;
static uint64_t seed;

/* Returns false past the last algorithm. */
static bool force(const struct row *row, int algorithm, char name[static 32]) {
    const char *word;
    *row->algorithm = algorithm;
    int length = setting_chosen_word(row->algorithm, &word);
    *row->algorithm = length ? algorithm : 0;
    (void)snprintf(name, 32, "%.*s", length, word);
    return length > 0;
}

static bool is_kernel(const char *algorithm) {
    return strcmp(algorithm, "shared") == 0 || strcmp(algorithm, "measured") == 0 ||
           strcmp(algorithm, "direct") == 0 || strcmp(algorithm, "ipc_read") == 0;
}

static void run_trial(MPI_Comm comm, const char *layout, enum collective collective, const char *algorithm,
                      enum form form, int words) {
    static char label[160];
    (void)snprintf(label, sizeof label, "%s by %s on %s, form %d, %d words, seed %llu", rows[collective].name,
                   algorithm, layout, (int)form, words, (unsigned long long)++seed);
    check_current_case = label;
    trial_run(comm, collective, form, words, seed);
}

/* Enough for several rounds of a kernel, and for messages that wait for their receive. */
static int many_words(enum collective collective) {
    if (collective == BCAST && world_size == 3)
        return 70001; /* and for several segments of a pipeline */
    return rows[collective].per_pair ? 40000 / (world_size + 1) : 20011;
}

static void run_sizes(MPI_Comm comm, const char *layout, enum collective collective, const char *algorithm) {
    enum form forms = is_kernel(algorithm) && strcmp(algorithm, "shared") != 0 ? NONBLOCKING : FORM_COUNT;
    for (int i = 0; i < (collective == BARRIER ? 1 : 2) * FORM_COUNT; i++)
        run_trial(comm, layout, collective, algorithm, (enum form)(i % (int)forms),
                  i < FORM_COUNT ? 1 + (int)(seed % 3) : 11 + (int)(seed * 37 % 300));
    run_trial(comm, layout, collective, algorithm, (enum form)(seed / 7 % forms), 0);
    for (int i = 0; i < (is_kernel(algorithm) ? 2 : 1); i++)
        run_trial(comm, layout, collective, algorithm, (enum form)(seed / 5 % forms), many_words(collective));
    if (is_kernel(algorithm) && world_size <= 4) /* so that the last piece is tiny */
        run_trial(comm, layout, collective, algorithm, BLOCKING, 2 * COPY_SMALLEST_PIECE / 4 + 1);
}

static bool all_but_two_level(const char *algorithm) {
    return strcmp(algorithm, "two_level") != 0;
}

static bool two_level(const char *algorithm) {
    return strcmp(algorithm, "two_level") == 0;
}

static bool automatic(const char *algorithm) {
    return strcmp(algorithm, "auto") == 0;
}

/* These two also decide how blocks cross between groups. */
static bool automatic_or_aggregated(const char *algorithm) {
    return automatic(algorithm) || strcmp(algorithm, "binomial") == 0 || strcmp(algorithm, "bruck") == 0;
}

static void run_table(MPI_Comm comm, const char *layout, bool (*wanted)(const char *algorithm)) {
    int inter;
    MPI_Comm_test_inter(comm, &inter);
    for (enum collective collective = BARRIER; collective < (inter ? SCAN : COLLECTIVE_COUNT); collective++) {
        char name[32];
        for (int algorithm = 0; force(&rows[collective], algorithm, name); algorithm++)
            if (wanted(name))
                run_sizes(comm, layout, collective, name);
    }
}

/* The ranks go backwards, so that a rank is not its peer's number. The first collective fixes the layout. */
static MPI_Comm comm_on(const char *layout) {
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, 0, -world_rank, &comm);
    settings.coll_pretend_nodes = layout;
    MPI_Barrier(comm);
    settings.coll_pretend_nodes = NULL;
    return comm;
}

static struct team *team_from(MPI_Comm comm) {
    return team_of(comm_from_handle(comm));
}

/* The kernels have two shapes, for more and for fewer ranks than CPUs. Both run, whatever the machine. */
static void on_one_node(void) {
    MPI_Comm comm = comm_on(NULL);
    run_table(comm, "one node", all_but_two_level);
    struct team *team = team_from(comm);
    CHECK(world_size == 1 || team->node);
    if (team->node) {
        team->node->oversubscribed = !team->node->oversubscribed;
        team->flags ^= TEAM_OVERSUBSCRIBED | TEAM_OWN_CPUS;
        run_table(comm, "one node, in the other shape", is_kernel);
    }
    MPI_Comm_free(&comm);
}

/* Neighbours in rank order then have no cache in common. */
static void on_scattered_cores(void) {
    MPI_Comm comm;
    MPI_Comm_split(MPI_COMM_WORLD, 0, world_rank % 3, &comm);
    if (world_size > NODE_MOST_FLAT_RANKS && settings.pretend_topology)
        run_table(comm, "scattered cores", is_kernel);
    MPI_Comm_free(&comm);
}

static void on_two_levels(void) {
    static const char *const layouts[] = {"aabbbcddddeefffgh", "abacb"};
    for (size_t i = 0; i < count_of(layouts) && world_size > 2; i++) {
        MPI_Comm comm = comm_on(layouts[i]);
        CHECK(team_from(comm)->flags & TEAM_TWO_LEVELS);
        CHECK_EQUAL(!(team_from(comm)->flags & TEAM_CONSECUTIVE), i);
        run_table(comm, layouts[i], two_level);
        MPI_Comm_free(&comm);
    }
}

static void on_a_node_each(void) {
    MPI_Comm comm = comm_on("abcdefghijklmnopqrstuvwxyz");
    run_table(comm, "a node each", automatic);
    CHECK(!team_from(comm)->node);
    MPI_Comm_free(&comm);
}

/* Only of interest where the job really has several nodes. */
static void across_the_network(void) {
    if (!(team_from(MPI_COMM_WORLD)->flags & TEAM_ONE_NODE))
        run_table(MPI_COMM_WORLD, "the job's own nodes", automatic);
}

static void between_two_groups(void) {
    if (world_size == 1)
        return;
    MPI_Comm half, inter;
    bool first = world_rank % 3 == 0;
    MPI_Comm_split(MPI_COMM_WORLD, first, world_rank, &half);
    MPI_Intercomm_create(half, 0, MPI_COMM_WORLD, first, 0, &inter);
    settings.coll_pretend_nodes = world_size % 2 ? "aba" : NULL;
    MPI_Barrier(inter);
    settings.coll_pretend_nodes = NULL;
    run_table(inter, "an intercommunicator", automatic_or_aggregated);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

/* More calls than any measurement's opening takes, so the ranks have to agree on a winner and on trials. */
static void measured_ways_change_in_step(void) {
    for (int i = 0; i < 36 && world_size >= 2 && world_size <= 3; i++)
        for (enum collective collective = ALLGATHER; collective <= ALLREDUCE;
             collective += ALLREDUCE - ALLGATHER)
            run_trial(MPI_COMM_WORLD, "one node", collective, "auto", BLOCKING,
                      collective == ALLGATHER ? 17000 : 34000);
}

/* Sums of floats depend on their order, which must be the same for every rank, form, count and algorithm. */
static void sums_keep_their_bits(void) {
    enum { LONG = 6000, SHORT = 8 };
    static float terms[LONG], reference[LONG], sums[LONG];
    struct random random = {(uint64_t)world_rank};
    for (int i = 0; i < LONG; i++)
        terms[i] =
            (float)(random_below(&random, 1 << 30) - (1 << 29)) / (float)(1 + random_below(&random, 1000));
    for (int i = 0; i <= settings.coll_shared_after; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    MPI_Reduce(terms, reference, LONG, MPI_FLOAT, MPI_SUM, world_size - 1, MPI_COMM_WORLD);
    MPI_Bcast(reference, LONG, MPI_FLOAT, world_size - 1, MPI_COMM_WORLD);
    MPI_Request requests[2];
    MPI_Allreduce_init(terms, sums, SHORT, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[0]);
    for (int run = 0; run < 3; run++) {
        MPI_Start(&requests[0]);
        MPI_Iallreduce(terms + SHORT, sums + SHORT, 100, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD, &requests[1]);
        MPI_Wait(&requests[0], MPI_STATUS_IGNORE);
        MPI_Wait(&requests[1], MPI_STATUS_IGNORE);
        for (int i = 0; i < SHORT + 100; i++)
            CHECK(sums[i] == reference[i]);
    }
    MPI_Request_free(&requests[0]);
    for (enum collective collective = REDUCE; collective <= REDUCE_SCATTER; collective++) {
        char name[32];
        for (int algorithm = 0; force(&rows[collective], algorithm, name); algorithm++) {
            for (int count = SHORT; count <= LONG && strcmp(name, "ring") != 0; count += LONG - SHORT) {
                int root = algorithm % world_size, share = count / world_size;
                memset(sums, 0, sizeof sums);
                if (collective == REDUCE)
                    MPI_Reduce(terms, sums, count, MPI_FLOAT, MPI_SUM, root, MPI_COMM_WORLD);
                else if (collective == ALLREDUCE)
                    MPI_Allreduce(terms, sums, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
                else
                    MPI_Reduce_scatter_block(terms, sums, share, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
                int got = collective == REDUCE_SCATTER                    ? share
                          : collective == ALLREDUCE || world_rank == root ? count
                                                                          : 0;
                for (int i = 0; i < got; i++)
                    CHECK(sums[i] == reference[i + (collective == REDUCE_SCATTER ? world_rank * share : 0)]);
            }
        }
    }
}

/* Nobody leaves a barrier before the last rank has entered it, which that rank announces by a message. */
static void barriers_hold_everybody(void) {
    static const char *const layouts[] = {NULL, "abacb"};
    for (size_t i = 0; i < count_of(layouts); i++) {
        MPI_Comm comm = comm_on(layouts[i]);
        char name[32];
        for (int algorithm = 0; force(&rows[BARRIER], algorithm, name); algorithm++) {
            for (int late = 0; late < world_size; late++) {
                MPI_Request entered;
                int done;
                MPI_Irecv(NULL, 0, MPI_BYTE, late, 0, MPI_COMM_WORLD, &entered);
                for (int rank = 0; world_rank == late && rank < world_size; rank++)
                    MPI_Ssend(NULL, 0, MPI_BYTE, rank, 0, MPI_COMM_WORLD);
                MPI_Barrier(comm);
                MPI_Test(&entered, &done, MPI_STATUS_IGNORE);
                CHECK(done);
            }
        }
        MPI_Comm_free(&comm);
    }
}

static void shared_memory_is_late_and_bounded(void) {
    enum { LIMIT = 3, COMMS = 5 };
    MPI_Comm comms[COMMS];
    struct settings saved = settings;
    for (int i = 0; i <= settings.coll_shared_after; i++)
        MPI_Barrier(MPI_COMM_WORLD);
    settings.coll_shared_limit = LIMIT + 1;
    for (int i = 0; i < COMMS && world_size > 1; i++) {
        MPI_Comm_dup(MPI_COMM_WORLD, &comms[i]);
        for (int call = 0; call <= settings.coll_shared_after; call++) {
            CHECK(!team_from(comms[i])->node);
            MPI_Barrier(comms[i]);
        }
        CHECK_EQUAL(team_from(comms[i])->node != NULL, i < LIMIT);
        trial_run(comms[i], ALLREDUCE, BLOCKING, 5, ++seed);
    }
    for (int i = 0; i < COMMS && world_size > 1; i++)
        MPI_Comm_free(&comms[i]);
    settings = saved;
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(on_one_node),
                                             CASE(on_scattered_cores),
                                             CASE(on_two_levels),
                                             CASE(on_a_node_each),
                                             CASE(between_two_groups),
                                             CASE(across_the_network),
                                             CASE(measured_ways_change_in_step),
                                             CASE(sums_keep_their_bits),
                                             CASE(barriers_hold_everybody),
                                             CASE(shared_memory_is_late_and_bounded)};
    MPI_Init(&argc, &argv);
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_rank(MPI_COMM_WORLD, &world_rank);
    MPI_Comm_size(MPI_COMM_WORLD, &world_size);
    const char *first_seed = getenv("TEST_SEED");
    seed = (first_seed ? strtoull(first_seed, NULL, 10) : 0) * 1000000 + (uint64_t)world_size * 10000;
    trial_start();
    RUN_CASES(cases, argc, argv);
    trial_stop();
    return MPI_Finalize();
}
