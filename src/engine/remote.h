/* Peers on other nodes: where the engine meets transport/network.h. Private to the engine. */
#pragma once

#include "engine/protocol.h"
#include "transport/network.h"

/* The most that TERN_NETWORK_EAGER_LIMIT can be. */
enum { REMOTE_LARGEST_EAGER = 16 * 1024 * 1024 };

/* Never switched off again. A job on one node does not switch it on. */
extern _Atomic bool remote_is_started;

static inline bool remote_is_on(void) {
    return unlikely(load_acquire(&remote_is_started));
}

/* These take no lock. Any thread may start it, and only the first call does anything. */
void remote_start(void);
void remote_set_stopped(bool is_stopped);

/* Waits until what the lanes have handed over has left this process. */
void remote_drain(void);

/* Why a rank of this job on another node is known to have failed, or NULL. */
const char *remote_failure(int peer);

/* The rest needs the lane's lock. */

/* Has a receive's data come straight into its buffer. Returns false, having done nothing, if it cannot. */
bool remote_receive(struct transfer *receive, const struct offer *offer);

void remote_start_access(struct transfer *transfer, struct link *link, const struct remote_access *access);

/* Whether a packet from the network may be given to its handler. */
bool remote_packet_is_sound(const struct link *link, const struct packet *packet, const void *payload);

extern const struct network_handlers remote_handlers;
