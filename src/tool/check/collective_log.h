/* Each rank keeps a ledger of its collectives on a communicator, sends it to the next rank, and compares it
 * with that of the rank before. If all neighbours agree, all ranks do. The two groups of an intercommunicator
 * form one ring. Entries that come fast travel in batches, at the latest before the rank sleeps. */
#pragma once

#include "tool/check/call_signature.h"

struct ledger *ledger_of(struct comm *comm);

/* Returns how many came before it. Unless it `is_urgent`, the next rank may hear of it later. */
uint64_t ledger_add(struct ledger *ledger, const struct intent *intent, bool is_urgent);

/* What the last call from one place was, so that describing the same again costs little. */
struct habit {
    const void *return_address;
    const char *name;
    const struct op *op;
    int root;
    struct habit_data {
        const struct datatype *type;
        int64_t count;
    } send, receive;
    struct intent intent;
};

/* The one for that address, which others may share. */
struct habit *ledger_habit(struct ledger *ledger, const void *return_address);

/* Sends what waits and, with `waits`, returns once every entry has been compared. */
void ledger_settle(struct ledger *ledger, bool waits);

/* Counts a call of that name, and returns how many came before it, or more. All ranks get the same. */
uint32_t ledger_count_kind(struct ledger *ledger, const char *name);

/* For when this process may not make progress again. */
void ledgers_send_all(void);

/* pairs.c: compares the blocks that each pair of ranks gives and takes, where the ring cannot. */
void pairs_check(const struct intent *own, const struct call_facts *facts, uint64_t serial, bool waits);
