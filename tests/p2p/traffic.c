/* All ranks draw the same list of messages for a round. Each receiver then draws its own order of receives,
 * and works out from MPI's ordering rules which message each must get. */
#include "traffic.h"

#include "check.h"

enum {
    MESSAGES_A_ROUND = 96,
    LARGEST_BYTES = (1 << 20) + 8,
    POOL_BYTES = LARGEST_BYTES + 4096,
    SHARED_TAGS = 2, /* that every sender uses; each also has one of its own, which ANY_SOURCE can ask for */
    WILD_TAIL = 3,   /* receives with both wildcards, at most; they come last, or they would starve others */
    UNWRITTEN = 0xee,
};

enum round_kind {
    ROUND_FREE,     /* sends and receives race */
    ROUND_PREPARED, /* every receive is posted before any send */
    ROUND_CHAIN,    /* one blocking message at a time, so that nothing else can wake a sleeper */
    ROUND_KIND_COUNT
};

struct message {
    int source, destination, tag, bytes;
    const unsigned char *content;
    bool is_taken;
};

struct transfer {
    struct message *message; /* NULL for a receive of the wild tail, until it is done */
    bool is_send, is_persistent;
    int source, tag; /* that a receive asks for */
    int room, stride;
    unsigned char *buffer;
    MPI_Status status;
};

struct traffic {
    MPI_Comm comm;
    MPI_Datatype spread; /* every other byte */
    int rank, size;
    struct random shared, own;
    unsigned char *pool;
    enum round_kind kind;
    struct message messages[MESSAGES_A_ROUND];
    struct transfer transfers[2 * MESSAGES_A_ROUND];
    MPI_Request requests[2 * MESSAGES_A_ROUND];
    int transfer_count;
};

/* Thresholds lie at powers of two, or a header below them. */
static int draw_size(struct random *random) {
    int kind = random_below(random, 64);
    if (kind < 16)
        return random_below(random, 136);
    int power = 1 << (kind == 63 ? 18 + random_below(random, 3) : 7 + random_below(random, 11));
    if (kind < 28)
        return 1 + random_below(random, power);
    return power + (kind < 44 ? random_below(random, 3) - 1 : 8 - 8 * random_below(random, 12));
}

static void draw_messages(struct traffic *traffic) {
    struct random *random = &traffic->shared;
    int size = traffic->size, hot_spot = random_below(random, 2 * size), previous = 0;
    traffic->kind = (enum round_kind)random_below(random, size > 1 ? ROUND_KIND_COUNT : ROUND_CHAIN);
    for (int i = 0; i < MESSAGES_A_ROUND; i++) {
        struct message *message = &traffic->messages[i];
        if (traffic->kind == ROUND_CHAIN) {
            message->source = previous;
            message->destination = previous = (previous + 1 + random_below(random, size - 1)) % size;
        } else {
            message->source = random_below(random, size);
            message->destination = hot_spot < size ? hot_spot : random_below(random, size);
        }
        message->tag = random_below(random, SHARED_TAGS + 1);
        message->tag += message->tag == SHARED_TAGS ? message->source : 0;
        message->bytes = draw_size(random);
        message->content = traffic->pool + random_below(random, POOL_BYTES - message->bytes);
        message->is_taken = false;
    }
}

static bool one_in(struct traffic *traffic, int chances) {
    return random_below(&traffic->own, chances) == 0;
}

/* The message that MPI must match with such a receive. */
static struct message *take_oldest(struct traffic *traffic, int source, int tag) {
    for (int i = 0; i < MESSAGES_A_ROUND; i++) {
        struct message *message = &traffic->messages[i];
        if (!message->is_taken && message->destination == traffic->rank && message->source == source &&
            (tag == MPI_ANY_TAG || message->tag == tag)) {
            message->is_taken = true;
            return message;
        }
    }
    FAIL("no message from rank %d with tag %d is due", source, tag);
}

static struct transfer *transfer_new(struct traffic *traffic, struct message *message, int room) {
    traffic->requests[traffic->transfer_count] = MPI_REQUEST_NULL;
    struct transfer *transfer = &traffic->transfers[traffic->transfer_count++];
    *transfer = (struct transfer){.message = message, .room = room};
    transfer->stride = message && room < 100000 && one_in(traffic, 8) ? 2 : 1;
    size_t bytes = (size_t)(room + 1) * (size_t)transfer->stride;
    transfer->buffer = malloc(bytes);
    CHECK(transfer->buffer);
    memset(transfer->buffer, UNWRITTEN, bytes);
    return transfer;
}

static MPI_Datatype type_of(const struct traffic *traffic, const struct transfer *transfer) {
    return transfer->stride == 2 ? traffic->spread : MPI_BYTE;
}

static MPI_Request *request_of(struct traffic *traffic, const struct transfer *transfer) {
    return &traffic->requests[transfer - traffic->transfers];
}

static void start_send(struct traffic *traffic, struct transfer *transfer) {
    typedef int blocking_send(const void *, int, MPI_Datatype, int, int, MPI_Comm);
    typedef int request_send(const void *, int, MPI_Datatype, int, int, MPI_Comm, MPI_Request *);
    static blocking_send *const blocking[] = {MPI_Bsend, MPI_Send, MPI_Ssend, MPI_Rsend};
    static request_send *const nonblocking[] = {MPI_Ibsend, MPI_Isend, MPI_Issend, MPI_Irsend};
    static request_send *const persistent[] = {MPI_Bsend_init, MPI_Send_init, MPI_Ssend_init, MPI_Rsend_init};
    const struct message *message = transfer->message;
    int mode = one_in(traffic, 2) ? 1 : random_below(&traffic->own, traffic->kind == ROUND_PREPARED ? 4 : 3);
    bool may_block = traffic->kind != ROUND_FREE || mode == 0;
    if (traffic->kind == ROUND_CHAIN || (may_block && one_in(traffic, 2))) {
        blocking[mode](transfer->buffer, message->bytes, type_of(traffic, transfer), message->destination,
                       message->tag, traffic->comm);
        memset(transfer->buffer, 0, (size_t)transfer->room);
        return;
    }
    transfer->is_persistent = one_in(traffic, 5);
    request_send *begin = transfer->is_persistent ? persistent[mode] : nonblocking[mode];
    begin(transfer->buffer, message->bytes, type_of(traffic, transfer), message->destination, message->tag,
          traffic->comm, request_of(traffic, transfer));
    if (transfer->is_persistent)
        MPI_Start(request_of(traffic, transfer));
}

static void send_message(struct traffic *traffic, struct message *message) {
    struct transfer *transfer = transfer_new(traffic, message, message->bytes);
    transfer->is_send = true;
    if (transfer->stride == 1)
        memcpy(transfer->buffer, message->content, (size_t)message->bytes);
    for (int i = 0; transfer->stride == 2 && i < message->bytes; i++)
        transfer->buffer[2 * i] = message->content[i];
    start_send(traffic, transfer);
}

static void start_receive(struct traffic *traffic, struct transfer *transfer, bool may_block) {
    MPI_Datatype type = type_of(traffic, transfer);
    MPI_Request *request = request_of(traffic, transfer);
    MPI_Comm comm = traffic->comm;
    MPI_Message matched;
    MPI_Status probed;
    int way = traffic->kind == ROUND_CHAIN ? 3 + random_below(&traffic->own, 4)
                                           : random_below(&traffic->own, may_block ? 7 : 3);
    if (way < 2) {
        MPI_Irecv(transfer->buffer, transfer->room, type, transfer->source, transfer->tag, comm, request);
    } else if (way == 2) {
        MPI_Recv_init(transfer->buffer, transfer->room, type, transfer->source, transfer->tag, comm, request);
        MPI_Start(request);
        transfer->is_persistent = true;
    } else if (way == 3) {
        MPI_Mprobe(transfer->source, transfer->tag, comm, &matched, MPI_STATUS_IGNORE);
        MPI_Mrecv(transfer->buffer, transfer->room, type, &matched, &transfer->status);
    } else if (way == 4) {
        MPI_Probe(transfer->source, transfer->tag, comm, &probed);
        MPI_Recv(transfer->buffer, transfer->room, type, probed.MPI_SOURCE, probed.MPI_TAG, comm,
                 &transfer->status);
    } else {
        MPI_Recv(transfer->buffer, transfer->room, type, transfer->source, transfer->tag, comm,
                 &transfer->status);
    }
}

/* Asks for something that `wanted` matches, though an older message may match it first. */
static void receive_like(struct traffic *traffic, const struct message *wanted, bool may_block) {
    int source = wanted->source, tag = one_in(traffic, 4) ? MPI_ANY_TAG : wanted->tag;
    struct message *message = take_oldest(traffic, source, tag);
    struct transfer *transfer = transfer_new(traffic, message, message->bytes + (one_in(traffic, 2) ? 9 : 0));
    transfer->source = tag >= SHARED_TAGS && one_in(traffic, 2) ? MPI_ANY_SOURCE : source;
    transfer->tag = tag;
    start_receive(traffic, transfer, may_block);
}

/* How many messages have no receive yet; `any` is one of them, and `largest` the size of the largest. */
static int count_due(struct traffic *traffic, struct message **any, int *largest) {
    int count = 0;
    for (int i = 0; i < MESSAGES_A_ROUND; i++) {
        struct message *message = &traffic->messages[i];
        if (message->is_taken || message->destination != traffic->rank)
            continue;
        if (one_in(traffic, ++count))
            *any = message;
        *largest = message->bytes > *largest ? message->bytes : *largest;
    }
    return count;
}

/* False, with nothing done, once only the wild tail is left. */
static bool receive_one(struct traffic *traffic, bool may_block) {
    struct message *any = NULL;
    if (count_due(traffic, &any, &(int){0}) <= WILD_TAIL)
        return false;
    receive_like(traffic, any, may_block);
    return true;
}

static void receive_the_rest(struct traffic *traffic, bool may_block) {
    while (receive_one(traffic, may_block)) {
    }
    struct message *any;
    int largest = 0;
    for (int left = count_due(traffic, &any, &largest); left > 0; left--) {
        struct transfer *transfer = transfer_new(traffic, NULL, largest);
        transfer->source = MPI_ANY_SOURCE;
        transfer->tag = MPI_ANY_TAG;
        start_receive(traffic, transfer, may_block);
    }
}

/* A blocking receive must wait until this rank's own sends have all started, or two ranks could wait for each
 * other. */
static void start_transfers(struct traffic *traffic) {
    if (traffic->kind == ROUND_PREPARED) {
        receive_the_rest(traffic, false);
        MPI_Barrier(traffic->comm);
    }
    for (int i = 0; i < MESSAGES_A_ROUND; i++) {
        struct message *message = &traffic->messages[i];
        if (message->source == traffic->rank)
            send_message(traffic, message);
        if (traffic->kind == ROUND_CHAIN && message->destination == traffic->rank)
            receive_like(traffic, message, true);
        if (traffic->kind == ROUND_FREE && one_in(traffic, 2 * traffic->size))
            receive_one(traffic, false);
    }
    if (traffic->kind == ROUND_FREE)
        receive_the_rest(traffic, true);
}

/* Returns MPI_UNDEFINED once all are done. */
static int complete_some(struct traffic *traffic, int *places, MPI_Status *statuses) {
    int done, count = traffic->transfer_count;
    if (one_in(traffic, 3)) {
        MPI_Waitany(count, traffic->requests, places, statuses);
        return places[0] == MPI_UNDEFINED ? MPI_UNDEFINED : 1;
    }
    (one_in(traffic, 2) ? MPI_Waitsome : MPI_Testsome)(count, traffic->requests, &done, places, statuses);
    return done;
}

static void complete_transfers(struct traffic *traffic) {
    int places[2 * MESSAGES_A_ROUND];
    MPI_Status statuses[2 * MESSAGES_A_ROUND];
    for (int done; (done = complete_some(traffic, places, statuses)) != MPI_UNDEFINED;) {
        for (int i = 0; i < done; i++) {
            struct transfer *transfer = &traffic->transfers[places[i]];
            transfer->status = statuses[i];
            if (transfer->is_send) /* spoils the message if the send was not really done */
                memset(transfer->buffer, 0, (size_t)transfer->room);
        }
    }
}

static void check_received(struct traffic *traffic, const struct transfer *transfer) {
    const struct message *message = transfer->message
                                        ? transfer->message
                                        : take_oldest(traffic, transfer->status.MPI_SOURCE, MPI_ANY_TAG);
    int bytes, stride = transfer->stride;
    MPI_Get_count(&transfer->status, MPI_BYTE, &bytes);
    CHECK_EQUAL(transfer->status.MPI_SOURCE, message->source);
    CHECK_EQUAL(transfer->status.MPI_TAG, message->tag);
    CHECK_EQUAL(bytes, message->bytes);
    CHECK_EQUAL(transfer->buffer[bytes * stride], UNWRITTEN);
    if (stride == 1 && memcmp(transfer->buffer, message->content, (size_t)bytes) == 0)
        return;
    for (int i = 0; i < bytes; i++)
        if (transfer->buffer[i * stride] != message->content[i] ||
            (stride == 2 && transfer->buffer[2 * i + 1] != UNWRITTEN))
            FAIL("byte %d of %d from rank %d is wrong, at stride %d", i, bytes, message->source, stride);
}

static void run_round(struct traffic *traffic) {
    traffic->transfer_count = 0;
    draw_messages(traffic);
    start_transfers(traffic);
    complete_transfers(traffic);
    for (int i = 0; i < traffic->transfer_count; i++) {
        struct transfer *transfer = &traffic->transfers[i];
        if (!transfer->is_send)
            check_received(traffic, transfer);
        if (transfer->is_persistent)
            MPI_Request_free(&traffic->requests[i]);
        free(transfer->buffer);
    }
    MPI_Barrier(traffic->comm);
}

void traffic_run(MPI_Comm comm, uint64_t seed, int rounds) {
    struct traffic *traffic = calloc(1, sizeof *traffic);
    uint64_t *pool = malloc(POOL_BYTES);
    CHECK(traffic && pool);
    traffic->comm = comm;
    traffic->pool = (unsigned char *)pool;
    MPI_Comm_rank(comm, &traffic->rank);
    MPI_Comm_size(comm, &traffic->size);
    traffic->shared.state = seed;
    traffic->own.state = random_next(&traffic->shared) + (uint64_t)traffic->rank;
    for (size_t i = 0; i < POOL_BYTES / sizeof *pool; i++)
        pool[i] = random_next(&traffic->shared);
    MPI_Type_create_resized(MPI_BYTE, 0, 2, &traffic->spread);
    MPI_Type_commit(&traffic->spread);
    MPI_Comm_attach_buffer(comm, MPI_BUFFER_AUTOMATIC, 0);
    for (int round = 0; round < rounds; round++)
        run_round(traffic);
    MPI_Comm_detach_buffer(comm, &(void *){NULL}, &(int){0});
    MPI_Type_free(&traffic->spread);
    free(pool);
    free(traffic);
}
