/* For the checker: `faults CASE` makes that mistake, and `faults` alone runs the correct version of each.
 * test_check.py finds the lines that findings must name by the comments at their ends. */
#include "check.h"

#include <pthread.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE

static bool faulty;
static int rank, size;
static int numbers[4096], results[4096];

static void types(void) {
    if (rank == 0)
        MPI_Send(numbers, 3, MPI_INT, 1, 7, WORLD); /* types sent */
    if (rank == 1)
        MPI_Recv(results, 9, faulty ? MPI_FLOAT : MPI_INT, 0, 7, WORLD, IGNORE); /* types */
}

static MPI_Datatype struct_of(MPI_Datatype first, MPI_Datatype second) {
    MPI_Datatype type;
    MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, 8}, (MPI_Datatype[]){first, second}, &type);
    MPI_Type_commit(&type);
    return type;
}

/* Persistent, and with the type freed before it is used. */
static void struct_types(void) {
    MPI_Datatype type = faulty && rank == 1 ? struct_of(MPI_DOUBLE, MPI_INT) : struct_of(MPI_INT, MPI_DOUBLE);
    MPI_Request request;
    if (rank == 1)
        MPI_Recv_init(results, 9, type, MPI_ANY_SOURCE, 0, WORLD, &request); /* struct_types */
    else
        MPI_Send_init(numbers, 5, type, rank ? MPI_PROC_NULL : 1, 0, WORLD, &request);
    MPI_Type_free(&type);
    for (int i = 0; i < 3; i++) {
        numbers[0]++;
        MPI_Start(&request);
        MPI_Wait(&request, IGNORE);
    }
    MPI_Request_free(&request);
}

static void probed_types(void) {
    MPI_Message message;
    if (rank == 0)
        MPI_Send(numbers, 2, MPI_INT, 1, 0, WORLD);
    if (rank != 1)
        return;
    MPI_Mprobe(0, 0, WORLD, &message, IGNORE);
    MPI_Mrecv(results, 2, faulty ? MPI_DOUBLE : MPI_INT, &message, IGNORE); /* probed_types */
}

/* Has no faulty form: each message matches its own receive, whatever the order of the waits. */
static void types_that_only_look_wrong(void) {
    MPI_Datatype mixed = struct_of(MPI_INT, MPI_DOUBLE), column;
    MPI_Type_vector(4, 1, 2, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPI_Datatype sent[] = {MPI_INT, MPI_INT, MPI_2INT, MPI_INT, mixed, MPI_FLOAT, MPI_DOUBLE};
    MPI_Datatype taken[] = {mixed, column, MPI_INT, MPI_PACKED, MPI_BYTE, MPI_FLOAT, MPI_DOUBLE};
    MPI_Request requests[7];
    for (int i = 0; i < 7; i++)
        MPI_Irecv(&results[400 * i], 16, taken[i], (rank + size - 1) % size, 0, WORLD, &requests[i]);
    for (int i = 0; i < 7; i++)
        MPI_Send(numbers, 1, sent[i], (rank + 1) % size, 0, WORLD);
    for (int i = 6; i >= 0; i--)
        MPI_Wait(&requests[i], IGNORE);
    MPI_Type_free(&mixed);
    MPI_Type_free(&column);
}

/* Has no faulty form. The partition is ready before its receive exists, so it leaves inside a call of another
 * type. */
static void partition_inside_another_call(void) {
    MPI_Request request;
    float other = 0;
    for (int turn = 0; turn < 2 && rank < 2; turn++) {
        if (rank == 0) {
            MPI_Psend_init(numbers, 1, 2, MPI_INT, 1, 0, WORLD, MPI_INFO_NULL, &request);
            MPI_Start(&request);
            MPI_Pready(0, request);
            MPI_Sendrecv(NULL, 0, MPI_INT, 1, 1, NULL, 0, MPI_INT, MPI_PROC_NULL, 0, WORLD, IGNORE);
        } else {
            MPI_Recv(NULL, 0, MPI_INT, 0, 1, WORLD, IGNORE);
            MPI_Precv_init(results, 1, 2, MPI_INT, 0, 0, WORLD, MPI_INFO_NULL, &request);
            MPI_Start(&request);
            MPI_Wait(&request, IGNORE);
        }
        if (rank == turn)
            MPI_Recv(&other, 1, MPI_FLOAT, 1 - rank, 2, WORLD, IGNORE);
        else
            MPI_Send(&other, 1, MPI_FLOAT, 1 - rank, 2, WORLD);
        MPI_Wait(&request, IGNORE);
        MPI_Request_free(&request);
    }
}

static void kinds(void) {
    if (faulty && rank == 0)
        MPI_Barrier(WORLD); /* kinds */
    else
        MPI_Bcast(numbers, 1, MPI_INT, 0, WORLD);
}

static void skipped(void) {
    if (!faulty || rank == 0)
        MPI_Bcast(numbers, 1, MPI_INT, 0, WORLD); /* skipped */
}

static void order(void) {
    MPI_Request requests[2];
    for (int i = 0; i < 2; i++)
        if (i == (faulty && rank == 0))
            MPI_Ibarrier(WORLD, &requests[i]); /* order */
        else
            MPI_Ibcast(numbers, 1, MPI_INT, 0, WORLD, &requests[i]);
    for (int i = 0; i < 2; i++)
        MPI_Wait(&requests[i], IGNORE);
}

static void roots(void) {
    MPI_Bcast(numbers, 1, MPI_INT, faulty ? rank : 1, WORLD); /* roots */
}

/* Long after the checker has stopped waiting at every call. */
static void late_roots(void) {
    for (int i = 0; i < 1100 && size == 2; i++)
        MPI_Bcast(numbers, 1, MPI_INT, faulty && i == 1050 ? rank : 1, WORLD); /* late_roots */
}

static void operations(void) {
    MPI_Allreduce(numbers, results, 1, MPI_INT, faulty && rank ? MPI_MAX : MPI_SUM, WORLD); /* operations */
}

static void sizes(void) {
    MPI_Bcast(numbers, faulty && rank ? 3 : 2, MPI_INT, 0, WORLD); /* sizes */
}

static void own_sizes(void) {
    MPI_Gather(numbers, 2, MPI_INT, results, faulty ? 2 * size : 2, MPI_INT, 0, WORLD); /* own_sizes */
}

/* The same among calls that come so fast that they travel in batches. */
static void batched_operations(void) {
    for (int i = 0; i < 10000 && size == 2; i++) {
        MPI_Op op = i % 3 == 0 || (faulty && i == 9001 && rank) ? MPI_MAX : MPI_SUM;
        MPI_Allreduce(numbers, results, 1, MPI_INT, op, WORLD); /* batched_operations */
    }
}

static void late_kinds(void) {
    for (int i = 0; i < 30000 && size == 2; i++)
        if (faulty && i == 29000 && rank == 0)
            MPI_Barrier(WORLD); /* late_kinds */
        else
            MPI_Bcast(numbers, 1, MPI_INT, 0, WORLD);
}

/* Calls come so fast that they are sampled, and then the mistake is at a new place. */
static void late_types(void) {
    for (int i = 0; i < 100000; i++)
        MPI_Sendrecv(numbers, 1, MPI_INT, rank, 0, results, 1, MPI_INT, rank, 0, WORLD, IGNORE);
    MPI_Datatype type = faulty ? MPI_FLOAT : MPI_INT;
    MPI_Sendrecv(numbers, 1, MPI_INT, rank, 0, results, 1, type, rank, 0, WORLD, IGNORE); /* late_types */
}

/* The same at a place that is long known. */
static void rare_types(void) {
    for (int i = 0; i < 100000 && size == 1; i++) {
        MPI_Datatype type = faulty && i == 99000 ? MPI_FLOAT : MPI_INT;
        MPI_Sendrecv(numbers, 1, MPI_INT, 0, 0, results, 1, type, 0, 0, WORLD, IGNORE); /* rare_types */
    }
}

static void constructors(void) {
    MPI_Comm copy;
    if (faulty && rank == 0)
        MPI_Barrier(WORLD);
    MPI_Comm_dup(WORLD, &copy); /* constructors */
    MPI_Comm_free(&copy);
}

static const int rising[] = {1, 2, 3}, falling[] = {3, 2, 1}, apart[] = {0, 16, 32};

static void gatherv_sizes(void) {
    int count = faulty && rank == 1 ? 1 : rising[rank];
    MPI_Gatherv(numbers, count, MPI_INT, results, rising, apart, MPI_INT, 0, WORLD); /* gatherv_sizes */
}

static void scatterv_types(void) {
    MPI_Datatype type = faulty && rank == 0 ? MPI_FLOAT : MPI_INT;
    MPI_Request request;
    MPI_Iscatterv(numbers, rising, apart, MPI_INT, results, rank + 1, type, 1, WORLD,
                  &request); /* scatterv_types */
    MPI_Wait(&request, IGNORE);
}

static void allgatherv_sizes(void) {
    const int *counts = faulty && rank == 1 ? falling : rising;
    MPI_Allgatherv(numbers, rank + 1, MPI_INT, results, counts, apart, MPI_INT, WORLD); /* allgatherv_sizes */
}

static void reduce_scatter_sizes(void) {
    const int *counts = faulty && rank == 1 ? (int[]){2, 1} : rising;
    MPI_Reduce_scatter(numbers, results, counts, MPI_INT, MPI_SUM, WORLD); /* reduce_scatter_sizes */
}

static void alltoallv_sizes(void) {
    int counts[] = {rank + 1, rank + !(faulty && rank == 0), rank + 1};
    MPI_Alltoallv(numbers, rising, apart, MPI_INT, results, counts, apart, MPI_INT,
                  WORLD); /* alltoallv_sizes */
    int mutual[] = {rank, rank + 1, rank + 2};
    MPI_Alltoallv(MPI_IN_PLACE, NULL, NULL, MPI_DATATYPE_NULL, results, mutual, apart, MPI_INT, WORLD);
}

static void alltoallw_types(void) {
    MPI_Datatype sent[] = {MPI_INT, MPI_FLOAT, MPI_DOUBLE},
                 taken[] = {sent[rank], sent[faulty ? 1 : rank], sent[rank]};
    int ones[] = {1, 1, 1};
    MPI_Alltoallw(numbers, ones, apart, sent, results, ones, apart, taken, WORLD); /* alltoallw_types */
}

/* With two ranks, both neighbours are the same. */
static void neighbor_sizes(void) {
    MPI_Comm ring;
    MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &ring);
    const int *taken = faulty ? rising : (int[]){2, 1};
    MPI_Neighbor_alltoallv(numbers, rising, apart, MPI_INT, results, taken, apart, MPI_INT,
                           ring); /* neighbor_sizes */
    MPI_Comm_free(&ring);
}

/* Rank 0 on one side, and the others on the other. */
static MPI_Comm bridge(void) {
    MPI_Comm side, inter;
    MPI_Comm_split(WORLD, rank > 0, 0, &side);
    MPI_Intercomm_create(side, 0, WORLD, rank == 0, 0, &inter);
    MPI_Comm_free(&side);
    return inter;
}

static void inter_kinds(void) {
    MPI_Comm inter = bridge();
    if (faulty && rank == 0)
        MPI_Barrier(inter); /* inter_kinds */
    else
        MPI_Allreduce(numbers, results, 2, MPI_INT, MPI_SUM, inter);
    MPI_Reduce_scatter_block(numbers, results, rank ? 1 : size - 1, MPI_INT, MPI_SUM, inter);
    MPI_Comm_free(&inter);
}

static void inter_roots(void) {
    MPI_Comm inter = bridge();
    int root = rank == 0 ? faulty : rank == 1 ? MPI_ROOT : MPI_PROC_NULL;
    MPI_Bcast(numbers, rank == 2 ? 9 : 1, MPI_INT, root, inter); /* inter_roots */
    MPI_Comm_free(&inter);
}

static void inter_operations(void) {
    MPI_Comm inter = bridge();
    MPI_Op op = faulty && rank == 0 ? MPI_MAX : MPI_SUM;
    MPI_Reduce(numbers, results, 1, MPI_INT, op, rank ? 0 : MPI_ROOT, inter); /* inter_operations */
    MPI_Comm_free(&inter);
}

/* The two directions need not have the same size. */
static void inter_sizes(void) {
    MPI_Comm inter = bridge();
    int taken = rank ? 2 + faulty : 1;
    MPI_Allgather(numbers, rank ? 1 : 2, MPI_INT, results, taken, MPI_INT, inter); /* inter_sizes */
    MPI_Gatherv(numbers, rank, MPI_INT, results, rising, apart, MPI_INT, rank ? 0 : MPI_ROOT, inter);
    MPI_Comm_free(&inter);
}

/* Has no faulty form. */
static void arguments_that_do_not_count(void) {
    int counts[] = {1, 2, 3}, places[] = {0, 4, 8};
    MPI_Gather(rank ? numbers : MPI_IN_PLACE, rank ? 2 : 5, MPI_INT, results, 1, rank ? MPI_DOUBLE : MPI_2INT,
               0, WORLD);
    MPI_Scatter(numbers, 1 + rank, MPI_INT, rank ? results : MPI_IN_PLACE, rank ? 1 : 7, MPI_INT, 0, WORLD);
    MPI_Gatherv(numbers, 1 + rank, MPI_INT, results, counts, places, MPI_INT, 0, WORLD);
    MPI_Allgather(MPI_IN_PLACE, rank, MPI_FLOAT, results, 1, MPI_INT, WORLD);
    rank ? MPI_Bcast_c(numbers, 1, MPI_INT, 0, WORLD) : MPI_Bcast(numbers, 1, MPI_INT, 0, WORLD);
}

static void buffering(void) {
    if (rank < 2 && !faulty)
        MPI_Sendrecv(numbers, 1, MPI_INT, 1 - rank, 0, results, 1, MPI_INT, 1 - rank, 0, WORLD, IGNORE);
    if (rank < 2 && faulty) {
        MPI_Send(numbers, 1, MPI_INT, 1 - rank, 0, WORLD); /* buffering */
        MPI_Recv(results, 1, MPI_INT, 1 - rank, 0, WORLD, IGNORE);
    }
}

static void changed(void) {
    MPI_Request request;
    MPI_Isend(numbers, 4096, MPI_INT, rank, 0, WORLD, &request); /* changed */
    MPI_Recv(results, 4096, MPI_INT, rank, 0, WORLD, IGNORE);
    for (int is_done = faulty; !is_done;)
        MPI_Request_get_status(request, &is_done, IGNORE);
    numbers[2500]++;
    MPI_Wait(&request, IGNORE);
}

static void changed_in_large(void) {
    static char large[1 << 20], copy[sizeof large];
    MPI_Request request;
    MPI_Isend(large, sizeof large, MPI_CHAR, rank, 0, WORLD, &request); /* changed_in_large */
    MPI_Recv(copy, sizeof copy, MPI_CHAR, rank, 0, WORLD, IGNORE);
    large[500000] = (char)(large[500000] + faulty);
    MPI_Wait(&request, IGNORE);
}

static void changed_in_collective(void) {
    MPI_Request request;
    MPI_Iallreduce(numbers, results, 2, MPI_INT, MPI_SUM, WORLD, &request); /* changed_in_collective */
    numbers[faulty ? 1 : 2]++;
    MPI_Wait(&request, IGNORE);
}

static const int ones[] = {1, 1, 1}, spaced[] = {0, 4, 8};

/* The correct versions write between the blocks. */
static void changed_in_blocks(void) {
    MPI_Request request;
    MPI_Ialltoallv(numbers, ones, spaced, MPI_INT, results, ones, spaced, MPI_INT, WORLD,
                   &request); /* changed_in_blocks */
    numbers[faulty ? 4 : 5]++;
    MPI_Wait(&request, IGNORE);
}

static void changed_for_neighbors(void) {
    MPI_Comm line;
    MPI_Request request;
    MPI_Cart_create(WORLD, 1, &size, (int[]){0}, 0, &line);
    MPI_Ineighbor_alltoall(numbers, 1, MPI_INT, results, 1, MPI_INT, line,
                           &request); /* changed_for_neighbors */
    numbers[faulty] += rank == 0;     /* the first block goes to MPI_PROC_NULL */
    MPI_Wait(&request, IGNORE);
    MPI_Comm_free(&line);
}

static void changed_counts(void) {
    int counts[] = {1, 1, 1, 1};
    MPI_Request request;
    MPI_Iallgatherv(numbers, 1, MPI_INT, results, counts, spaced, MPI_INT, WORLD,
                    &request); /* changed_counts */
    counts[faulty ? 1 : size]++;
    MPI_Wait(&request, IGNORE);
}

/* Columns that interleave do not overlap. */
static void overlapping(void) {
    MPI_Request requests[2];
    MPI_Datatype column;
    MPI_Type_vector(4, 2, 4, MPI_INT, &column);
    MPI_Type_commit(&column);
    MPI_Irecv(results, 1, column, rank, 0, WORLD, &requests[0]);                    /* overlapping first */
    MPI_Irecv(results + (faulty ? 1 : 2), 1, column, rank, 0, WORLD, &requests[1]); /* overlapping */
    for (int i = 0; i < 2; i++)
        MPI_Send(numbers, 8, MPI_INT, rank, 0, WORLD);
    MPI_Status statuses[2];
    MPI_Waitall(2, requests, statuses);
    MPI_Type_free(&column);
}

static void unreceived(void) {
    static char space[1000];
    MPI_Comm_attach_buffer(WORLD, space, sizeof space);
    if (rank == 0)
        MPI_Bsend(numbers, 2, MPI_INT, 1, 4, WORLD); /* unreceived */
    MPI_Barrier(WORLD);
    if (rank == 1 && !faulty)
        MPI_Recv(results, 2, MPI_INT, 0, 4, WORLD, IGNORE);
}

static void leaks(void) {
    MPI_Comm comms[2];
    MPI_Request request;
    for (int i = 0; i < 2; i++)
        MPI_Comm_dup(WORLD, &comms[i]);                                /* leaks */
    MPI_Isend(numbers, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request); /* leaks request */
    if (faulty)
        return;
    MPI_Request_free(&request);
    for (int i = 0; i < 2; i++)
        MPI_Comm_free(&comms[i]);
}

/* More sessions than keep their leftovers. */
static void leaks_in_sessions(void) {
    for (int i = 0; i < 20; i++) {
        MPI_Session session;
        MPI_Group group;
        MPI_Comm comm;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        MPI_Group_from_session_pset(session, "mpi://SELF", &group);
        MPI_Comm_create_from_group(group, "", MPI_INFO_NULL, MPI_ERRORS_RETURN,
                                   &comm); /* leaks_in_sessions */
        MPI_Group_free(&group);
        if (!faulty)
            MPI_Comm_free(&comm);
        MPI_Session_finalize(&session);
    }
}

static void *ask(void *answer) {
    MPI_Is_thread_main(answer);
    if (faulty)
        MPI_Comm_size(WORLD, answer); /* other_thread */
    return NULL;
}

static void other_thread(void) {
    pthread_t thread;
    int answer;
    pthread_create(&thread, NULL, ask, &answer);
    pthread_join(thread, NULL);
}

static void *intrude(void *answer) {
    MPI_Comm_size(WORLD, answer); /* two_threads */
    return NULL;
}

static void run_intruder(void) {
    pthread_t thread;
    int answer;
    pthread_create(&thread, NULL, intrude, &answer);
    pthread_join(thread, NULL);
}

static int delete_with_intruder(MPI_Comm comm, int key, void *value, void *state) {
    (void)comm, (void)key, (void)value, (void)state;
    if (faulty)
        run_intruder();
    return MPI_SUCCESS;
}

/* A callback holds the main thread inside MPI. */
static void two_threads(void) {
    int key;
    run_intruder();
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, delete_with_intruder, &key, NULL);
    MPI_Comm_set_attr(WORLD, key, NULL);
    MPI_Comm_delete_attr(WORLD, key);
    MPI_Comm_free_keyval(&key);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(types),
        CASE(struct_types),
        CASE(probed_types),
        CASE(types_that_only_look_wrong),
        CASE(partition_inside_another_call),
        CASE(kinds),
        CASE(skipped),
        CASE(order),
        CASE(roots),
        CASE(late_roots),
        CASE(operations),
        CASE(batched_operations),
        CASE(late_kinds),
        CASE(late_types),
        CASE(rare_types),
        CASE(constructors),
        CASE(gatherv_sizes),
        CASE(scatterv_types),
        CASE(allgatherv_sizes),
        CASE(reduce_scatter_sizes),
        CASE(alltoallv_sizes),
        CASE(alltoallw_types),
        CASE(neighbor_sizes),
        CASE(inter_kinds),
        CASE(inter_roots),
        CASE(inter_operations),
        CASE(inter_sizes),
        CASE(sizes),
        CASE(own_sizes),
        CASE(arguments_that_do_not_count),
        CASE(buffering),
        CASE(changed),
        CASE(changed_in_large),
        CASE(changed_in_collective),
        CASE(changed_in_blocks),
        CASE(changed_for_neighbors),
        CASE(changed_counts),
        CASE(overlapping),
        CASE(unreceived),
        CASE(leaks),
        CASE(other_thread),
        CASE(two_threads),
        CASE(leaks_in_sessions), /* last, since a session ends the checks of threads */
    };
    faulty = argc > 1 && !getenv("CORRECT");
    bool is_serialized = argc == 1 || strcmp(argv[1], "two_threads") == 0;
    int provided;
    MPI_Init_thread(&argc, &argv, is_serialized ? MPI_THREAD_SERIALIZED : MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    RUN_CASES(cases, argc, argv);
    MPI_Finalize();
    puts("finished");
    return 0;
}
