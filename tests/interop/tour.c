/* A correct program for memory checkers to watch. Every buffer starts undefined, has exactly the size that it
 * needs, and is compared once MPI has filled it. tour FILE */
#include "check.h"

#include <stddef.h>

enum { LARGEST = 1 << 20, CALLS_TO_WARM_UP = 40 };

static int rank, size, left, right;

static int *undefined(int count) {
    int *values = malloc((size_t)count * sizeof *values);
    CHECK(values);
    return values;
}

static int *counting(int count, int first) {
    int *values = undefined(count);
    for (int i = 0; i < count; i++)
        values[i] = first + i;
    return values;
}

static void check_counting(const int *values, int count, int first, int step) {
    for (int i = 0; i < count; i++)
        CHECK_EQUAL(values[i], first + i * step);
}

static void messages(int count) {
    int *sent = counting(count, rank), *early = undefined(count), *late = undefined(count);
    MPI_Request requests[3];
    MPI_Status statuses[3];
    MPI_Irecv(early, count, MPI_INT, left, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Isend(sent, count, MPI_INT, right, 1, MPI_COMM_WORLD, &requests[1]);
    MPI_Issend(sent, count, MPI_INT, right, 0, MPI_COMM_WORLD, &requests[2]);
    MPI_Probe(left, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Recv(late, count, MPI_INT, left, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Waitall(3, requests, statuses);
    CHECK_EQUAL(statuses[0].MPI_SOURCE, left);
    check_counting(early, count, left, 1);
    check_counting(late, count, left, 1);
    free(sent), free(early), free(late);
}

/* The odd elements and the pairs' padding stay undefined, and must not be looked at. */
static void gaps(int count) {
    struct {
        double value;
        int owner;
    } *pairs = malloc((size_t)count * sizeof *pairs);
    int *spread = undefined(2 * count), *packed = undefined(count);
    MPI_Datatype even;
    CHECK(pairs);
    for (int i = 0; i < count; i++) {
        spread[(ptrdiff_t)2 * i] = rank + i;
        pairs[i].value = pairs[i].owner = rank;
    }
    MPI_Type_vector(count, 1, 2, MPI_INT, &even);
    MPI_Type_commit(&even);
    MPI_Sendrecv(spread, 1, even, right, 0, packed, count, MPI_INT, left, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    MPI_Type_free(&even);
    check_counting(packed, count, left, 1);
    MPI_Allreduce(MPI_IN_PLACE, pairs, count, MPI_DOUBLE_INT, MPI_MAXLOC, MPI_COMM_WORLD);
    CHECK_EQUAL(pairs[count - 1].owner, size - 1);
    free(pairs), free(spread), free(packed);
}

static void reductions(int count) {
    int *own = counting(count, rank), *sums = undefined(count), *scanned = undefined(count);
    int *rooted = undefined(count);
    MPI_Request request;
    MPI_Allreduce(own, sums, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    check_counting(sums, count, size * (size - 1) / 2, size);
    MPI_Reduce(own, rooted, count, MPI_INT, MPI_MAX, 0, MPI_COMM_WORLD);
    MPI_Bcast(rooted, count, MPI_INT, 0, MPI_COMM_WORLD);
    check_counting(rooted, count, size - 1, 1);
    MPI_Iscan(own, scanned, count, MPI_INT, MPI_MAX, MPI_COMM_WORLD, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
    check_counting(scanned, count, rank, 1);
    free(own), free(sums), free(scanned), free(rooted);
}

static void exchanges(int count) {
    int *own = counting(count, rank * count), *all = undefined(size * count), *part = undefined(count);
    int *gathered = undefined(size * count), *crossed = undefined(size * count);
    MPI_Allgather(own, count, MPI_INT, all, count, MPI_INT, MPI_COMM_WORLD);
    check_counting(all, size * count, 0, 1);
    MPI_Gather(own, count, MPI_INT, gathered, count, MPI_INT, 0, MPI_COMM_WORLD);
    MPI_Scatter(gathered, count, MPI_INT, part, count, MPI_INT, 0, MPI_COMM_WORLD);
    check_counting(part, count, rank * count, 1);
    MPI_Alltoall(all, count, MPI_INT, crossed, count, MPI_INT, MPI_COMM_WORLD);
    check_counting(crossed + (ptrdiff_t)left * count, count, rank * count, 1);
    free(own), free(all), free(part), free(gathered), free(crossed);
}

static void use_window(MPI_Win window, const int *exposed, int count) {
    int *given = counting(count, rank), *fetched = undefined(count);
    MPI_Win_fence(0, window);
    MPI_Put(given, count, MPI_INT, right, 0, count, MPI_INT, window);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, window);
    check_counting(exposed, count, left, 1);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, right, 0, window);
    MPI_Accumulate(given, count, MPI_INT, right, 0, count, MPI_INT, MPI_SUM, window);
    MPI_Win_flush(right, window);
    MPI_Get(fetched, count, MPI_INT, right, 0, count, MPI_INT, window);
    MPI_Win_unlock(right, window);
    check_counting(fetched, count, 2 * rank, 2);
    MPI_Win_free(&window);
    free(given), free(fetched);
}

static void windows(int count) {
    MPI_Aint bytes = count * (MPI_Aint)sizeof(int);
    int *created = undefined(count), *allocated;
    MPI_Win window;
    MPI_Win_create(created, bytes, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &window);
    use_window(window, created, count);
    MPI_Win_allocate(bytes, sizeof(int), MPI_INFO_NULL, MPI_COMM_WORLD, &allocated, &window);
    use_window(window, allocated, count);
    free(created);
}

/* Each rank has every size-th element of the file. */
static void files(int count, const char *path) {
    int *written = counting(count, rank), *together = undefined(count), *alone = undefined(count);
    MPI_Datatype strided;
    MPI_Request request;
    MPI_File file;
    MPI_Type_create_resized(MPI_INT, 0, size * (MPI_Aint)sizeof(int), &strided);
    MPI_Type_commit(&strided);
    CHECK_SUCCESS(MPI_File_open(MPI_COMM_WORLD, path,
                                MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL,
                                &file));
    MPI_File_set_view(file, rank * (MPI_Offset)sizeof(int), MPI_INT, strided, "native", MPI_INFO_NULL);
    MPI_File_write_all(file, written, count, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_read_at_all(file, 0, together, count, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_iread_at(file, 0, alone, count, MPI_INT, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE); // NOLINT(clang-analyzer-optin.mpi.MPI-Checker)
    check_counting(together, count, rank, 1);
    check_counting(alone, count, rank, 1);
    MPI_File_close(&file);
    MPI_Type_free(&strided);
    free(written), free(together), free(alone);
}

static void communicators(void) {
    MPI_Comm halves, ring;
    int from, to;
    MPI_Comm_split(MPI_COMM_WORLD, rank % 2, -rank, &halves);
    MPI_Cart_create(MPI_COMM_WORLD, 1, &size, &(int){1}, 0, &ring);
    MPI_Cart_shift(ring, 0, 1, &from, &to);
    CHECK_EQUAL(to, right);
    MPI_Barrier(halves);
    MPI_Comm_free(&halves);
    MPI_Comm_free(&ring);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    CHECK_EQUAL(argc, 2);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    left = (rank + size - 1) % size;
    right = (rank + 1) % size;
    communicators();
    for (int i = 0; i < CALLS_TO_WARM_UP; i++) /* after which collectives take to shared memory */
        reductions(1);
    for (int count = 1; count <= LARGEST; count *= 4) {
        messages(count);
        reductions(count);
        exchanges(count / 4 + 1);
        gaps(count / 16 + 1);
        windows(count / 4 + 1);
        files(count / 16 + 1, argv[1]);
    }
    return MPI_Finalize();
}
