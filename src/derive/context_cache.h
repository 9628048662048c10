/* Contexts that an intracommunicator's members have reserved and announced ahead, for its duplicates. A
 * communicator that is duplicated again and again, as libraries do, then seldom needs an exchange. */
#pragma once

#include "comm/comm.h"

/* Collective. Gives a communicator with the same group, and nothing else of `comm`. If that takes an
 * exchange, it fails on all members where it `has_failed` on one. */
int context_cache_take(struct comm *comm, bool has_failed, struct comm **copy);
