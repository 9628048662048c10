/* spread BLOCK_BYTES [ROUNDS]: starts, runs allreduces and then all-to-alls, and checks their results. After
 * each stage it prints a line of JSON with what the ranks hold: the mean and the most. With 0 rounds it only
 * starts, and each rank prints its own figures. */
#include "check.h"
#include "footprint.h"

#include <sys/mman.h>
#include <unistd.h>

enum figure { MEMORY, CONNECTIONS, REQUESTS, REQUEST_BYTES, FIGURES };
enum { STAGES = 3 };

static int rank, size;

static MPI_T_pvar_session session;
static MPI_T_pvar_handle requests, request_bytes;

static MPI_T_pvar_handle start_counting(const char *name, int class) {
    MPI_T_pvar_handle handle;
    int index, count;
    CHECK_SUCCESS(MPI_T_pvar_get_index(name, class, &index));
    CHECK_SUCCESS(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    CHECK_SUCCESS(MPI_T_pvar_start(session, handle));
    return handle;
}

static int64_t counted(MPI_T_pvar_handle handle) {
    unsigned long long value;
    CHECK_SUCCESS(MPI_T_pvar_read(session, handle, &value));
    return (int64_t)value;
}

static void measure(int64_t *figures, int node_size) {
    struct descriptors descriptors = footprint_descriptors();
    figures[MEMORY] = footprint_own_bytes() + descriptors.memory_file_bytes / node_size;
    figures[CONNECTIONS] = descriptors.connections;
    figures[REQUESTS] = counted(requests);
    figures[REQUEST_BYTES] = counted(request_bytes);
}

static void allreduce(void) {
    int sum;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    CHECK_EQUAL(sum, (int64_t)size * (size - 1) / 2);
}

/* The buffers are mapped apart, so that nothing of them is left to count. */
static void alltoall(size_t block, int rounds) {
    size_t bytes = block * (size_t)size;
    unsigned char *sent = mmap(NULL, 2 * bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(sent != MAP_FAILED);
    for (int round = 0; round < rounds; round++) {
        for (int other = 0; other < size; other++)
            memset(sent + (size_t)other * block, rank + 3 * other + round, block);
        MPI_Alltoall(sent, (int)block, MPI_BYTE, sent + bytes, (int)block, MPI_BYTE, MPI_COMM_WORLD);
        for (int other = 0; other < size; other++) {
            const unsigned char *received = sent + bytes + (size_t)other * block;
            CHECK_EQUAL(received[0], (other + 3 * rank + round) % 256);
            CHECK(memcmp(received, received + 1, block - 1) == 0);
        }
    }
    munmap(sent, 2 * bytes);
}

static void print(const char *stage, const int64_t *sums, const int64_t *most, int ranks) {
    static const char *const names[FIGURES] = {"memory", "connections", "requests", "request_bytes"};
    printf("{\"stage\": \"%s\"", stage);
    for (int i = 0; i < FIGURES; i++)
        printf(", \"%s\": [%.1f, %lld]", names[i], (double)sums[i] / ranks, (long long)most[i]);
    printf("}\n");
}

int main(int argc, char **argv) {
    static const char *const stages[STAGES] = {"start", "allreduce", "alltoall"};
    int64_t figures[STAGES][FIGURES], sums[STAGES][FIGURES], most[STAGES][FIGURES];
    CHECK(argc > 1);
    long block = strtol(argv[1], NULL, 10), rounds = argc > 2 ? strtol(argv[2], NULL, 10) : 1;
    const char *nodes = getenv("TERN_PRETEND_NODES");
    int level;
    CHECK(block > 0);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
    MPI_T_pvar_session_create(&session);
    requests = start_counting("launcher_requests", MPI_T_PVAR_CLASS_COUNTER);
    request_bytes = start_counting("launcher_bytes", MPI_T_PVAR_CLASS_AGGREGATE);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int node_size = size / (nodes ? (int)strtol(nodes, NULL, 10) : 1);
    measure(figures[0], node_size);
    if (rounds == 0) {
        print(stages[0], figures[0], figures[0], 1);
        return MPI_Finalize();
    }
    for (int round = 0; round < rounds; round++)
        allreduce();
    measure(figures[1], node_size);
    alltoall((size_t)block, (int)rounds);
    MPI_Barrier(MPI_COMM_WORLD);
    measure(figures[2], node_size);
    MPI_Barrier(MPI_COMM_WORLD); /* the reductions make connections, which a slow rank must not count */
    MPI_Reduce(figures, sums, STAGES * FIGURES, MPI_INT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
    MPI_Reduce(figures, most, STAGES * FIGURES, MPI_INT64_T, MPI_MAX, 0, MPI_COMM_WORLD);
    for (int i = 0; i < STAGES && rank == 0; i++)
        print(stages[i], sums[i], most[i], size);
    MPI_T_finalize();
    return MPI_Finalize();
}
