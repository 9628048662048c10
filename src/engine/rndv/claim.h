/* A cooperative copy: both sides of a rendezvous can reach both buffers, and they share the work.
 *
 * The receiver puts the number of pieces in a claim word in shared memory, sends a CTS, and starts copying.
 * Each side claims pieces from its own end until they meet, so a sender that is not inside MPI delays
 * nothing. A lane has one such word, so the receiver claims until nothing is left before it does anything
 * else. */
#pragma once

#include "engine/conn/conn.h"

struct claims {
    _Atomic uint64_t *word;
    uint32_t ticket; /* for the CTS; never 0 */
    bool takes_front;
    int64_t total;
    int64_t left_to_other; /* pieces that this side has not claimed */
    int64_t start, bytes;  /* of the piece that it claimed last */
};

/* The receiver's side, with its first piece claimed before the word can be contended. */
struct claims claims_open(struct conn *conn, int64_t bytes);

/* The sender's, with nothing claimed. */
struct claims claims_join(const struct conn *conn, uint32_t ticket, int64_t bytes);

bool claims_next(struct claims *claims);

/* The word also settles an offer that its lane makes, and waits for. The first to answer it decides. */

uint32_t offer_open(struct lane *lane);

/* Returns whether this answer has accepted it. */
bool offer_answer(const struct conn *conn, uint32_t ticket, bool accepts);

/* Withdraws it after about a microsecond. Returns whether it was accepted. */
bool offer_await(const struct lane *lane, uint32_t ticket);

/* Whether the sender will answer a CTS at once. */
bool sender_is_waiting(const struct transfer *receive);
