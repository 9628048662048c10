/* How a program joins Tern's mpiexec when it has inherited no unused descriptors: it is not its rank's first
 * MPI program, or a wrapper has closed them. The k-th programs of all ranks form generation k of the world,
 * which has its own id, shared memory and addresses.
 *
 * The program connects to its host's agent, and sends its rank as an int. The answer, by boot/wire/rights.h,
 * is the generation with the node's segment and the lifeline. The connection is the PMI channel from then on.
 */
#pragma once

#include <inttypes.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/un.h>

/* In place of a generation: run as a job of one. */
enum { ADMISSION_ALONE = -1 };

/* An abstract name. Several agents of one job may share a machine. */
static inline struct sockaddr_un admission_address(uint64_t job_id, int agent_pid) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "tern-agent-%" PRIx64 "-%d", job_id,
             agent_pid);
    return address;
}
