#include "engine/watch.h"

#include "engine/protocol.h"

const struct watcher *watcher;

/* Helper threads may be running already, and read these under a lane's lock. */
void watcher_set(const struct watcher *chosen) {
    uint32_t count = load_acquire(&lane_count);
    for (uint32_t i = 0; i < count; i++)
        lane_lock(lanes[i]);
    watcher = chosen;
    for (uint32_t i = 0; i < count; i++)
        lane_unlock(lanes[i]);
}

void watch_begin(struct lane *lane, const struct envelope *send) {
    lane_lock(lane);
    lane->watched_calls++;
    if (send)
        link_to(lane, send->peer, send->route.lane)->allowance = -1;
    lane_unlock(lane);
}

void watch_end(struct lane *lane) {
    lane_lock(lane);
    lane->watched_calls--;
    lane_unlock(lane);
}

static struct sighting sighting_of(const struct arrival *arrival) {
    return (struct sighting){arrival->link->peer, arrival->source, arrival->tag, arrival->offer.bytes,
                             arrival->note};
}

NOINLINE void watch_arrival(const struct arrival *arrival, const struct transfer *receive) {
    struct sighting message = sighting_of(arrival);
    if (watcher && receive)
        watcher->matched(&receive->request, &message);
    else if (watcher)
        watcher->dropped(&message);
}

static void visit_arrivals(const struct context *context,
                           void (*visit)(const struct context *, const struct sighting *)) {
    list_each (node, &context->arrivals) {
        struct sighting message = sighting_of(&container_of(node, struct message, in_arrivals)->arrival);
        if (message.tag >= 0)
            visit(context, &message);
    }
}

void watcher_visit_unreceived(void (*visit)(const struct context *, const struct sighting *)) {
    for (uint32_t i = 0, count = load_acquire(&lane_count); i < count; i++) {
        struct lane *lane = lanes[i];
        lane_lock(lane);
        for (uint32_t slot = 0; slot < lane->contexts.count; slot++)
            if (lane->contexts.slots[slot].context)
                visit_arrivals(lane->contexts.slots[slot].context, visit);
        lane_unlock(lane);
    }
}
