/* The state behind network.h, which all networks share.
 *
 * A channel set holds the channels of one lane. Only the lane reads from them. The lane and the network
 * thread both write, under the set's lock. */
#pragma once

#include "transport/net/frames.h"
#include "transport/net/thread.h"

#include <pthread.h>

enum { HEADER = sizeof(struct packet) };

/* When a rank dies, its launcher gets this long to end the job and name the true cause. */
#define LOSS_GRACE (500 * MILLISECOND)

/* How long the keeper leaves a full socket to a lane that is polling. */
#define LANE_PATIENCE (4 * MILLISECOND)

/* A bulk payload on its way. */
struct bulk {
    struct list in_queue;
    char *data;
    int64_t left;
    bool is_lent;
    uint32_t receive, send; /* `send` is 0 at the receiver */
};

struct outflow {
    char *buffer;
    uint32_t start, end;
    struct list bulks;
    uint32_t piece_at, piece_left; /* so much of the first bulk goes out at that place in the buffer */
    struct list lent_bulks;        /* written, but their pages may still be in use */
    uint32_t returns_owed;
    bool told_stopped;
};

struct inflow {
    char *buffer;
    uint32_t start, end;
    struct list bulks;
    struct bulk *filling;
    uint32_t piece_left;
    bool is_wide;
    uint32_t needed; /* to complete the frame that the buffer has begun */
};

struct channel {
    struct port *port;
    struct process_name peer;
    uint32_t remote_lane;
    struct channel *same_hash;

    /* The keeper's */
    struct chore start_dial, report, mourning, fabric_check, burial;
    struct dial *dial;
    struct introduction *introduction; /* of a peer of another job */
    _Atomic bool peer_has_failed;      /* so says the launcher */
    bool is_answered;                  /* it has been connected, or never will be */

    /* Under the port's lock */
    int fd;
    char host[64];  /* the peer's address, once connected */
    int failure;    /* an errno that the reader is to report */
    bool is_broken; /* what is written goes nowhere */
    bool is_held;   /* the keeper has been told to flush it soon */
    /* The lane fills its room with no lock, since a user's page may take any time to fault in, and the keeper
     * serves all lanes. Meanwhile the output stays as it is. */
    bool is_filling, is_flush_owed;
    struct outflow out;
    struct list in_port, in_unsent, in_news; /* the last two are linked to themselves when out */
    struct list finished_bulks;
    struct path *path; /* over the fabric, if there is one */
    char *loss;
    bool loss_is_due;
    bool is_hung_up, is_released; /* once released, it is the keeper's to free */

    /* The lane's */
    void *owner;
    struct inflow in;
    struct list in_lingering;
    bool is_read;
    _Atomic bool peer_has_stopped;
    uint32_t burst, polls_at_commit;
    int64_t last_commit;
};

struct port {
    uint32_t lane;
    int epoll;
    struct chore wake, send_rest;

    pthread_mutex_t lock;
    struct list channels, unsent, news;
    struct lender *lender;
    struct fabric *fabric;
    _Atomic bool has_unsent, has_news;

    /* The lane's */
    _Atomic uint32_t polls;
    int read_count;
    struct list lingering; /* channels that are hung up, and not released yet */
    struct channel *busy;  /* the one that spoke last */
    uint32_t polls_when_busy, busy_streak;
    bool is_delivering, is_armed;
    int unswitched_count; /* channels whose packets do not come over the fabric yet */
    int polls_until_read; /* of the sockets, when all do */

    uint32_t polls_seen; /* by the keeper */
};

extern const struct network_handlers *network_handlers;
extern void (*port_send_rest)(struct chore *); /* set at the start; it runs for each set's `send_rest` */
extern _Atomic bool network_is_stopped;

/* Any thread may call these, with no set's lock. */

struct port *port_of(uint32_t lane);
void ports_each(void (*visit)(struct port *));
struct channel *channel_find(uint32_t lane, struct process_name peer, uint32_t remote_lane);

/* Makes a later channel_find create a new channel. */
void channel_supersede(struct channel *channel);

/* Reports to the lane that the peer has failed. Takes over `reason`. */
void channel_lose(struct channel *channel, char *reason);

/* The same for a peer that may well be alive. If it is of this job, that ends the job, since no part of it
 * can go on without the rest. */
void channel_lose_contact(struct channel *channel, char *reason);

/* channel_lose_contact for a connection that has ended with this errno. */
void channel_lose_link(struct channel *channel, int failure);

/* The rest needs the set's lock. */

void channel_note_loss(struct channel *channel, char *reason); /* as channel_lose */

/* Puts the channel on the ready list, and wakes the lane. */
void channel_post_news(struct channel *channel);

/* Has the lane's next poll flush the channel. */
void channel_note_unsent(struct channel *channel);

/* Has the network thread go on with sending soon, unless the lane does. */
void port_call_keeper(struct port *port);

/* Returns false if the packet is malformed. */
static inline bool channel_deliver(struct channel *channel, const struct packet *packet,
                                   const void *payload) {
    return unlikely(channel->is_hung_up) || network_handlers->packet(channel->owner, packet, payload);
}

static inline bool channel_peer_may_leave(const struct channel *channel) {
    return channel->peer_has_stopped && !channel->peer_has_failed;
}

static inline struct process_name own_name(void) {
    return (struct process_name){job.id, job.rank, job.size};
}
