#include "engine/engine.h"

#include "base/settings.h"
#include "base/topology.h"
#include "boot/boot.h"
#include "engine/neighbor.h"
#include "engine/remote.h"
#include "engine/stall.h"
#include "engine/wait.h"
#include "transport/shm/cma.h"
#include "transport/shm/handover.h"

struct segment *own_segment;
struct member *own_member;
struct mailbox *own_mailbox;

static void join_node(void) {
    own_segment = handover_obtain_segment();
    own_member = &own_segment->header->members[job.local_rank];
    own_mailbox = segment_mailbox(own_segment, job.local_rank);
    own_member->numa_node = settings.numa_copies && job.local_size > 1 ? topology_numa_node() : -1;
    doorbell_open(&own_member->doorbell);
    cma_open(own_member, job.id * UINT64_C(0x9e3779b97f4a7c15) + (uint64_t)job.rank + 1, job.launcher_pid);
}

void engine_start(void) {
    boot_start();
    if (!own_segment) {
        join_node();
        peers_start();
        lanes_start();
    }
    store_release(&own_member->state, MEMBER_RUNNING);
    remote_set_stopped(false);
}

void engine_connect(void) {
    if (job.node_count > 1)
        remote_start();
}

static void note_if_unsent(struct transfer *transfer, void *is_drained) {
    if (transfer->stage <= STAGE_CANCELLING && !link_peer_has_stopped(transfer->link))
        *(bool *)is_drained = false;
}

static bool lane_is_drained(void *argument) {
    struct lane *lane = argument;
    lane_lock(lane);
    bool is_drained = list_is_empty(&lane->finished_orphans);
    list_each (node, &lane->blocked_links)
        is_drained &= link_peer_has_stopped(container_of(node, struct link, in_blocked));
    if (is_drained)
        transfers_each(lane, note_if_unsent, &is_drained);
    lane_unlock(lane);
    return is_drained;
}

/* The fixed contexts serve again if MPI is started again. */
static void drop_unless_fixed(struct message *message, void *unused) {
    (void)unused;
    if (!route_is_fixed(message->context->route))
        message_drop(message);
}

static void say_goodbye(struct link *link, void *unused) {
    (void)unused;
    link_say_goodbye(link, false);
}

static bool controls_have_left(void *argument) {
    struct lane *lane = argument;
    bool have_left = true;
    lane_lock(lane);
    list_each (node, &lane->blocked_links) {
        const struct link *link = container_of(node, struct link, in_blocked);
        have_left &= list_is_empty(&link->controls) || link_peer_has_stopped(link);
    }
    lane_unlock(lane);
    return have_left;
}

/* Tells each sender what became of its messages, which it needs to know if it cancels one later. */
static void lane_say_goodbye(struct lane *lane) {
    lane_lock(lane);
    messages_each(lane, drop_unless_fixed, NULL);
    links_each(lane, say_goodbye, NULL);
    lane_unlock(lane);
    wait_until(lane, controls_have_left, lane, NULL);
}

void engine_stop(void) {
    stall_excuse(1); /* word that a peer has stopped may be on its way, and that is no packet */
    for (uint32_t i = 0; i < load_acquire(&lane_count); i++)
        lane_say_goodbye(lanes[i]);
    /* Said before the sends have drained, or two processes that each hold a message that the other never
     * receives would wait for good. */
    store_release(&own_member->state, MEMBER_STOPPED);
    peers_announce_departure();
    segments_signal(DOORBELL_ANY);
    remote_set_stopped(true);
    for (uint32_t i = 0; i < load_acquire(&lane_count); i++)
        wait_until(lanes[i], lane_is_drained, lanes[i], NULL);
    remote_drain();
    stall_excuse(-1);
}
