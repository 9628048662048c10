/* The addresses and secrets of processes of other jobs. */
#include "transport/connect/connect.h"

#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pthread_mutex_t introductions_lock = PTHREAD_MUTEX_INITIALIZER;
static struct introduction *introductions;

static struct introduction **introduction_to(struct process_name peer) {
    struct introduction **place = &introductions;
    while (*place && !name_equals((*place)->peer, peer))
        place = &(*place)->next;
    return place;
}

void network_introduce(struct process_name peer, const char *address,
                       const uint8_t secret[BOOT_SECRET_BYTES]) {
    pthread_mutex_lock(&introductions_lock);
    struct introduction **place = introduction_to(peer);
    if (!*place)
        *place = memory_zeroed(1, sizeof **place);
    (*place)->peer = peer;
    snprintf((*place)->address, sizeof(*place)->address, "%s", address);
    memcpy((*place)->secret, secret, sizeof(*place)->secret);
    pthread_mutex_unlock(&introductions_lock);
}

void network_forget(uint64_t job_id) {
    pthread_mutex_lock(&introductions_lock);
    for (struct introduction **place = &introductions, *known; (known = *place);)
        if (known->peer.job == job_id) {
            *place = known->next;
            free(known);
        } else {
            place = &known->next;
        }
    pthread_mutex_unlock(&introductions_lock);
}

struct introduction *introduction_copy(struct process_name peer) {
    pthread_mutex_lock(&introductions_lock);
    const struct introduction *known = *introduction_to(peer);
    struct introduction *copy = known ? memory_copy(known, sizeof *known) : NULL;
    pthread_mutex_unlock(&introductions_lock);
    return copy;
}
