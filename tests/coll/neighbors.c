/* The neighbourhood collectives, in every form, on grids and graphs. */
#include "trial.h"

enum { MOST_EDGES = 8, MOST_WORDS = 3, ROOM = MOST_EDGES * MOST_WORDS, UNTOUCHED = -1 };

enum variant { ALLGATHER_EVEN, ALLGATHER_V, ALLTOALL_EVEN, ALLTOALL_V, ALLTOALL_W, VARIANT_COUNT };

static int rank, size;

/* `slots` says, for each source, which of that rank's outgoing edges it is. */
struct edges {
    int in, out;
    int sources[MOST_EDGES], slots[MOST_EDGES];
};

struct side {
    int data[ROOM], counts[MOST_EDGES], places[MOST_EDGES];
    MPI_Count large_counts[MOST_EDGES];
    MPI_Aint large_places[MOST_EDGES], byte_places[MOST_EDGES];
    MPI_Datatype types[MOST_EDGES];
};

static int words_of(enum variant variant, int source, int slot) {
    if (variant == ALLGATHER_EVEN || variant == ALLTOALL_EVEN)
        return MOST_WORDS;
    return (source + (variant == ALLGATHER_V ? 1 : slot)) % (MOST_WORDS + 1);
}

static int word_of(enum variant variant, int source, int slot, int index) {
    return 1000 * source + (variant <= ALLGATHER_V ? 0 : 10 * slot) + index;
}

static void describe(struct side *side, int edge, int words) {
    side->large_counts[edge] = side->counts[edge] = words;
    side->large_places[edge] = side->places[edge] = edge * MOST_WORDS;
    side->byte_places[edge] = side->places[edge] * (MPI_Aint)sizeof(int);
    side->types[edge] = MPI_INT;
}

#define CALL(Name, name, plain, large_arguments) \
    CALL_FORM(form, large, request, Name, name, plain, large_arguments)

static int call(MPI_Comm comm, enum variant variant, enum form form, bool large, int words, struct side *s,
                struct side *r, MPI_Request *request) {
    switch (variant) {
    case ALLGATHER_EVEN:
        return CALL(Neighbor_allgather, neighbor_allgather,
                    (s->data, words, MPI_INT, r->data, words, MPI_INT, comm),
                    (s->data, words, MPI_INT, r->data, words, MPI_INT, comm));
    case ALLGATHER_V:
        return CALL(Neighbor_allgatherv, neighbor_allgatherv,
                    (s->data, words, MPI_INT, r->data, r->counts, r->places, MPI_INT, comm),
                    (s->data, words, MPI_INT, r->data, r->large_counts, r->large_places, MPI_INT, comm));
    case ALLTOALL_EVEN:
        return CALL(Neighbor_alltoall, neighbor_alltoall,
                    (s->data, words, MPI_INT, r->data, words, MPI_INT, comm),
                    (s->data, words, MPI_INT, r->data, words, MPI_INT, comm));
    case ALLTOALL_V:
        return CALL(Neighbor_alltoallv, neighbor_alltoallv,
                    (s->data, s->counts, s->places, MPI_INT, r->data, r->counts, r->places, MPI_INT, comm),
                    (s->data, s->large_counts, s->large_places, MPI_INT, r->data, r->large_counts,
                     r->large_places, MPI_INT, comm));
    default:
        return CALL(Neighbor_alltoallw, neighbor_alltoallw,
                    (s->data, s->counts, s->byte_places, s->types, r->data, r->counts, r->byte_places,
                     r->types, comm),
                    (s->data, s->large_counts, s->byte_places, s->types, r->data, r->large_counts,
                     r->byte_places, r->types, comm));
    }
}

static void check_call(MPI_Comm comm, const struct edges *edges, enum variant variant, enum form form,
                       bool large) {
    struct side send = {0}, receive = {0};
    for (int edge = 0; edge < edges->out; edge++)
        describe(&send, edge, words_of(variant, rank, edge));
    for (int edge = 0; edge < edges->in; edge++)
        describe(&receive, edge,
                 edges->sources[edge] == MPI_PROC_NULL
                     ? 1
                     : words_of(variant, edges->sources[edge], edges->slots[edge]));
    MPI_Request request = MPI_REQUEST_NULL;
    int words = words_of(variant, rank, 0);
    if (form == PERSISTENT)
        call(comm, variant, form, large, words, &send, &receive, &request);
    for (int i = 0; i < ROOM; i++) {
        send.data[i] = word_of(variant, rank, i / MOST_WORDS, i % MOST_WORDS);
        receive.data[i] = UNTOUCHED;
    }
    CHECK_SUCCESS(form == PERSISTENT ? MPI_Start(&request)
                                     : call(comm, variant, form, large, words, &send, &receive, &request));
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (form == PERSISTENT)
        MPI_Request_free(&request);
    for (int i = 0; i < ROOM; i++) {
        int edge = i / MOST_WORDS, index = i % MOST_WORDS;
        bool filled =
            edge < edges->in && edges->sources[edge] != MPI_PROC_NULL && index < receive.counts[edge];
        CHECK_EQUAL(receive.data[i],
                    filled ? word_of(variant, edges->sources[edge], edges->slots[edge], index) : UNTOUCHED);
    }
}

static void check_and_free(MPI_Comm comm, const struct edges *edges) {
    for (enum variant variant = ALLGATHER_EVEN; variant < VARIANT_COUNT; variant++)
        for (int i = 0; i < 2 * FORM_COUNT; i++)
            check_call(comm, edges, variant, (enum form)(i / 2), i % 2);
    MPI_Comm_free(&comm);
}

/* With 1, 2 and 6 ranks, periodic dimensions have lengths 1, 2 and 3. */
static void grids(void) {
    int lengths[3] = {0, 0, 1};
    MPI_Dims_create(size, 3, lengths);
    for (int periodic = 0; periodic < 8; periodic++) {
        MPI_Comm grid;
        struct edges edges = {.in = 6, .out = 6, .slots = {1, 0, 3, 2, 5, 4}};
        MPI_Cart_create(MPI_COMM_WORLD, 3, lengths, (int[]){periodic & 1, periodic & 2, periodic & 4}, 0,
                        &grid);
        for (int edge = 0; edge < edges.in; edge += 2)
            MPI_Cart_shift(grid, edge / 2, 1, &edges.sources[edge], &edges.sources[edge + 1]);
        check_and_free(grid, &edges);
    }
}

static void duplicate_edges_and_loops(void) {
    int next = (rank + 1) % size, previous = (rank + size - 1) % size;
    struct edges edges = {4, 4, {previous, previous, rank, previous}, {0, 1, 2, 3}};
    MPI_Comm graph;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, 4, edges.sources, MPI_UNWEIGHTED, 4,
                                   (int[]){next, next, rank, next}, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &graph);
    check_and_free(graph, &edges);
}

static void a_star_whose_edges_go_one_way(void) {
    struct edges edges = {.in = rank > 0, .out = rank == 0 ? size - 1 : 0, .slots = {rank - 1}};
    MPI_Comm star;
    MPI_Dist_graph_create_adjacent(MPI_COMM_WORLD, edges.in, edges.sources, MPI_UNWEIGHTED, edges.out,
                                   (int[]){1, 2, 3, 4, 5, 6, 7, 8}, MPI_UNWEIGHTED, MPI_INFO_NULL, 0, &star);
    check_and_free(star, &edges);
}

static void a_complete_graph(void) {
    int ends[MOST_EDGES], targets[MOST_EDGES * MOST_EDGES];
    struct edges edges = {.in = size, .out = size};
    for (int i = 0; i < size * size; i++)
        targets[i] = i % size;
    for (int i = 0; i < size; i++) {
        ends[i] = (i + 1) * size;
        edges.sources[i] = i;
        edges.slots[i] = rank;
    }
    MPI_Comm graph;
    MPI_Graph_create(MPI_COMM_WORLD, size, ends, targets, 0, &graph);
    check_and_free(graph, &edges);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(grids), CASE(duplicate_edges_and_loops),
                                             CASE(a_star_whose_edges_go_one_way), CASE(a_complete_graph)};
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    CHECK(size <= MOST_EDGES);
    RUN_CASES(cases, argc, argv);
    return MPI_Finalize();
}
