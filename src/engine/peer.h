/* Other processes. On the wire a process is a name; here it is a peer, an index into a growable table. The
 * ranks of this process's own job are peers 0 to job.size - 1; foreign.h adds those of other jobs. */
#pragma once

#include "transport/name.h"

#include <sys/uio.h>

struct peer_set {
    bool (*contains)(const void *set, int peer);
    const void *set;
};

struct process_name peer_name(int peer);

/* Peers with equal numbers share memory. All processes agree on which peers do, but not on the numbers. */
enum { PEER_NODE_BITS = 55 };
int64_t peer_node(int peer);

bool peer_is_local(int peer);
bool peer_has_failed(int peer);

/* How many ranks, of this job and connected ones, the node runs on each usable CPU, rounded up. Local: ranks
 * may disagree. */
int peers_per_cpu(void);

static inline bool peers_outnumber_cpus(void) {
    return peers_per_cpu() > 1;
}

/* The rest is for peers on this node. */

/* Call after a store to shared memory that the peer may be waiting for. One load, unless it sleeps. */
void peer_wake(int peer);

/* Cross-memory attach. The first call for a peer tries it out; the answer may differ by direction. The copies
 * return an errno. */
bool peer_can_read(int peer);
bool peer_can_write(int peer);
int peer_read(int peer, void *to, uint64_t from, int64_t bytes);
int peer_write(int peer, uint64_t to, const void *from, int64_t bytes);

/* Between one run here and up to 1,024 in another process, of at most 1 GiB together. A peer that is
 * spinning in a wait may do the copy itself, so its runs must be memory that it has. */
int peer_copy_runs(int peer, struct iovec here, const struct iovec *there, int64_t count, bool writes);

/* Zeroed, page-aligned memory that any process on the node can map, given the owner and this plain value.
 * Pages cost nothing until they are touched. shared_alloc and shared_map return NULL with errno set on
 * failure. */
struct shared_block {
    int64_t offset, bytes;
};

void *shared_alloc(int64_t bytes, struct shared_block *block);
void *shared_map(int owner, struct shared_block block);
void shared_unmap(void *memory, struct shared_block block);

/* Gives the block back. One process calls it, any one, when no process will touch the block again. */
void shared_free(int owner, struct shared_block block);
