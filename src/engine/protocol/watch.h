/* Lets a tool follow single messages. The sender's tool gives a message a piggyback, which travels in its RTS
 * to the receiver's tool. The fast path knows nothing of this, and is closed while a lane is watched. */
#pragma once

#include "engine/protocol/envelope.h"

/* A message at its receiver. */
struct watched_message {
    int peer, source, tag;
    int64_t bytes;
    struct piggyback piggyback;
};

/* Each is called with the lane's lock held. */
struct watcher {
    /* For a message with a user's tag. May fill in the piggyback, and make the send synchronous. */
    void (*sending)(const struct request *send, const struct envelope *envelope, struct piggyback *piggyback,
                    bool *synchronous);
    void (*receiving)(const struct request *receive, const struct context *context);
    void (*matched)(const struct request *receive, const struct watched_message *message);
    void (*dropped)(const struct watched_message *message); /* its context is closed */
};

extern const struct watcher *watcher;

void watcher_set(const struct watcher *chosen);

/* Around a call that the watcher must see. `send` is what the call may send, or NULL. */
void watch_begin(struct lane *lane, const struct envelope *send);
void watch_end(struct lane *lane);

/* Visits the unexpected messages with users' tags, with their lane's lock held. */
typedef void unreceived_visitor(const struct context *context, const struct watched_message *message,
                                void *argument);
void watch_unreceived(unreceived_visitor *visit, void *argument);

/* A user's message has entered the unexpected queue, or a receive has taken it from there. */
enum queue_event { QUEUE_ENTERED, QUEUE_LEFT, QUEUE_EVENT_COUNT };

struct queued_message {
    int source, tag;
    int64_t bytes;
};

/* NULL while nobody listens. It is called with the lane's lock held, and may return a task to be posted. */
typedef struct task *queue_listener(enum queue_event event, struct queued_message message);
extern queue_listener *_Atomic queue_watcher;
