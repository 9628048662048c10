/* Shared memory for small nonblocking and persistent calls. Several of them may be in flight, so each claims
 * a *bank*: two slots of each rank, one for the way up a tree and one for the way down. The call's number
 * picks the bank, so all ranks pick the same.
 *
 * Nonblocking calls take turns at a bank, in the order that they began. Persistent ones may start in any
 * order, so each needs a bank to itself. The ranks find out in its second run whether all of them have that
 * bank free, and otherwise keep to messages. */
#pragma once

#include "coll/node/node.h"

enum tree_phase { PHASE_UP, PHASE_DOWN };

/* Has `emit` emit the steps of a recorded call, with a claim on a bank where that is possible. `team` has
 * shared memory. The argument is copied if it is needed later. */
void bank_claim(struct schedule *schedule, struct team *team, later_steps *emit, void *argument,
                size_t bytes);

/* The rest is for the kernels, in a schedule with a claim that is usable. All but the first two emit steps.
 */

/* The slot of rank 0. Those of the others follow, BANK_STRIDE apart. */
char *bank_slots(const struct schedule *schedule, enum tree_phase phase);

/* The root of the way up in this call, or -1. */
int *bank_gathered_at(struct schedule *schedule);

/* Waits until the slot's last readers are done with it. */
void bank_make_room(struct schedule *schedule, enum tree_phase phase, struct rank_list readers);
void bank_publish(struct schedule *schedule, struct node_slot *slot, struct rank_list readers);
void bank_await(struct schedule *schedule, struct node_slot *slot, int rank);

/* For a rank that has learned that the way up has ended, so that neither of its slots has a reader. */
void bank_all_gathered(struct schedule *schedule);
