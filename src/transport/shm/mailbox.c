#include "transport/shm/mailbox.h"

#include "base/cpu/copy.h"
#include "base/sync/backoff.h"
#include "transport/shm/segment.h"

enum { LARGEST_RUN = 2048 }; /* above which two copies cost more than the system call */

/* True for one of those who try: the owner's threads, to take the request, and the sender, to withdraw it. */
static bool decide(struct mailbox *mailbox, uint64_t request) {
    uint64_t earlier = request - MAILBOX_FIRST_REQUEST;
    return atomic_compare_exchange_strong(&mailbox->decided, &earlier, earlier + 1);
}

void mailbox_serve(struct mailbox *own) {
    uint64_t state = load_acquire(&own->state);
    if (state == MAILBOX_UNWATCHED)
        atomic_compare_exchange_strong(&own->state, &state, MAILBOX_WATCHED);
    if (state < MAILBOX_FIRST_REQUEST || !decide(own, state))
        return;
    const struct iovec *end = own->runs + own->run_count;
    char *data = (char *)end;
    for (const struct iovec *run = own->runs; run < end; data += run++->iov_len)
        copy_bytes(own->writes ? run->iov_base : data, own->writes ? data : run->iov_base, run->iov_len);
    store_release(&own->state, MAILBOX_WATCHED);
}

/* A request that has been taken cannot be withdrawn, but its owner waits for nothing until it is done. */
static bool send_and_await(struct mailbox *other, const struct member *owner, struct mailbox *own) {
    uint64_t request = MAILBOX_FIRST_REQUEST + other->sent++;
    struct backoff backoff = {0};
    store_release(&other->state, request);
    while (load_acquire(&other->state) != MAILBOX_WATCHED) {
        mailbox_poll(own);
        if (backoff_spin(&backoff))
            continue;
        if (decide(other, request) || load_acquire(&owner->state) == MEMBER_FAILED) {
            store_release(&other->state, MAILBOX_UNWATCHED);
            return false;
        }
        backoff_pause(&backoff);
    }
    return true;
}

bool mailbox_copy(struct mailbox *other, const struct member *owner, struct mailbox *own, struct iovec here,
                  const struct iovec *there, int64_t count, bool writes) {
    size_t list_bytes = (size_t)count * sizeof *there;
    if (here.iov_len > (size_t)count * LARGEST_RUN || list_bytes + here.iov_len > sizeof other->runs ||
        load_relaxed(&other->state) == MAILBOX_UNWATCHED || atomic_exchange(&other->has_sender, true))
        return false;
    bool is_done = load_acquire(&other->state) == MAILBOX_WATCHED;
    if (is_done) {
        copy_bytes(other->runs, there, list_bytes);
        if (writes)
            copy_bytes(other->runs + count, here.iov_base, here.iov_len);
        other->run_count = (uint16_t)count;
        other->writes = writes;
        is_done = send_and_await(other, owner, own);
    }
    if (is_done && !writes)
        copy_bytes(here.iov_base, other->runs + count, here.iov_len);
    store_release(&other->has_sender, false);
    return is_done;
}
