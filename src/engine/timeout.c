/* TERN_PROGRESS_TIMEOUT: a wait that lasts that long says what it waits for, and one that lasts twice as long
 * fails. */
#include "base/call.h"
#include "base/clock.h"
#include "boot/boot.h"
#include "engine/protocol.h"
#include "engine/vigil.h"
#include "object/error.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

static void print_wait(const struct description *wait, void *heading) {
    char peer[32] = "";
    if (wait->peer >= 0)
        snprintf(peer, sizeof peer, "rank %d", wait->peer);
    dprintf(STDOUT_FILENO, "    %s %s%s%s\n", (const char *)heading, wait->before, peer, wait->after);
}

static void print_note(const char *text, void *unused) {
    (void)unused;
    dprintf(STDOUT_FILENO, "    %s\n", text);
}

static void print_report(const struct waiter *waiter) {
    fflush(stdout);
    dprintf(STDOUT_FILENO, "tern: rank %d has waited %" PRId64 " s in %s:\n", job.rank,
            settings.progress_timeout, own_call.name ? own_call.name : "MPI");
    describe_waiter(waiter, &(struct describer){print_wait, print_note, "it waits for"});
    describe_pending(waiter, &(struct describer){print_wait, print_note, "pending:"});
    call_print_stack(STDOUT_FILENO);
}

static int timeout_error(void) {
    return error_new(MPI_ERR_OTHER, "gave up after waiting %" PRId64 " s, twice TERN_PROGRESS_TIMEOUT",
                     2 * settings.progress_timeout);
}

static bool is_awaited(const struct waiter *waiter, const struct transfer *transfer) {
    bool awaits_library = waiter->ready != NULL;
    for (int i = 0; i < waiter->request_count; i++) {
        const struct request *request = waiter->requests[i];
        if (request && (transfer == transfer_of(request) || transfer->parent == transfer_of(request)))
            return true;
        awaits_library |= request && transfer_of(request)->stage == STAGE_IDLE;
    }
    /* Nothing says which latch belongs to which operation. */
    return awaits_library && transfer->request.latch;
}

struct giving_up {
    const struct waiter *waiter;
    bool has_failed_one;
};

/* Data that has begun to move is left to arrive, since the link could not go on without its end. */
static void give_up_on(struct transfer *transfer, void *argument) {
    struct giving_up *giving_up = argument;
    bool is_unsent = transfer->stage == STAGE_QUEUED_MESSAGE || transfer->stage == STAGE_QUEUED_OFFER;
    if (!(transfer_awaits_message(transfer) || is_unsent || transfer->stage == STAGE_OFFERED) ||
        !is_awaited(giving_up->waiter, transfer))
        return;
    transfer_withdraw(transfer, timeout_error());
    giving_up->has_failed_one = true;
}

bool timeout_check(struct waiter *waiter) {
    int64_t now = clock_nanoseconds(), limit = settings.progress_timeout * 1000000000;
    if (!waiter->began)
        waiter->began = now;
    if (now - waiter->began >= limit && !waiter->has_reported) {
        waiter->has_reported = true;
        print_report(waiter);
    }
    if (now - waiter->began < 2 * limit)
        return false;
    /* Only a caller that names peers is prepared for its condition never to come true. */
    if (waiter->ready && waiter->peers) {
        waiter->error = timeout_error();
        return true;
    }
    struct giving_up giving_up = {waiter, false};
    for (uint64_t left = waiter->own_lanes; left; left &= left - 1) {
        struct lane *lane = lanes[__builtin_ctzll(left)];
        lane_lock(lane);
        transfers_each(lane, give_up_on, &giving_up);
        lane_unlock(lane);
    }
    return giving_up.has_failed_one;
}
