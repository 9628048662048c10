/* Peers on this node, as the engine itself sees them. Private to the engine. None of this needs a lock. */
#pragma once

#include "engine/peer.h"
#include "transport/shm/segment.h"

struct neighbor {
    struct segment *segment; /* NULL for a peer on another node */
    int index;
};

void peers_start(void);
struct neighbor peer_neighbor(int peer);
struct member *peer_member(int peer);

/* Whether it has finalized, or failed, and so may never read a packet again. */
bool peer_has_stopped(int peer);

/* Changes whenever a peer fails. */
uint32_t peers_failure_count(void);

/* Changes whenever a peer may have finalized, or closed its links. */
uint32_t peers_departure_count(void);
void peers_announce_departure(void);

/* Call after recording a failure that this process found itself. */
void peers_announce_failure(void);

/* A failed peer in the set, or -1. */
int peers_find_failed(const struct peer_set *set);

/* The error of an operation that needed this peer. */
int peer_failure_error(int peer);
