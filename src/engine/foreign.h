/* Processes of other jobs: getting to know them, and giving back what they cost.
 *
 * A job is in use while a communicator has one of its processes. When its last use ends, this process closes
 * its links to that job and lets go of its shared memory, and asks nobody. Each spell of use has a serial
 * number, by which the other side notices at the next meeting that its own links have become useless.
 *
 * Every function accepts the peers of this process's own job too. No lock may be held. */
#pragma once

#include "transport/network.h"

/* What a process tells those of other jobs about itself. */
struct card {
    uint64_t machine, site; /* see boot/site.h */
    uint64_t segment_inode;
    int32_t pid, segment_fd;
    int32_t local_rank, local_size;
};

/* And what it adds, if they are on another node. */
struct contact {
    char address[NETWORK_ADDRESS_BYTES];
    uint8_t secret[BOOT_SECRET_BYTES];
};

/* Gives the peer with one use of its job, or -1 for a name that cannot be. Connects to nothing. */
int foreign_use_by_name(struct process_name name);
void foreign_use(int peer);
void foreign_end_use(int peer);

/* A mention only keeps the peer's number from going to another process. Groups make them. */
void foreign_mention(int peer);
void foreign_end_mention(int peer);

/* The rest needs a use of the peer's job. */

uint32_t foreign_serial(int peer);

struct card foreign_own_card(void);

/* `serial` is the peer's foreign_serial for this job. The peer may send nothing before this has returned. */
int foreign_take_card(int peer, const struct card *card, uint32_t serial);

/* Starts the network. */
struct contact foreign_own_contact(void);
void foreign_take_contact(int peer, const struct contact *contact);

/* Connects to those of the peers that are on other nodes, since only a connection would tell of their death.
 * They must have taken this process's card. */
void foreign_keep_in_touch(const int *peers, int count);
