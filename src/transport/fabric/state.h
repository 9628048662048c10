/* The state behind fabric.h, and what the files of this folder share. */
#pragma once

#include "transport/fabric/fabric.h"
#include "transport/fabric/plugin.h"

#define LARGEST_MESSAGE (1024 * MIB)

struct batch_header {
    uint32_t path, number;
};

struct batch_buffer {
    struct batch_header label;
    char packets[HEADER + PACKET_LARGEST_PAYLOAD];
};

/* A driver's operation with its context. A batch is followed in memory by its buffer, and a remote read or
 * write by its key. */
struct fabric_request {
    struct driver_operation operation;
    struct fabric *fabric;
    struct fabric_path *path;     /* NULL for a batch that comes in */
    struct list in_queue;         /* waiting, finished or spare; else linked to itself */
    struct list in_path;          /* for a payload */
    struct list in_batches;       /* for a batch */
    struct rndv_payload *payload; /* NULL once TCP has taken it over */
    uint32_t piece;
    size_t received;
    int failures; /* in a row; a few may come from peers that died as they sent */
};

/* A batch that cannot be delivered yet. */
struct batch_copy {
    struct list in_queue;
    size_t bytes;
    char contents[];
};

struct fabric_path {
    struct channel *channel;
    struct endpoint_frame to;
    uint64_t peer;
    bool is_connected, has_switched, is_abandoned, is_refused;

    struct fabric_request *open_batch;
    int batches_in_flight, waiting_count;
    struct list payloads, early_batches;
    uint32_t batches_sent, batches_delivered;

    /* Counts of tagged messages. They are acknowledged since an exit could lose a send that the library has
     * completed. */
    uint32_t sent, asked, acked;
    uint32_t received, to_ack, last_ack;
    bool owes_ack, has_sent_ack, has_received_ack;
    int checks; /* that found the first batch unacknowledged */
};

/* A lane's endpoint. */
struct fabric {
    struct channel_set *set;
    struct endpoint *endpoint; /* NULL once it is closed */
    struct endpoint_facts facts;
    /* Mixed into the tag of each incoming message, so that those of unauthenticated senders match nothing. */
    uint64_t salt;
    struct list waiting, arrived, spare;
    struct list batches;  /* all of them, also those that only the library knows of */
    int sends;            /* and remote reads and writes */
    int unsignalled_work; /* payloads and regions, which may need progress without any event */
    int64_t idle_since;
    bool has_finished_any, is_armed;
    struct fabric_path **paths;
    uint32_t path_count;
    void (*on_malformed)(struct channel *);

    /* For background.c */
    struct net_event background;
    int sockets;           /* a duplicate of the epoll set, since a descriptor can have only one event */
    _Atomic int acks_owed; /* paths that owe an acknowledgement */
    uint32_t polls_seen;
    int64_t pause;       /* 0 while it only watches */
    struct list backlog; /* batches that the network thread has received */
    int64_t backlog_bytes;
};

static inline struct fabric_request *request_in_queue(const struct list *node) {
    return container_of(node, struct fabric_request, in_queue);
}

struct fabric *fabric_new(struct channel_set *set); /* NULL if there is no endpoint for it */
void fabric_run_in_background(struct net_event *event);

/* For the lane, with no lock. Returns false if a batch is malformed. */
bool path_deliver_early_batches(struct fabric_path *path);

/* The rest needs the set's lock. */

void fabric_post(struct fabric_request *request);
void fabric_post_later(struct fabric_request *request); /* for use inside a call of the driver */
void fabric_post_waiting(struct fabric *fabric);

struct fabric_request *batch_new(struct fabric *fabric, bool is_send);
void batch_keep_copy(struct list *queue, const void *contents, size_t bytes);

void path_fail(struct fabric_path *path, const char *failure);
void path_send_ack(struct fabric_path *path);
void path_await_first_ack(struct channel *channel);
