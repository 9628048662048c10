/* Messages and packing. Ranks 0 and 1 talk; the copies on the host say what must come out. */
#include "gpu.h"

#include <pthread.h>

enum { LARGE = 160 * 1024, PIPED = 1300 * 1024 + 3 };

static bool shares_handles;

struct side {
    enum memory memory;
    int count;
    MPI_Datatype type;
};

static struct pair pair_for(struct side side, int seed) {
    MPI_Aint low, extent;
    MPI_Type_get_extent(side.type, &low, &extent);
    return pair_new(side.memory, (size_t)(side.count * extent) + 8, seed);
}

/* From rank 0 to `receiver`, which may be itself. */
static void pass_between(struct pair out, struct side from, struct pair in, struct side to, int receiver) {
    for (int on_host = 0; on_host < 2; on_host++)
        MPI_Sendrecv(on_host ? out.host : out.data, from.count, from.type,
                     rank == 0 ? receiver : MPI_PROC_NULL, 0, on_host ? in.host : in.data, to.count, to.type,
                     rank == receiver ? 0 : MPI_PROC_NULL, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    PAIR_CHECK(in);
}

static void pass(struct side from, struct side to, int receiver) {
    static int seed;
    struct pair out = pair_for(from, ++seed), in = pair_for(to, ++seed);
    pass_between(out, from, in, to, receiver);
    PAIR_END(out), pair_free(in);
}

static struct side bytes_in(enum memory memory, int count) {
    return (struct side){memory, count, MPI_BYTE};
}

static void every_kind_of_memory_reaches_every_other(void) {
    static const int sizes[] = {0, 1, 4099, 40000, LARGE};
    for (enum memory from = 0; from < MEMORY_COUNT; from++)
        for (enum memory to = 0; to < MEMORY_COUNT; to++)
            for (int i = from && to ? 3 : 0; i < 5; i++)
                pass(bytes_in(from, sizes[i]), bytes_in(to, sizes[i] + i % 2),
                     (int)(from + to + (unsigned)i) % 3 > 0);
}

static void staging_is_pipelined(void) {
    int64_t overlaps = COUNT(overlaps), copies = COUNT(copies);
    pass(bytes_in(POOL, PIPED), bytes_in(DEVICE, PIPED), 1);
    CHECK_COUNT(controls->copies - copies == 3);
    CHECK_COUNT(controls->overlaps > overlaps);
}

static MPI_Datatype committed(MPI_Datatype type) {
    MPI_Type_commit(&type);
    return type;
}

/* Single doubles, backwards. */
static MPI_Datatype scattered_type(int count) {
    int *places = malloc((size_t)count * sizeof *places);
    MPI_Datatype type;
    for (int i = 0; i < count; i++)
        places[i] = 3 * (count - 1 - i) + (i < count - 1 && i % 7 == 3);
    MPI_Type_create_indexed_block(count, 1, places, MPI_DOUBLE, &type);
    free(places);
    return committed(type);
}

static void derived_types_take_few_calls(void) {
    MPI_Datatype gaps = type_with_gaps(), odd, halves, words, scattered = scattered_type(1500);
    MPI_Type_vector(1000, 3, 5, MPI_BYTE, &odd);
    MPI_Type_vector(500, 3, 5, MPI_SHORT, &halves);
    MPI_Type_vector(250, 3, 4, MPI_INT, &words);
    struct side rows = {DEVICE, 2500, gaps}, run = {DEVICE, 10000, MPI_DOUBLE},
                far = {SECOND_DEVICE, 2500, gaps};
    int64_t calls = COUNT(copies) + COUNT(copy_kernels), host_bytes = COUNT(host_bytes);
    pass(rows, run, 1), pass(run, rows, 1), pass(rows, rows, 1), pass(rows, rows, 0);
    CHECK_COUNT(!shares_handles || controls->host_bytes == host_bytes);
    pass(rows, far, 0), pass(rows, far, 1), pass(rows, (struct side){HOST, 2500, gaps}, 1);
    pass((struct side){DEVICE, 1, scattered}, (struct side){DEVICE, 1500, MPI_DOUBLE}, 1);
    pass((struct side){DEVICE, 1, committed(odd)}, (struct side){MANAGED, 1, committed(halves)}, 1);
    pass((struct side){PINNED, 1, odd}, (struct side){POOL, 1, committed(words)}, 1);
    CHECK_COUNT(controls->copies + controls->copy_kernels - calls < 20);
    MPI_Datatype types[] = {gaps, odd, halves, words, scattered};
    for (int i = 0; i < 5; i++)
        MPI_Type_free(&types[i]);
}

static void a_type_may_hold_addresses(void) {
    struct pair out = pair_new(DEVICE, LARGE, 1), in = pair_new(DEVICE, LARGE, 2);
    MPI_Aint addresses[] = {(MPI_Aint)out.data + LARGE / 2, (MPI_Aint)out.data};
    MPI_Datatype type;
    MPI_Type_create_hindexed_block(2, LARGE / 2, addresses, MPI_BYTE, &type);
    MPI_Request request;
    MPI_Isend(MPI_BOTTOM, 1, committed(type), !rank, 0, MPI_COMM_WORLD, &request);
    MPI_Type_free(&type);
    MPI_Recv(in.data, LARGE, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    memcpy(in.host, out.host + LARGE / 2, LARGE / 2);
    memcpy(in.host + LARGE / 2, out.host, LARGE / 2);
    PAIR_END(in), PAIR_END(out);
}

/* The double gives each new allocation the address of the last, so a stale handle would show old data. */
static void handles_are_kept_until_their_memory_is_freed(void) {
    struct side side = bytes_in(DEVICE, LARGE + 8192);
    int64_t opened = COUNT(handles_opened), closed = COUNT(handles_closed), host_bytes = COUNT(host_bytes);
    char *first = NULL;
    struct pair in = pair_for(side, 0);
    for (int round = 1; round <= 3; round++) {
        struct pair out = pair_for(side, round);
        first = first ? first : out.data;
        CHECK_COUNT(out.data == first);
        pass_between(out, side, in, side, 1);
        pass_between(out, side, in, side, 1);
        pair_free(out);
    }
    pair_free(in);
    if (!shares_handles || rank == 0)
        return;
    bool is_cached = !getenv("TERN_GPU_IPC_CACHE");
    CHECK_COUNT(controls->host_bytes == host_bytes);
    CHECK_COUNT(controls->handles_opened - opened == (is_cached ? 3 : 6));
    CHECK_COUNT(controls->handles_closed - closed >= (is_cached ? 2 : 6));
}

static void exchange_in_other_modes(char *out, char *in) {
    MPI_Request requests[2];
    MPI_Message message;
    MPI_Bsend(out, LARGE / 2, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
    MPI_Mprobe(!rank, 0, MPI_COMM_WORLD, &message, MPI_STATUS_IGNORE);
    MPI_Mrecv(in, LARGE / 2, MPI_BYTE, &message, MPI_STATUS_IGNORE);
    MPI_Buffer_flush();
    MPI_Sendrecv_replace(out, LARGE, MPI_BYTE, !rank, 0, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Ssend_init(out + 3, 8, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Recv_init(in + 1, 8, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, &requests[1]);
    for (int is_partitioned = 0; is_partitioned < 2; is_partitioned++) {
        MPI_Startall(2, requests);
        if (is_partitioned)
            MPI_Pready_range(0, 1, requests[0]);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
        MPI_Request_free(&requests[0]);
        MPI_Request_free(&requests[1]);
        if (is_partitioned)
            break;
        MPI_Psend_init(out, 2, LARGE / 4, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_INFO_NULL, &requests[0]);
        MPI_Precv_init(in + LARGE / 2, 1, LARGE / 2, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, MPI_INFO_NULL,
                       &requests[1]);
    }
}

static void every_mode_works(void) {
    struct pair out = pair_new(DEVICE, LARGE, rank), in = pair_new(DEVICE, LARGE, 9);
    struct buffer attached = buffer_new(DEVICE, LARGE);
    MPI_Buffer_attach(attached.data, LARGE);
    exchange_in_other_modes(out.data, in.data);
    exchange_in_other_modes(out.host, in.host);
    MPI_Buffer_detach(&(void *){NULL}, &(int){0});
    buffer_free(attached);
    PAIR_END(in), PAIR_END(out);
}

static void a_short_buffer_takes_what_fits(void) {
    for (int bytes = 20000; bytes <= LARGE; bytes *= 8) {
        struct pair out = pair_new(DEVICE, LARGE, 1), in = pair_new(DEVICE, LARGE, 2);
        CHECK_CLASS(MPI_Sendrecv(out.data, bytes, MPI_BYTE, !rank, 0, in.data, bytes / 2, MPI_BYTE, !rank, 0,
                                 MPI_COMM_WORLD, MPI_STATUS_IGNORE),
                    MPI_ERR_TRUNCATE);
        memcpy(in.host, out.host, (size_t)bytes / 2);
        PAIR_END(in), PAIR_END(out);
    }
}

static void pack_and_unpack(char *in, char *packed, char *out, MPI_Datatype type) {
    int position = 8;
    MPI_Aint external = 4000;
    MPI_Pack(in, 100, type, packed, 8000, &position, MPI_COMM_WORLD);
    MPI_Pack_external("external32", in, 100, type, packed, 8000, &external);
    CHECK(position == 3208 && external == 7200);
    position = 8, external = 4000;
    MPI_Unpack(packed, 8000, &position, out, 50, type, MPI_COMM_WORLD);
    MPI_Unpack_external("external32", packed, 8000, &external, out + 4000, 50, type);
}

static void either_side_of_packing_may_be_on_the_device(void) {
    MPI_Datatype type = type_with_gaps();
    for (int sides = 0; sides < 3; sides++) {
        struct pair in = pair_new(sides == 1 ? HOST : DEVICE, 8000, 1),
                    out = pair_new(in.buffer.memory, 8000, 2);
        struct pair packed = pair_new(sides == 2 ? HOST : DEVICE, 8000, 3);
        pack_and_unpack(in.data, packed.data, out.data, type);
        pack_and_unpack(in.host, packed.host, out.host, type);
        PAIR_END(in), PAIR_END(packed), PAIR_END(out);
    }
    MPI_Type_free(&type);
}

static void the_current_context_is_left_alone(void) {
    void *before, *after;
    struct pair out = pair_new(DEVICE, LARGE, 1), in = pair_new(DEVICE, LARGE, 2);
    CUDA(cuCtxGetCurrent, &before);
    CUDA(cuCtxSetCurrent, NULL);
    MPI_Sendrecv(out.data, LARGE, MPI_BYTE, !rank, 0, in.data, LARGE, MPI_BYTE, !rank, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    CUDA(cuCtxGetCurrent, &after);
    CHECK_EQUAL(after, NULL);
    CUDA(cuCtxSetCurrent, before);
    memcpy(in.host, out.host, LARGE);
    PAIR_END(in), PAIR_END(out);
}

enum { THREADS = 3 };

struct share {
    MPI_Comm comm;
    char *out, *in;
};

/* With no current context. */
static void *exchange_share(void *argument) {
    const struct share *share = argument;
    for (int bytes = 10; bytes <= LARGE; bytes *= 4)
        CHECK_SUCCESS(MPI_Sendrecv(share->out, bytes, MPI_BYTE, !rank, 0, share->in, bytes, MPI_BYTE, !rank,
                                   0, share->comm, MPI_STATUS_IGNORE));
    return NULL;
}

static void threads_share_a_handle(void) {
    struct pair out = pair_new(DEVICE, THREADS * (size_t)LARGE, 1),
                in = pair_new(DEVICE, out.buffer.bytes, 2);
    struct share shares[THREADS];
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        shares[i] = (struct share){.out = out.data + i * LARGE, .in = in.data + i * LARGE};
        MPI_Comm_dup(MPI_COMM_WORLD, &shares[i].comm);
        CHECK_EQUAL(pthread_create(&threads[i], NULL, exchange_share, &shares[i]), 0);
    }
    for (int i = 0; i < THREADS; i++) {
        pthread_join(threads[i], NULL);
        MPI_Comm_free(&shares[i].comm);
    }
    memcpy(in.host, out.host, out.buffer.bytes);
    PAIR_END(in), PAIR_END(out);
}

static void errors_of_the_driver_have_its_text(void) {
    if (!controls)
        return;
    struct buffer out = buffer_new(DEVICE, LARGE), in = buffer_new(DEVICE, LARGE);
    char host[8];
    controls->failing = "cuStreamSynchronize";
    CHECK_DRIVER_ERROR(MPI_Pack(out.data, 8, MPI_BYTE, host, 8, &(int){0}, MPI_COMM_WORLD),
                       "cuStreamSynchronize");
    controls->failing = "cuMemcpyAsync";
    for (int bytes = 5; bytes <= LARGE; bytes *= 32) {
        MPI_Request request;
        MPI_Irecv(in.data, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, &request);
        int error = MPI_Send(out.data, bytes, MPI_BYTE, !rank, 0, MPI_COMM_WORLD);
        if (bytes < LARGE || !shares_handles)
            CHECK_DRIVER_ERROR(error, "cuMemcpyAsync");
        error = MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK_CLASS(error, MPI_ERR_OTHER);
        if (bytes == LARGE && shares_handles)
            CHECK_DRIVER_ERROR(error, "the double was told to fail");
    }
    for (int is_expected = 0; is_expected < 2; is_expected++) {
        MPI_Request request;
        if (is_expected)
            MPI_Irecv(host, 8, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, &request);
        MPI_Barrier(MPI_COMM_WORLD);
        CHECK_DRIVER_ERROR(MPI_Send(out.data, 8, MPI_BYTE, !rank, 0, MPI_COMM_WORLD), "cuMemcpyAsync");
        MPI_Barrier(MPI_COMM_WORLD);
        if (!is_expected)
            MPI_Irecv(host, 8, MPI_BYTE, !rank, 0, MPI_COMM_WORLD, &request);
        CHECK_CLASS(MPI_Wait(&request, MPI_STATUS_IGNORE), MPI_ERR_OTHER);
    }
    controls->failing = "cuIpcGetMemHandle";
    pass(bytes_in(DEVICE, LARGE), bytes_in(DEVICE, LARGE), 1);
    controls->failing = NULL;
    buffer_free(in), buffer_free(out);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(every_kind_of_memory_reaches_every_other),
                                             CASE(staging_is_pipelined),
                                             CASE(derived_types_take_few_calls),
                                             CASE(a_type_may_hold_addresses),
                                             CASE(handles_are_kept_until_their_memory_is_freed),
                                             CASE(every_mode_works),
                                             CASE(a_short_buffer_takes_what_fits),
                                             CASE(either_side_of_packing_may_be_on_the_device),
                                             CASE(the_current_context_is_left_alone),
                                             CASE(threads_share_a_handle),
                                             CASE(errors_of_the_driver_have_its_text)};
    gpu_start(MPI_THREAD_MULTIPLE);
    shares_handles = !getenv("TERN_NO_LOCAL") && !getenv("TERN_GPU_IPC");
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    RUN_CASES(cases, argc, argv);
    return MPI_Finalize();
}
