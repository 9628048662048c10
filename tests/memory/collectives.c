/* Collectives give the same on mappable buffers as on private ones, bit for bit. */
#include "memory/memory.h"

enum { COUNT = 40003, KINDS = 10 }; /* doubles in a block */

static int me, size;
static MPI_Comm world;
static MPI_Op ordered;

/* Neither commutative nor associative, so it shows the order of combining. */
static void combine(void *in, void *inout, int *count, MPI_Datatype *type) {
    (void)type;
    for (int i = 0; i < *count; i++)
        ((double *)inout)[i] = ((double *)in)[i] * 0.75 - ((double *)inout)[i];
}

static void run(int kind, double *in, double *out, int root, bool in_place) {
    const void *sent = in_place ? MPI_IN_PLACE : in;
    int counts[size], places[size];
    for (int rank = 0; rank < size; rank++) {
        counts[rank] = rank == 1 ? 0 : COUNT - rank;
        places[rank] = rank * COUNT;
    }
    if (kind == 0)
        MPI_Bcast(out, COUNT, MPI_DOUBLE, root, world);
    else if (kind == 1)
        MPI_Gather(me == root ? sent : in, COUNT, MPI_DOUBLE, out, COUNT, MPI_DOUBLE, root, world);
    else if (kind == 2)
        MPI_Scatter(in, COUNT, MPI_DOUBLE, me == root && in_place ? MPI_IN_PLACE : out, COUNT, MPI_DOUBLE,
                    root, world);
    else if (kind == 3)
        MPI_Allgather(sent, COUNT, MPI_DOUBLE, out, COUNT, MPI_DOUBLE, world);
    else if (kind == 4)
        MPI_Reduce(me == root ? sent : in, me == root ? out : NULL, COUNT, MPI_DOUBLE, ordered, root, world);
    else if (kind == 5)
        MPI_Allreduce(sent, out, COUNT, MPI_DOUBLE, MPI_SUM, world);
    else if (kind == 6)
        MPI_Allreduce(sent, out, COUNT, MPI_DOUBLE, ordered, world);
    else if (kind == 7)
        MPI_Alltoall(sent, COUNT, MPI_DOUBLE, out, COUNT, MPI_DOUBLE, world);
    else if (kind == 8)
        MPI_Reduce_scatter(sent, out, counts, MPI_DOUBLE, ordered, world);
    else
        MPI_Allgatherv(sent, counts[me], MPI_DOUBLE, out, counts, places, MPI_DOUBLE, world);
}

static void seed(double *values, int turn) {
    struct random random = {(uint64_t)(turn * size + me)};
    for (int i = 0; i < 2 * size * COUNT; i++)
        values[i] = 1 / (double)(1 + random_below(&random, 1000000));
}

/* Returns the bytes that all ranks have got by mapping. */
static int64_t compare(int kind, double *memory, int turn) {
    size_t bytes = 2 * (size_t)size * COUNT * sizeof(double);
    double *model = malloc(bytes);
    seed(memory, turn);
    memcpy(model, memory, bytes);
    int64_t moved = -mapped_bytes();
    run(kind, memory, memory + (size_t)size * COUNT, turn % size, turn % 2);
    moved += mapped_bytes();
    run(kind, model, model + (size_t)size * COUNT, turn % size, turn % 2);
    CHECK(!memcmp(memory, model, bytes));
    free(model);
    MPI_Allreduce(MPI_IN_PLACE, &moved, 1, MPI_INT64_T, MPI_SUM, world);
    return moved;
}

static void compare_all(double *memory, bool is_mapped) {
    for (int kind = 0; kind < KINDS; kind++)
        for (int turn = 0; turn < 3; turn++) {
            int64_t moved = compare(kind, memory, turn), block = COUNT * sizeof(double);
            if (is_mapped && (kind == 5 || kind == 6))
                CHECK_EQUAL(moved, size * block);
            else if (is_mapped && turn % 2 == 0)
                CHECK(moved >= block);
        }
}

static size_t room(void) {
    return (2 * (size_t)size * COUNT + 8) * sizeof(double);
}

static void on_allocated_memory(void) {
    double *memory = allocate(room());
    compare_all(memory + me % 8, expects_mapping());
    MPI_Free_mem(memory);
}

static void on_a_windows_memory(void) {
    double *memory;
    MPI_Win win;
    MPI_Win_allocate((MPI_Aint)room(), 1, MPI_INFO_NULL, world, &memory, &win);
    compare_all(memory, expects_mapping());
    MPI_Win_free(&win);
}

static void where_one_rank_is_private(void) {
    double *memory = me == 1 ? malloc(room()) : allocate(room());
    compare_all(memory, false);
    MPI_Free_mem(memory);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(on_allocated_memory), CASE(on_a_windows_memory),
                                             CASE(where_one_rank_is_private)};
    MPI_Init(&argc, &argv);
    world = MPI_COMM_WORLD;
    me = world_rank();
    size = world_size();
    MPI_Op_create(combine, false, &ordered);
    if (getenv("CLOSE_HEAP") && me == 1)
        close_the_heaps_descriptor();
    RUN_CASES(cases, argc, argv);
    MPI_Op_free(&ordered);
    return MPI_Finalize();
}
