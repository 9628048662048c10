/* The addresses and secrets of processes of other jobs. */
#include "transport/connect/connect.h"

#include "base/memory.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static pthread_mutex_t contacts_lock = PTHREAD_MUTEX_INITIALIZER;
static struct peer_contact *contacts;

static struct peer_contact **place_of_contact(struct process_name peer) {
    struct peer_contact **place = &contacts;
    while (*place && !name_equals((*place)->peer, peer))
        place = &(*place)->next;
    return place;
}

void network_add_contact(struct process_name peer, const char *address,
                         const uint8_t secret[BOOT_SECRET_BYTES]) {
    pthread_mutex_lock(&contacts_lock);
    struct peer_contact **place = place_of_contact(peer);
    if (!*place)
        *place = memory_zeroed(1, sizeof **place);
    (*place)->peer = peer;
    snprintf((*place)->address, sizeof(*place)->address, "%s", address);
    memcpy((*place)->secret, secret, sizeof(*place)->secret);
    pthread_mutex_unlock(&contacts_lock);
}

void network_drop_contacts(uint64_t job_id) {
    pthread_mutex_lock(&contacts_lock);
    for (struct peer_contact **place = &contacts, *known; (known = *place);)
        if (known->peer.job == job_id) {
            *place = known->next;
            free(known);
        } else {
            place = &known->next;
        }
    pthread_mutex_unlock(&contacts_lock);
}

struct peer_contact *contact_copy(struct process_name peer) {
    pthread_mutex_lock(&contacts_lock);
    const struct peer_contact *known = *place_of_contact(peer);
    struct peer_contact *copy = known ? memory_copy(known, sizeof *known) : NULL;
    pthread_mutex_unlock(&contacts_lock);
    return copy;
}
