/* Lets a tool follow single messages. The sender's tool gives a message a note, which travels with it as an
 * offer to the receiver's. The short ways know nothing of this, and are closed while a lane is watched. */
#pragma once

#include "engine/transfer.h"

/* The tools give the members their meaning. */
struct note {
    uint32_t serial; /* 0 for a message that has no note */
    int32_t element;
    uint64_t signature, site;
};

/* A message with a note, at its receiver. */
struct sighting {
    int peer, source, tag;
    int64_t bytes;
    struct note note;
};

/* Each is called with the lane's lock held. */
struct watcher {
    /* For a message with a user's tag. May fill in the note, and make the send synchronous. */
    void (*sending)(const struct request *send, const struct envelope *envelope, struct note *note,
                    bool *synchronous);
    void (*receiving)(const struct request *receive, const struct context *context);
    void (*matched)(const struct request *receive, const struct sighting *message);
    void (*dropped)(const struct sighting *message); /* its context is closed */
};

extern const struct watcher *watcher;

void watcher_set(const struct watcher *chosen);

/* Around a call that the watcher must see. `send` is what the call may send, or NULL. */
void watch_begin(struct lane *lane, const struct envelope *send);
void watch_end(struct lane *lane);

/* Visits the messages with users' tags that wait for a receive, with their lane's lock held. */
void watcher_visit_unreceived(void (*visit)(const struct context *, const struct sighting *));
