/* What the files of this folder share. */
#pragma once

#include "engine/protocol/protocol.h"

struct peer_range {
    int first, count;
};

/* Calls `act` with each lane's lock in turn. Returns whether it returned true for every lane. */
bool in_each_lane(bool (*act)(struct lane *, struct peer_range), struct peer_range peers);

/* Whether closing the connections to the peers would lose nothing that one of them waits for. */
bool conns_are_settled(struct lane *lane, struct peer_range peers);

/* Tells the peers that the connections end. Further traffic gets new ones. */
bool conns_say_goodbye(struct lane *lane, struct peer_range peers);

bool conns_close(struct lane *lane, struct peer_range peers);

/* The peers have closed their ends. What they sent stays receivable, and further traffic gets new
 * connections. */
bool conns_retire(struct lane *lane, struct peer_range peers);

/* Adds a process to those that share this machine and this node, or takes it away. */
void count_process(const struct other_process *process, int change);
