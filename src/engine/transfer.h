/* Sending and receiving between processes: the engine's interface to the layers above.
 *
 * Messages match by context, sending process and tag. Tags below -2 are the library's own (collectives,
 * making communicators), and no wildcard matches them. Each function takes the lane's lock itself. A request
 * holds a reference on its cursor's datatype. */
#pragma once

#include "engine/context.h"
#include "engine/request.h"

enum {
    ANY_PEER = -1,
    ANY_TAG = -1,
    FIRST_INTERNAL_TAG = -3,     /* and down from here */
    LARGEST_TAG = (1 << 29) - 1, /* so that a user's tag fits inside an internal one */
};

struct envelope {
    struct context *context; /* the sender's own, which gives the lane */
    int peer;                /* see peer.h */
    struct route route;      /* the receiver's */
    int source;              /* what the receiver's status will show */
    int tag;
};

struct pattern {
    struct context *context;
    int peer; /* or ANY_PEER */
    int tag;  /* or ANY_TAG */
};

struct request *transfer_send(const struct envelope *envelope, struct cursor data, bool synchronous);
struct request *transfer_receive(const struct pattern *pattern, struct cursor data);

/* The same on a request that was made with request_new on the context's lane, and is not done. Its maker
 * keeps the datatype alive. A request may carry one of each at once, and then reports the receive. */
struct plan {
    bool sends, synchronous, receives;
    struct envelope envelope;
    struct cursor outgoing;
    struct pattern pattern;
    struct cursor incoming;
};

void transfer_start(struct request *request, const struct plan *plan);

/* Asks to cancel the request's receive, or else its send, which takes an answer from the receiver. */
void transfer_cancel(struct request *request);

/* Sends only if that is over at once, and returns whether it was. */
bool transfer_try_send(const struct envelope *envelope, struct cursor data);

/* Blocking forms, which need no request when the message is small and the way is clear. */
int transfer_send_and_wait(const struct envelope *envelope, struct cursor data, bool synchronous);
int transfer_receive_and_wait(const struct pattern *pattern, struct cursor data, struct outcome *outcome);

/* Transfers that nobody waits for one by one. Between latch_open and latch_seal, start any number on one
 * lane. latch_seal returns true if all have finished already; otherwise the task is posted when the last one
 * does. Either way latch->error then holds the first error. The caller keeps contexts and datatypes alive. */
void latch_open(struct latch *latch, struct task *task);
void latch_send(struct latch *latch, const struct envelope *envelope, struct cursor data);
void latch_receive(struct latch *latch, const struct pattern *pattern, struct cursor data);
bool latch_seal(struct latch *latch, struct lane *lane);

/* Like latch_send; transfer_cancel of `stand_in`, a request on the same lane, then cancels this message. */
void latch_send_for(struct latch *latch, const struct envelope *envelope, struct cursor data,
                    struct request *stand_in);

/* Reads or writes memory that the envelope's peer has exposed to its lane (transport/network.h). Returns
 * false, having done nothing, if the way there does not offer that. */
struct remote_access;
bool latch_access(struct latch *latch, const struct envelope *envelope, const struct remote_access *access);

/* Looks for a message without receiving it; `outcome` describes it. With `claimed`, the message is also taken
 * out of matching, for transfer_receive_claimed. transfer_probe makes no progress; the other waits. */
struct message;
bool transfer_probe(const struct pattern *pattern, struct outcome *outcome, struct message **claimed);
int transfer_probe_and_wait(const struct pattern *pattern, struct outcome *outcome, struct message **claimed);
struct request *transfer_receive_claimed(struct message *message, struct cursor data);

/* An error if the pattern names a peer that has failed, and all that it sent has been seen. */
int transfer_check_sender(const struct pattern *pattern);

/* A claimed message starts with a `struct object`, and has a handle until it is received. */
struct message *message_from_handle(MPI_Message handle);
extern struct message *const message_no_proc;
