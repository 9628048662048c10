/* Contexts: the name spaces that messages match in. The receiver picks its own, and tells its senders the id.
 */
#pragma once

#include "base/list.h"
#include "engine/peer/peer.h"
#include "object/object.h"

struct lane;

/* Where a process receives. Plain data that may be sent to peers. */
struct context_id {
    uint32_t index; /* a slot in the lane's table, and the slot's generation */
    uint32_t lane;
};

/* Open on every process for as long as the engine runs, all on lane 0. */
enum fixed_context {
    CONTEXT_WORLD,
    CONTEXT_SELF,
    CONTEXT_BOOTSTRAP, /* for processes that share no communicator yet */
    CONTEXT_FIXED_COUNT
};

#define CONTEXT_NONE UINT32_MAX /* never open */

static inline bool context_id_is_fixed(struct context_id id) {
    return id.lane == 0 && id.index < CONTEXT_FIXED_COUNT;
}

struct context {
    struct context_id id;
    struct lane *lane;
    struct object *owner;    /* where the errors of its requests go; may be set later, or stay NULL */
    struct peer_set senders; /* whose failure ends a receive from any peer; everyone's if it is not set */
    void (*closed)(struct context *);
    int64_t users;          /* requests and claimed messages, and one until context_close */
    struct list unexpected; /* oldest first */
    struct list probes;     /* blocked in a probe */
    /* No message up to this one matches the wildcards that were searched for last. */
    struct list *searched;
    int searched_peer, searched_tag;
};

/* These take the lane's lock themselves. */

/* Reserves a slot. Messages for it wait from now on, whether or not it has an owner yet. */
struct context *context_open(struct lane *lane);

struct context *context_fixed(enum fixed_context which);
bool context_is_open(struct context_id id);

/* For a pending operation that is not a request: keeps the context open, and with it its communicator and the
 * jobs in that. context_release may run the owner's callbacks, so no lock may be held. */
void context_retain(struct context *context);
void context_release(struct context *context);

/* Once its last request is freed (perhaps at once): calls `closed`, which may be NULL, with no lock held,
 * drops unreceived messages, and frees the context. Later messages for it are dropped too. */
void context_close(struct context *context, void (*closed)(struct context *));
