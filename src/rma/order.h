/* What an origin sends to a target's helper thread. The helper carries out one origin's orders for one window
 * in turn, so a lock or a start that has to wait holds back the accesses behind it there, and not at the
 * origin. Nothing here is a constant of mpi.h.
 *
 * An order is one message: the structure, then the description of the target's datatype, then the data given,
 * each of those only if it is small. What is left out follows in messages of its own, under the window's tag.
 * Back come the data fetched, and then a verdict if the order asks for one.
 *
 * The helper takes every order at once, so that one which has to wait holds up no other origin or window. The
 * origin bounds that queue: each order has a weight, about the bytes that it takes there, and an answer shows
 * that the orders before it are gone. An origin that gets no answers asks for one with ORDER_CREDIT.
 *
 * A large, contiguous put or get needs no order where the fabric can write and read remote memory. The origin
 * only has to ask for the window's key: once, and again behind each lock or start, whose turn the answer
 * shows to have come. */
#pragma once

#include "rma/access.h"

enum order_kind {
    ORDER_PUT = ACCESS_PUT,
    ORDER_GET = ACCESS_GET,
    ORDER_ACCUMULATE = ACCESS_ACCUMULATE,
    ORDER_FLUSH,
    ORDER_LOCK,
    ORDER_UNLOCK,
    ORDER_START,
    ORDER_COMPLETE,
    ORDER_KEY,
    ORDER_RESERVE,
    ORDER_CREDIT,
    ORDER_KIND_LIMIT
};

struct order {
    uint32_t window; /* its number */
    uint8_t kind, lock_kind, op;
    bool wants_verdict : 1, fetches : 1;
    bool compares : 1;  /* the value to compare with follows the data */
    bool is_nested : 1; /* of a lock */
    unsigned unused : 4;
    int64_t element; /* its identity */
    int64_t description_bytes, offset, bytes;
};

/* That of an access is its own. That of any other order but ORDER_CREDIT also covers the earlier ones that
 * asked for none. */
enum verdict {
    VERDICT_DONE,
    VERDICT_OUT_OF_RANGE,
    VERDICT_MALFORMED,
    VERDICT_CUT_OFF,
    VERDICT_DEVICE_FAILED,
    VERDICT_LOCK_TAKEN, /* LOCK_SHARED_WITH_ALL does not wait */
};

enum {
    LARGEST_ORDER = 4096,
    LARGEST_INLINE_DESCRIPTION = 1024,
    LARGEST_INLINE_DATA = LARGEST_ORDER - LARGEST_INLINE_DESCRIPTION - 64,
    LEAST_ORDER_WEIGHT = 512, /* which also bounds the requests that the origin has in use */
    ORDER_TAG = 0,            /* on the helper's context */
    ANSWER_TAG = 0,           /* on the window's */
};

static inline int order_attachment_tag(const struct order *order) {
    return (int)order->window + 1;
}

static inline bool order_gives_data(const struct order *order) {
    return order->kind == ORDER_PUT || (order->kind == ORDER_ACCUMULATE && order->op != OP_NO_OP);
}

static inline int64_t order_inline_description(const struct order *order) {
    return order->description_bytes <= LARGEST_INLINE_DESCRIPTION ? order->description_bytes : 0;
}

static inline int64_t order_inline_data(const struct order *order) {
    return order_gives_data(order) && order->bytes <= LARGEST_INLINE_DATA ? order->bytes : 0;
}

static inline int64_t order_length(const struct order *order) {
    return (int64_t)sizeof *order + order_inline_description(order) +
           order_inline_data(order) * (order->compares ? 2 : 1);
}

/* The data of an accumulate moves in pieces, each way, so that the helper needs little memory for it. */
static inline int64_t order_piece_bytes(const struct order *order, const struct datatype *element) {
    return order->kind == ORDER_ACCUMULATE ? 256 * KIB / element->size * element->size : order->bytes;
}

/* More data than this is not sent before the helper asks for it. */
static inline int64_t order_weight(const struct access *access) {
    return LEAST_ORDER_WEIGHT + min64(access->given.bytes, 32 * KIB);
}

/* The origin's side. Call these with the window's lock held. */

/* Once it has none, it will have some again unless a lock or a post holds its orders back. */
bool helper_has_room(const struct win *win, const struct target *target);

void order_access(struct win *win, struct target *target, const struct access *access);

/* Any other kind. Returns the number to give to orders_are_settled. The helper does not see
 * `fabric_accesses`, so there must be none when an epoch is ended. */
uint64_t order_send(struct win *win, struct target *target, enum order_kind kind, bool wants_verdict);

/* Whether the buffers of all orders up to that one are free, and their answers have come. */
bool orders_are_settled(const struct target *target, uint64_t number);
