/* Contexts that an intracommunicator's members have reserved and announced ahead, for its duplicates. A
 * communicator that is duplicated again and again, as libraries do, then seldom needs an exchange. */
#pragma once

#include "comm/comm.h"

/* Collective. Gives a communicator with the same group, and nothing else of `comm`. */
int stock_take(struct comm *comm, struct comm **copy);
