/* TERN_PROGRESS_TIMEOUT: a wait that lasts that long says what it waits for, and one that lasts twice as long
 * fails. */
#include "base/call.h"
#include "base/log.h"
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
    log_print(STDOUT_FILENO, "    %s %s%s%s\n", (const char *)heading, wait->before, peer, wait->after);
}

static void print_note(const char *text, void *unused) {
    (void)unused;
    log_print(STDOUT_FILENO, "    %s\n", text);
}

static void print_report(const struct waiter *waiter) {
    log_flush_stdout();
    log_print(STDOUT_FILENO, "tern: rank %d has waited %" PRId64 " s in %s:\n", job.rank,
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

static void give_up_on(struct transfer *transfer, void *argument) {
    struct giving_up *giving_up = argument;
    if (is_awaited(giving_up->waiter, transfer))
        giving_up->has_failed_one |= transfer_abandon(transfer, timeout_error());
}

bool timeout_check(struct waiter *waiter) {
    if (!waiter->limit.charged_until)
        waiter->limit = deadline_after_seconds(settings.progress_timeout);
    if (!deadline_has_passed(&waiter->limit))
        return false;
    if (!waiter->has_reported) {
        waiter->has_reported = true;
        print_report(waiter);
        waiter->limit = deadline_after_seconds(settings.progress_timeout);
        return false;
    }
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
