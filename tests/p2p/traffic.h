/* Seeded random traffic, which checks the order and every byte of every message. No wait has a timeout, so a
 * lost wake-up is a hang. */
#pragma once

#include <mpi.h>
#include <stdint.h>

/* Collective, with equal arguments on all ranks. Threads may run it at once on different communicators. */
void traffic_run(MPI_Comm comm, uint64_t seed, int rounds);
