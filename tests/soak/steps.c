#include "soak.h"

enum { MOST_MESSAGES = 48, LARGEST_MESSAGE = 1 << 20, LARGEST_BLOCK_WORDS = 1 << 15, SLOT_BYTES = 1 << 16 };
enum { MOST_RANKS = 64 };

#define WORD MPI_UINT64_T

enum reception { POSTED_EARLY, POSTED_LATE, FROM_ANY_SOURCE, PROBED, SCATTERED, RECEPTIONS };

struct message {
    int source, target, tag, bytes;
    bool is_synchronous;
    enum reception reception;
    uint64_t key;
    char *sent, *received;
};

/* Takes the bytes in two runs, the second of which comes first in memory. */
static MPI_Datatype swapped_halves(int bytes) {
    MPI_Datatype type;
    MPI_Type_indexed(2, (int[]){bytes / 2, bytes - bytes / 2}, (int[]){bytes - bytes / 2, 0}, MPI_BYTE,
                     &type);
    MPI_Type_commit(&type);
    return type;
}

static void start_receive(struct message *message, MPI_Comm comm, MPI_Request *request) {
    int source = message->reception == FROM_ANY_SOURCE ? MPI_ANY_SOURCE : message->source;
    message->received = buffer_new((size_t)message->bytes);
    if (message->reception == PROBED) {
        MPI_Message matched;
        MPI_Mprobe(source, message->tag, comm, &matched, MPI_STATUS_IGNORE);
        MPI_Imrecv(message->received, message->bytes, MPI_BYTE, &matched, request);
    } else if (message->reception == SCATTERED) {
        MPI_Datatype type = swapped_halves(message->bytes);
        MPI_Irecv(message->received, 1, type, source, message->tag, comm, request);
        MPI_Type_free(&type);
    } else {
        MPI_Irecv(message->received, message->bytes, MPI_BYTE, source, message->tag, comm, request);
    }
}

static void start_send(struct message *message, MPI_Comm comm, MPI_Request *request) {
    message->sent = buffer_new((size_t)message->bytes);
    data_fill(message->sent, (size_t)message->bytes, message->key);
    (message->is_synchronous ? MPI_Issend : MPI_Isend)(message->sent, message->bytes, MPI_BYTE,
                                                       message->target, message->tag, comm, request);
}

static void check_message(struct worker *worker, const struct message *message) {
    size_t bytes = (size_t)message->bytes, first = message->reception == SCATTERED ? bytes / 2 : 0;
    if (message->sent)
        buffer_free(message->sent, bytes);
    if (!message->received)
        return;
    char *in_order = buffer_new(bytes);
    memcpy(in_order, message->received + bytes - first, first);
    memcpy(in_order + first, message->received, bytes - first);
    data_check(worker, in_order, bytes, message->key);
    buffer_free(in_order, bytes);
    buffer_free(message->received, bytes);
}

static void complete(int count, MPI_Request *requests, int manner) {
    MPI_Status statuses[2 * MOST_MESSAGES];
    int is_done = false, index = 0;
    while (manner == 0 && !is_done)
        MPI_Testall(count, requests, &is_done, statuses);
    while (manner == 1 && index != MPI_UNDEFINED)
        MPI_Waitany(count, requests, &index, MPI_STATUS_IGNORE);
    MPI_Waitall(count, requests, statuses);
}

/* Small blocking calls take the fast path, which requests do not. */
static void pass_round(struct worker *worker, struct team team, int tag, struct random *random) {
    for (int laps = random_below(random, 8); laps > 0 && team.size > 1; laps--) {
        char sent[64], received[64];
        int bytes = random_below(random, sizeof sent), previous = (team.rank + team.size - 1) % team.size;
        uint64_t key = random_next(random);
        data_fill(sent, (size_t)bytes, key_for(key, team.rank, 0));
        for (int turn = 0; turn < 2; turn++)
            if (turn == team.rank % 2)
                MPI_Send(sent, bytes, MPI_BYTE, (team.rank + 1) % team.size, tag, team.comm);
            else
                MPI_Recv(received, bytes, MPI_BYTE, previous, tag, team.comm, MPI_STATUS_IGNORE);
        data_check(worker, received, (size_t)bytes, key_for(key, previous, 0));
    }
}

/* On MPI_COMM_WORLD the threads meet, with tags of their own. No tag comes again soon, since a receive from
 * any source might take a later step's message. */
void step_messages(struct worker *worker, struct random *random) {
    struct team team = random_below(random, 3) ? worker->team : team_of(MPI_COMM_WORLD);
    struct message messages[MOST_MESSAGES];
    MPI_Request requests[2 * MOST_MESSAGES];
    int count = 1 + random_below(random, MOST_MESSAGES), started = 0;
    int first_tag = (worker->number << 24) + (int)(worker->step_count % (1 << 16)) * (MOST_MESSAGES + 1);
    for (int i = 0; i < count; i++) {
        struct message *message = &messages[i];
        *message = (struct message){.tag = first_tag + i, .key = random_next(random)};
        message->source = random_below(random, team.size);
        message->target = random_below(random, team.size);
        message->bytes = random_size(random, LARGEST_MESSAGE);
        message->is_synchronous = random_below(random, 8) == 0;
        message->reception = (enum reception)random_below(random, RECEPTIONS);
        if (message->target == team.rank && message->reception == POSTED_EARLY)
            start_receive(message, team.comm, &requests[started++]);
        if (message->source == team.rank)
            start_send(message, team.comm, &requests[started++]);
    }
    for (int i = count - 1; i >= 0; i--)
        if (messages[i].target == team.rank && messages[i].reception != POSTED_EARLY)
            start_receive(&messages[i], team.comm, &requests[started++]);
    complete(started, requests, random_below(random, 8));
    for (int i = 0; i < count; i++)
        check_message(worker, &messages[i]);
    pass_round(worker, team, first_tag + MOST_MESSAGES, random);
}

/* Each rank has a block for each rank, key_for(key, from, to), and room for one from each. */
struct round {
    struct worker *worker;
    struct team team;
    int words, root;
    bool is_blocking;
    uint64_t key;
    uint64_t *sent, *received;
    MPI_Request request;
};

#define RUN(round, blocking, nonblocking, ...)                                                \
    ((round)->is_blocking ? blocking(__VA_ARGS__, (round)->team.comm)                         \
                          : (nonblocking(__VA_ARGS__, (round)->team.comm, &(round)->request), \
                             MPI_Wait(&(round)->request, MPI_STATUS_IGNORE)))

static void check_block(const struct round *round, int place, int words, int from, int to) {
    data_check(round->worker, round->received + (size_t)place * (size_t)round->words, 8 * (size_t)words,
               key_for(round->key, from, to));
}

static void check_sum(const struct round *round, int ranks, int part) {
    data_check_sum(round->worker, round->received, round->words, round->key, ranks, part);
}

static void broadcast(struct round *round) {
    bool is_root = round->team.rank == round->root;
    RUN(round, MPI_Bcast, MPI_Ibcast, is_root ? round->sent : round->received, round->words, WORD,
        round->root);
    if (!is_root)
        check_block(round, 0, round->words, round->root, 0);
}

static void allreduce(struct round *round) {
    RUN(round, MPI_Allreduce, MPI_Iallreduce, round->sent, round->received, round->words, WORD, MPI_SUM);
    check_sum(round, round->team.size, 0);
}

static void reduce(struct round *round) {
    RUN(round, MPI_Reduce, MPI_Ireduce, round->sent, round->received, round->words, WORD, MPI_SUM,
        round->root);
    if (round->team.rank == round->root)
        check_sum(round, round->team.size, 0);
}

static void reduce_scatter(struct round *round) {
    RUN(round, MPI_Reduce_scatter_block, MPI_Ireduce_scatter_block, round->sent, round->received,
        round->words, WORD, MPI_SUM);
    check_sum(round, round->team.size, round->team.rank);
}

static void scan(struct round *round) {
    RUN(round, MPI_Scan, MPI_Iscan, round->sent, round->received, round->words, WORD, MPI_SUM);
    check_sum(round, round->team.rank + 1, 0);
}

static void gather(struct round *round) {
    RUN(round, MPI_Gather, MPI_Igather, round->sent, round->words, WORD, round->received, round->words, WORD,
        round->root);
    for (int from = 0; from < round->team.size && round->team.rank == round->root; from++)
        check_block(round, from, round->words, from, 0);
}

static void scatter(struct round *round) {
    RUN(round, MPI_Scatter, MPI_Iscatter, round->sent, round->words, WORD, round->received, round->words,
        WORD, round->root);
    check_block(round, 0, round->words, round->root, round->team.rank);
}

static void allgather(struct round *round) {
    RUN(round, MPI_Allgather, MPI_Iallgather, round->sent, round->words, WORD, round->received, round->words,
        WORD);
    for (int from = 0; from < round->team.size; from++)
        check_block(round, from, round->words, from, 0);
}

static void alltoall(struct round *round) {
    RUN(round, MPI_Alltoall, MPI_Ialltoall, round->sent, round->words, WORD, round->received, round->words,
        WORD);
    for (int from = 0; from < round->team.size; from++)
        check_block(round, from, round->words, from, round->team.rank);
}

static void alltoallv(struct round *round) {
    int sent[MOST_RANKS], taken[MOST_RANKS], places[MOST_RANKS], rank = round->team.rank;
    CHECK(round->team.size <= MOST_RANKS);
    for (int other = 0; other < round->team.size; other++) {
        sent[other] = (int)(key_for(round->key, rank, other) % (uint64_t)(round->words + 1));
        taken[other] = (int)(key_for(round->key, other, rank) % (uint64_t)(round->words + 1));
        places[other] = other * round->words;
    }
    RUN(round, MPI_Alltoallv, MPI_Ialltoallv, round->sent, sent, places, WORD, round->received, taken, places,
        WORD);
    for (int from = 0; from < round->team.size; from++)
        check_block(round, from, taken[from], from, rank);
}

void step_collective(struct worker *worker, struct random *random) {
    static void (*const kinds[])(struct round *) = {
        broadcast, allreduce, reduce, reduce_scatter, scan, gather, scatter, allgather, alltoall, alltoallv};
    for (int left = 1 + random_below(random, 6); left > 0; left--) {
        struct round round = {.worker = worker, .team = worker->team, .key = random_next(random)};
        round.words = random_size(random, 8 * LARGEST_BLOCK_WORDS) / 8;
        round.root = random_below(random, round.team.size);
        round.is_blocking = random_below(random, 4) > 0;
        size_t block = 8 * (size_t)round.words, bytes = block * (size_t)round.team.size;
        round.sent = buffer_new(bytes);
        round.received = buffer_new(bytes);
        for (int to = 0; to < round.team.size; to++)
            data_fill((char *)round.sent + (size_t)to * block, block,
                      key_for(round.key, round.team.rank, to));
        kinds[random_below(random, sizeof kinds / sizeof *kinds)](&round);
        buffer_free(round.sent, bytes);
        buffer_free(round.received, bytes);
    }
}

static void open_window(struct worker *worker, bool owns_memory) {
    worker->owns_window_memory = owns_memory;
    if (owns_memory) {
        worker->window_memory = buffer_new(SLOT_BYTES);
        MPI_Win_create(worker->window_memory, SLOT_BYTES, 1, MPI_INFO_NULL, worker->team.comm,
                       &worker->window);
    } else {
        MPI_Win_allocate(SLOT_BYTES, 1, MPI_INFO_NULL, worker->team.comm, &worker->window_memory,
                         &worker->window);
    }
}

static void close_window(struct worker *worker) {
    if (worker->window == MPI_WIN_NULL)
        return;
    MPI_Win_free(&worker->window);
    if (worker->owns_window_memory)
        buffer_free(worker->window_memory, SLOT_BYTES);
}

static MPI_Group group_of_one(MPI_Comm comm, int rank) {
    MPI_Group all, one;
    MPI_Comm_group(comm, &all);
    MPI_Group_incl(all, 1, &rank, &one);
    MPI_Group_free(&all);
    return one;
}

static void put_between_posts(struct worker *worker, const void *data, int bytes, int origin, int target) {
    MPI_Group origins = group_of_one(worker->team.comm, origin),
              targets = group_of_one(worker->team.comm, target);
    MPI_Win_post(origins, 0, worker->window);
    MPI_Win_start(targets, 0, worker->window);
    MPI_Put(data, bytes, MPI_BYTE, target, 0, bytes, MPI_BYTE, worker->window);
    MPI_Win_complete(worker->window);
    MPI_Win_wait(worker->window);
    MPI_Group_free(&origins);
    MPI_Group_free(&targets);
}

/* Each rank writes to the one at some distance, and then all read from one. */
static void put_and_get(struct worker *worker, struct random *random, char *data, int bytes) {
    struct team team = worker->team;
    uint64_t key = random_next(random);
    int distance = random_below(random, team.size), read = random_below(random, team.size);
    int target = (team.rank + distance) % team.size, origin = (team.rank + team.size - distance) % team.size;
    data_fill(data, (size_t)bytes, key_for(key, target, 0));
    if (random_below(random, 2)) {
        put_between_posts(worker, data, bytes, origin, target);
    } else {
        MPI_Win_fence(MPI_MODE_NOPRECEDE, worker->window);
        MPI_Put(data, bytes, MPI_BYTE, target, 0, bytes, MPI_BYTE, worker->window);
        MPI_Win_fence(MPI_MODE_NOSUCCEED, worker->window);
    }
    data_check(worker, worker->window_memory, (size_t)bytes, key_for(key, team.rank, 0));
    MPI_Barrier(team.comm);
    MPI_Win_lock(random_below(random, 2) ? MPI_LOCK_SHARED : MPI_LOCK_EXCLUSIVE, read, 0, worker->window);
    MPI_Get(data, bytes, MPI_BYTE, read, 0, bytes, MPI_BYTE, worker->window);
    MPI_Win_unlock(read, worker->window);
    data_check(worker, data, (size_t)bytes, key_for(key, read, 0));
}

/* All add to one rank's words, and draw tickets from the word after them. */
static void accumulate(struct worker *worker, struct random *random, char *data, int words) {
    struct team team = worker->team;
    uint64_t key = random_next(random), one = 1, ticket, drawn;
    int target = random_below(random, team.size);
    MPI_Win_lock_all(0, worker->window);
    memset(worker->window_memory, 0, 8 * ((size_t)words + 1));
    MPI_Win_sync(worker->window);
    MPI_Barrier(team.comm);
    data_fill(data, 8 * (size_t)words, key_for(key, team.rank, 0));
    MPI_Accumulate(data, words, WORD, target, 0, words, WORD, MPI_SUM, worker->window);
    MPI_Fetch_and_op(&one, &ticket, WORD, target, 8 * (MPI_Aint)words, MPI_SUM, worker->window);
    MPI_Win_flush(target, worker->window);
    CHECK(ticket < (uint64_t)team.size);
    MPI_Allreduce(&(uint64_t){one << ticket}, &drawn, 1, WORD, MPI_BOR, team.comm);
    CHECK_EQUAL(__builtin_popcountll(drawn), team.size);
    MPI_Win_sync(worker->window);
    if (team.rank == target)
        data_check_sum(worker, worker->window_memory, words, key, team.size, 0);
    MPI_Win_unlock_all(worker->window);
}

void step_one_sided(struct worker *worker, struct random *random) {
    if (worker->window == MPI_WIN_NULL)
        open_window(worker, random_below(random, 2));
    int bytes = random_size(random, SLOT_BYTES - 8);
    char *data = buffer_new((size_t)bytes);
    if (random_below(random, 2))
        put_and_get(worker, random, data, bytes);
    else
        accumulate(worker, random, data, bytes / 8);
    buffer_free(data, (size_t)bytes);
    MPI_Barrier(worker->team.comm);
}

void worker_go_home(struct worker *worker) {
    close_window(worker);
    if (worker->team.comm != worker->base.comm)
        MPI_Comm_free(&worker->team.comm);
    worker->team = worker->base;
}

/* The even and the odd ranks, joined again. */
static void merge_halves(struct team base, MPI_Comm *merged) {
    MPI_Comm half, bridge;
    int side = base.rank % 2, heard;
    MPI_Comm_split(base.comm, side, 0, &half);
    MPI_Intercomm_create(half, 0, base.comm, !side, 1 << 28, &bridge);
    MPI_Allreduce(&side, &heard, 1, MPI_INT, MPI_MAX, bridge);
    CHECK_EQUAL(heard, !side);
    MPI_Intercomm_merge(bridge, side, merged);
    MPI_Comm_free(&bridge);
    MPI_Comm_free(&half);
}

void step_new_communicator(struct worker *worker, struct random *random) {
    struct team base = worker->base;
    int kind = random_below(random, 5), order = (int)(key_for(random_next(random), base.rank, 0) % 1000);
    MPI_Comm made;
    MPI_Request request = MPI_REQUEST_NULL;
    if (kind == 0)
        MPI_Comm_idup(base.comm, &made, &request);
    else if (kind == 1)
        MPI_Comm_split(base.comm, order % 2, order, &made);
    else if (kind == 2)
        MPI_Comm_split_type(base.comm, MPI_COMM_TYPE_SHARED, order, MPI_INFO_NULL, &made);
    else if (kind == 3 && base.size > 1)
        merge_halves(base, &made);
    else
        MPI_Comm_dup(base.comm, &made);
    worker_go_home(worker);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    worker->team = team_of(made);
}
