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

static void visit_if_users(struct message *message, void *argument) {
    void (*const *visit)(const struct context *, const struct sighting *) = argument;
    struct sighting sighting = sighting_of(&message->arrival);
    if (sighting.tag >= 0)
        (*visit)(message->context, &sighting);
}

void watcher_visit_unreceived(void (*visit)(const struct context *, const struct sighting *)) {
    for (uint32_t i = 0, count = load_acquire(&lane_count); i < count; i++) {
        lane_lock(lanes[i]);
        messages_each(lanes[i], visit_if_users, &visit);
        lane_unlock(lanes[i]);
    }
}
