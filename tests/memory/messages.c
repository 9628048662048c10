/* Messages between mappable buffers. Ranks 0 and 1 talk. */
#include "memory/memory.h"

#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>

static int me;
static MPI_Comm world;

static void check_mapped_since(int64_t before, int64_t bytes) {
    CHECK_EQUAL(mapped_bytes() - before, expects_mapping() ? bytes : 0);
}

/* Both ways, so that each rank takes each end of the claim word in both roles. */
static void bounce(char *buffer, int bytes, int seed, MPI_Comm comm, int other, bool goes_first) {
    for (int turn = 0; turn < 2; turn++) {
        buffer[bytes] = 7;
        if (turn != goes_first) {
            fill(buffer, (size_t)bytes, seed + turn);
            MPI_Send(buffer, bytes, MPI_BYTE, other, 0, comm);
        } else {
            MPI_Recv(buffer, bytes, MPI_BYTE, other, 0, comm, MPI_STATUS_IGNORE);
            CHECK(holds(buffer, (size_t)bytes, seed + turn));
        }
        CHECK_EQUAL(buffer[bytes], 7);
    }
}

static void large_messages_are_copied_once(void) {
    static const int sizes[] = {64 * KIB, 64 * KIB + 1, 333333, MIB, 3 * MIB + 4097};
    char *buffer = allocate(4 * (size_t)MIB);
    for (int i = 0; i < 5; i++) {
        int64_t before = mapped_bytes();
        bounce(buffer + i * (1 + 2 * me), sizes[i], i, world, !me, me == 0);
        check_mapped_since(before, sizes[i]);
    }
    MPI_Free_mem(buffer);
}

/* The heap also grows past what the peer has mapped. */
static void blocks_are_freed_and_reused(void) {
    struct random random = {1}, own = {2 + (uint64_t)me};
    char *ballast = NULL;
    for (int i = 0; i < 40; i++) {
        int bytes = 64 * KIB + random_below(&random, 300 * KIB);
        ballast = i == 20 ? allocate(300 * (size_t)MIB) : ballast;
        char *gap = allocate((size_t)random_below(&own, 12 * MIB)), *buffer = allocate((size_t)bytes + 1);
        int64_t before = mapped_bytes();
        bounce(i == 21 ? ballast + 299 * (size_t)MIB : buffer, bytes, i, world, !me, me == 0);
        check_mapped_since(before, bytes);
        MPI_Free_mem(gap);
        MPI_Free_mem(buffer);
    }
    MPI_Free_mem(ballast);
}

enum shape { CONTIGUOUS, SHORT_RUNS, LONG_RUNS, BACKWARDS, ABSOLUTE, MANY_RUNS, SHAPE_COUNT };
enum { TYPED_BYTES = 384 * KIB, TYPED_ROOM = 3 * TYPED_BYTES };

struct typed {
    void *base;
    int count;
    MPI_Datatype type;
};

static struct typed typed_over(char *memory, enum shape shape) {
    struct typed typed = {memory, 1, MPI_DATATYPE_NULL};
    MPI_Datatype run;
    MPI_Type_contiguous(768, MPI_BYTE, &run);
    int runs = TYPED_BYTES / 768, places[TYPED_BYTES / 768];
    for (int i = 0; i < runs; i++)
        places[i] = 2 * i + i % 3 / 2;
    if (shape == CONTIGUOUS) {
        MPI_Type_contiguous(runs, run, &typed.type);
    } else if (shape == SHORT_RUNS) {
        MPI_Type_vector(TYPED_BYTES / 8, 8, 16, MPI_BYTE, &typed.type);
    } else if (shape == LONG_RUNS) {
        MPI_Type_vector(runs, 1, 2, run, &typed.type);
    } else if (shape == BACKWARDS) {
        MPI_Type_create_resized(run, 0, -1000, &typed.type);
        typed = (struct typed){memory + TYPED_ROOM - 768, runs, typed.type};
    } else if (shape == ABSOLUTE) {
        MPI_Aint halves[] = {(MPI_Aint)(memory + TYPED_BYTES), (MPI_Aint)(memory + 5)};
        MPI_Type_create_hindexed_block(2, runs / 2, halves, run, &typed.type);
        typed.base = MPI_BOTTOM;
    } else {
        MPI_Type_create_indexed_block(runs, 1, places, run, &typed.type);
    }
    MPI_Type_commit(&typed.type);
    MPI_Type_free(&run);
    return typed;
}

static void unpack_pattern(struct typed typed, int seed) {
    static char packed[TYPED_BYTES];
    fill(packed, TYPED_BYTES, seed);
    MPI_Unpack(packed, TYPED_BYTES, &(int){0}, typed.base, typed.count, typed.type, world);
}

static void move_typed(char *memory, enum shape shape, int seed) {
    static char expected[TYPED_ROOM];
    struct typed typed = typed_over(memory, shape), model = typed_over(expected, shape);
    memset(memory, 1, TYPED_ROOM);
    if (me == 0) {
        unpack_pattern(typed, seed);
        MPI_Send(typed.base, typed.count, typed.type, 1, 0, world);
    } else {
        memset(expected, 1, TYPED_ROOM);
        unpack_pattern(model, seed);
        MPI_Recv(typed.base, typed.count, typed.type, 0, 0, world, MPI_STATUS_IGNORE);
        CHECK(!memcmp(memory, expected, TYPED_ROOM));
    }
    MPI_Type_free(&typed.type);
    MPI_Type_free(&model.type);
}

static void every_pair_of_buffers_agrees(void) {
    char *memory[] = {malloc(TYPED_ROOM), allocate(TYPED_ROOM)};
    for (int pair = 0; pair < 4 * SHAPE_COUNT * SHAPE_COUNT; pair++) {
        int sides[] = {pair % (2 * SHAPE_COUNT), pair / (2 * SHAPE_COUNT)};
        bool is_offered[2];
        for (int i = 0; i < 2; i++)
            is_offered[i] = sides[i] % 2 && sides[i] / 2 != SHORT_RUNS && sides[i] / 2 != MANY_RUNS;
        int64_t before = mapped_bytes();
        move_typed(memory[sides[me] % 2], (enum shape)(sides[me] / 2), pair);
        /* Between contiguous buffers, a private one is read by CMA unless its sender is seen to wait. */
        if (me == 1 && (is_offered[0] || !is_offered[1]))
            check_mapped_since(before, is_offered[0] ? TYPED_BYTES : 0);
        else if (me == 1 && (sides[0] / 2 != CONTIGUOUS || sides[1] / 2 != CONTIGUOUS))
            CHECK_EQUAL(mapped_bytes() - before >= TYPED_BYTES / 2,
                        expects_mapping()); /* some came with the RTS */
    }
    free(memory[0]);
    MPI_Free_mem(memory[1]);
}

/* A word that both ranks see without calling MPI. */
static _Atomic int *open_flag(MPI_Win *win) {
    _Atomic int *flag;
    MPI_Win_allocate_shared(me ? 0 : sizeof *flag, 1, MPI_INFO_NULL, world, &flag, win);
    MPI_Win_shared_query(*win, 0, &(MPI_Aint){0}, &(int){0}, &flag);
    return flag;
}

static void await_flag(_Atomic int *flag, int value) {
    while (*flag != value)
        sched_yield();
}

static void the_sender_may_be_outside_mpi(void) {
    MPI_Win win;
    _Atomic int *flag = open_flag(&win);
    char *memory = allocate(TYPED_ROOM);
    for (int turn = 1; expects_mapping() && turn <= 2; turn++) {
        struct typed typed = typed_over(memory, turn == 1 ? CONTIGUOUS : LONG_RUNS);
        int64_t before = mapped_bytes();
        if (me == 0) {
            MPI_Request request;
            unpack_pattern(typed, turn);
            MPI_Isend(typed.base, typed.count, typed.type, 1, 0, world, &request);
            await_flag(flag, turn);
            MPI_Wait(&request, MPI_STATUS_IGNORE);
        } else {
            MPI_Recv(memory, TYPED_BYTES, MPI_BYTE, 0, 0, world, MPI_STATUS_IGNORE);
            *flag = turn;
            CHECK(holds(memory, TYPED_BYTES, turn));
            check_mapped_since(before, TYPED_BYTES);
        }
        MPI_Type_free(&typed.type);
    }
    MPI_Free_mem(memory);
    MPI_Win_free(&win);
}

static void short_sends_wait_for_no_receive(void) {
    enum { BYTES = 20 * KIB };
    MPI_Win win;
    _Atomic int *flag = open_flag(&win);
    char *out = allocate(BYTES), *in = allocate(BYTES + 1);
    for (int i = 1; i <= 20; i++) {
        fill(out, BYTES, i + me);
        if (me == 1 && i % 2)
            await_flag(flag, i);
        MPI_Send(out, BYTES, MPI_BYTE, !me, 0, world);
        memset(out, 0, BYTES);
        if (me == 0)
            *flag = i;
        MPI_Recv(in, BYTES, MPI_BYTE, !me, 0, world, MPI_STATUS_IGNORE);
        CHECK(holds(in, BYTES, i + !me));
    }
    MPI_Free_mem(out);
    MPI_Free_mem(in);
    MPI_Win_free(&win);
}

/* Which of them find their receive waiting is a race, so only the ends are filled, to keep it close. */
static void short_sends_race_their_receives(void) {
    struct random random = {3};
    int *buffer = allocate(64 * (size_t)KIB);
    for (int i = 0; i < 4000; i++) {
        int count = 4 * KIB + random_below(&random, 12 * KIB);
        if (i % 2 == me) {
            buffer[0] = buffer[count / 2] = buffer[count - 1] = i;
            MPI_Send(buffer, count, MPI_INT, !me, 0, world);
            buffer[0] = buffer[count / 2] = buffer[count - 1] = -1;
        } else {
            MPI_Recv(buffer, count, MPI_INT, MPI_ANY_SOURCE, 0, world, MPI_STATUS_IGNORE);
            CHECK(buffer[0] == i && buffer[count / 2] == i && buffer[count - 1] == i);
        }
    }
    MPI_Free_mem(buffer);
}

static void a_truncated_message_stays_in_its_buffer(void) {
    char *buffer = allocate(MIB);
    fill(buffer, MIB, me);
    if (me == 0) {
        MPI_Send(buffer, MIB, MPI_BYTE, 1, 0, world);
    } else {
        CHECK_CLASS(MPI_Recv(buffer, 100001, MPI_BYTE, 0, 0, world, MPI_STATUS_IGNORE), MPI_ERR_TRUNCATE);
        CHECK(holds(buffer, 100001, 0));
        for (size_t i = 100001; i < MIB; i++)
            CHECK(buffer[i] == pattern_at(i, 1));
    }
    bounce(buffer, 200000, 5, world, !me, me == 0);
    MPI_Free_mem(buffer);
}

/* MPI_Cancel gives the buffer back at once, while the receiver may be copying from it. */
static void a_cancelled_send_arrives_whole_or_not_at_all(void) {
    enum { BYTES = 256 * KIB };
    char *buffer = allocate(BYTES);
    for (int i = 0; i < 60; i++) {
        MPI_Request request;
        MPI_Status status;
        int is_cancelled;
        fill(buffer, BYTES, i + me);
        if (me == 1)
            MPI_Irecv(buffer, BYTES, MPI_BYTE, 0, 1, world, &request);
        MPI_Barrier(world);
        if (me == 0) {
            MPI_Isend(buffer, BYTES, MPI_BYTE, 1, 1, world, &request);
            MPI_Cancel(&request);
            MPI_Wait(&request, &status);
            memset(buffer, 0, BYTES);
            MPI_Test_cancelled(&status, &is_cancelled);
        }
        MPI_Bcast(&is_cancelled, 1, MPI_INT, 0, world);
        if (me == 1 && is_cancelled)
            MPI_Cancel(&request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(me == 0 || holds(buffer, BYTES, i + is_cancelled));
    }
    MPI_Free_mem(buffer);
}

static void windows_memory_is_mappable(void) {
    for (int i = 0; i < 6; i++) {
        char *buffer;
        MPI_Win win;
        int bytes = 100000 * (1 + i);
        (i % 2 ? MPI_Win_allocate : MPI_Win_allocate_shared)(bytes + 1, 1, MPI_INFO_NULL, world, &buffer,
                                                             &win);
        int64_t before = mapped_bytes();
        bounce(buffer, bytes, i, world, !me, me == 0);
        CHECK(!expects_mapping() || mapped_bytes() - before == bytes);
        MPI_Win_free(&win);
    }
}

static void *bounce_in_thread(void *comm) {
    for (int i = 0; i < 20; i++) {
        char *buffer = allocate(100001);
        bounce(buffer, 100000, i, *(MPI_Comm *)comm, !me, me == 0);
        MPI_Free_mem(buffer);
    }
    return NULL;
}

static void threads_share_the_mappings(void) {
    MPI_Comm comms[3];
    pthread_t threads[3];
    int64_t before = mapped_bytes();
    for (int i = 0; i < 3; i++)
        MPI_Comm_dup(world, &comms[i]);
    for (int i = 0; i < 3; i++)
        pthread_create(&threads[i], NULL, bounce_in_thread, &comms[i]);
    for (int i = 0; i < 3; i++)
        pthread_join(threads[i], NULL);
    for (int i = 0; i < 3; i++)
        MPI_Comm_free(&comms[i]);
    check_mapped_since(before, INT64_C(3) * 20 * 100000);
}

static void talk_to_other_job(MPI_Comm other, bool is_parent) {
    char *buffer = allocate(MIB + 1);
    int64_t before = mapped_bytes();
    bounce(buffer, MIB, 9, other, 0, is_parent);
    check_mapped_since(before, MIB);
    MPI_Free_mem(buffer);
    MPI_Comm_disconnect(&other);
}

static char *program;

/* The second job takes the peer numbers of the first, and not its mappings. */
static void connected_jobs_map_each_other(void) {
    for (int i = 0; me == 0 && i < 2; i++) {
        MPI_Comm child;
        MPI_Comm_spawn(program, MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &child,
                       MPI_ERRCODES_IGNORE);
        talk_to_other_job(child, true);
    }
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(threads_share_the_mappings),
                                             CASE(large_messages_are_copied_once),
                                             CASE(blocks_are_freed_and_reused),
                                             CASE(every_pair_of_buffers_agrees),
                                             CASE(the_sender_may_be_outside_mpi),
                                             CASE(short_sends_wait_for_no_receive),
                                             CASE(short_sends_race_their_receives),
                                             CASE(a_truncated_message_stays_in_its_buffer),
                                             CASE(a_cancelled_send_arrives_whole_or_not_at_all),
                                             CASE(windows_memory_is_mappable),
                                             CASE(connected_jobs_map_each_other)};
    MPI_Comm parent;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &(int){0});
    world = MPI_COMM_WORLD;
    me = world_rank();
    program = argv[0];
    MPI_Comm_set_errhandler(world, MPI_ERRORS_RETURN);
    if (getenv("CLOSE_HEAP"))
        close_the_heaps_descriptor();
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL)
        talk_to_other_job(parent, false);
    else
        RUN_CASES(cases, argc, argv);
    return MPI_Finalize();
}
