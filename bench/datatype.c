/* Times packing, unpacking and local reductions in one process, through the public calls, so that it also
 * builds against another MPI. Prints the best of several batches. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { ARENA = 16 << 20, BATCHES = 5, BLOCKS = 16384 };

static char *memory, *packed;

struct job {
    MPI_Datatype type;
    int count;
    MPI_Op op;
};

static void pack(const struct job *job) {
    MPI_Pack(memory, job->count, job->type, packed, ARENA, &(int){0}, MPI_COMM_SELF);
}

static void unpack(const struct job *job) {
    MPI_Unpack(packed, ARENA, &(int){0}, memory, job->count, job->type, MPI_COMM_SELF);
}

static void reduce(const struct job *job) {
    MPI_Reduce_local(packed, memory, job->count, job->type, job->op);
}

static double microseconds(void (*run)(const struct job *), const struct job *job) {
    double best = 1e9;
    for (int batch = 0; batch < BATCHES; batch++) {
        double start = MPI_Wtime(), took;
        int rounds = 0;
        do {
            run(job);
            rounds++;
        } while ((took = MPI_Wtime() - start) < 0.004);
        best = took / rounds < best ? took / rounds : best;
    }
    return best * 1e6;
}

static void time_layout(const char *name, int count, MPI_Datatype type) {
    int size;
    MPI_Type_commit(&type);
    MPI_Type_size(type, &size);
    struct job job = {.type = type, .count = count};
    printf("%-24s %8d %9.1f %9.1f\n", name, count * size, microseconds(pack, &job),
           microseconds(unpack, &job));
    MPI_Type_free(&type);
}

static void time_layouts(void) {
    static int lengths[BLOCKS], places[BLOCKS];
    MPI_Datatype type;
    printf("%-24s %8s %9s %9s\n", "layout", "bytes", "pack us", "unpack us");
    MPI_Type_vector(4 * BLOCKS, 1, 2, MPI_DOUBLE, &type);
    time_layout("every other double", 1, type);
    MPI_Type_vector(4 * BLOCKS, 1, 3, MPI_FLOAT, &type);
    time_layout("every third float", 1, type);
    MPI_Type_create_subarray(3, (int[]){128, 128, 128}, (int[]){128, 128, 2}, (int[]){0, 0, 0}, MPI_ORDER_C,
                             MPI_DOUBLE, &type);
    time_layout("face of a cube", 1, type);
    MPI_Type_create_struct(3, (int[]){1, 3, 1}, (MPI_Aint[]){0, 8, 40},
                           (MPI_Datatype[]){MPI_INT, MPI_DOUBLE, MPI_CHAR}, &type);
    time_layout("array of structures", BLOCKS, type);
    for (int i = 0; i < BLOCKS; i++) {
        lengths[i] = 1 + i * 7 % 11 % 4;
        places[i] = 8 * i + i * 5 % 13 % 3;
    }
    MPI_Type_create_indexed_block(BLOCKS, 1, places, MPI_DOUBLE, &type);
    time_layout("listed doubles", 1, type);
    MPI_Type_indexed(BLOCKS, lengths, places, MPI_DOUBLE, &type);
    time_layout("listed uneven blocks", 1, type);
}

static void time_reduction(const char *name, MPI_Datatype type, MPI_Op op) {
    enum { BYTES = 128 << 10 };
    MPI_Aint lb, extent;
    MPI_Type_get_extent(type, &lb, &extent);
    printf("%-24s %8d %9.1f\n", name, BYTES,
           microseconds(reduce, &(struct job){type, BYTES / (int)extent, op}));
}

static void time_reductions(void) {
    printf("%-24s %8s %9s\n", "reduction", "bytes", "us");
    time_reduction("sum of doubles", MPI_DOUBLE, MPI_SUM);
    time_reduction("max of floats", MPI_FLOAT, MPI_MAX);
    time_reduction("min of uint64", MPI_UINT64_T, MPI_MIN);
    time_reduction("land of ints", MPI_INT, MPI_LAND);
    time_reduction("prod of double complex", MPI_C_DOUBLE_COMPLEX, MPI_PROD);
    time_reduction("maxloc of double-int", MPI_DOUBLE_INT, MPI_MAXLOC);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    memory = memset(malloc(ARENA), 0x3f, ARENA);
    packed = memset(malloc(ARENA), 0x3f, ARENA);
    time_layouts();
    time_reductions();
    free(memory);
    free(packed);
    return MPI_Finalize();
}
