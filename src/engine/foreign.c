#include "engine/foreign.h"

#include "base/clock.h"
#include "base/memory.h"
#include "boot/site.h"
#include "boot/spawn.h"
#include "engine/jobs.h"
#include "engine/pace.h"
#include "engine/remote.h"
#include "engine/stall.h"
#include "engine/wait.h"
#include "object/error.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { LARGEST_JOB = 1 << 24 };

struct known_job *_Atomic first_known_job;
_Atomic int foreigners_on_machine, foreigners_on_node;

/* Guards every change to the table. A lane's lock may be taken under it. */
static struct mutex jobs_lock;
static uint32_t last_serial;
static int jobs_in_use;
static _Atomic uint64_t *_Atomic site_of_own_node; /* as far as cards have told */

#define each_known_job(known)                                             \
    for (struct known_job *known = load_acquire(&first_known_job); known; \
         known = load_acquire(&(known)->next))

int jobs_find_peer(struct process_name name) {
    if (likely(name.job == job.id))
        return name.rank;
    each_known_job (known)
        if (load_acquire(&known->serial) && load_relaxed(&known->id) == name.job)
            return name.rank < known->size ? known->first_peer + name.rank : -1;
    return -1;
}

uint32_t jobs_era_with(int peer) {
    return peer < job.size ? 0 : foreign_serial(peer) + foreigner_of(peer)->serial_there;
}

int jobs_own_node_at(uint64_t site) {
    _Atomic uint64_t *sites = load_acquire(&site_of_own_node);
    for (int node = 0; sites && site && node < job.node_count; node++)
        if (load_relaxed(&sites[node]) == site)
            return node;
    return -1;
}

/* Failures */

void jobs_fail_peer(int peer, const char *reason) {
    char *copy = memory_copy_text(reason);
    if (atomic_compare_exchange_strong(&foreigner_of(peer)->failure, &(char *){NULL}, copy))
        peers_announce_failure();
    else
        free(copy);
}

/* The state is read last, since a process that ends in order stops first. */
static bool has_died(struct neighbor neighbor) {
    return !segment_is_attended(neighbor.segment, neighbor.index) &&
           load_acquire(&neighbor.segment->header->members[neighbor.index].state) != MEMBER_STOPPED;
}

void jobs_look_for_dead(void) {
    static _Atomic int64_t next_look;
    int64_t now = clock_nanoseconds();
    if (now < load_relaxed(&next_look))
        return;
    store_relaxed(&next_look, now + JOBS_WATCH_NS / 2);
    mutex_lock(&jobs_lock);
    each_known_job (known)
        for (int rank = 0; known->uses && rank < known->size; rank++) {
            if (known->foreigners[rank].neighbor.segment && has_died(known->foreigners[rank].neighbor))
                jobs_fail_peer(known->first_peer + rank, "it ended without finalizing or disconnecting");
            else if (peer_has_stopped(known->first_peer + rank))
                peers_announce_departure();
        }
    mutex_unlock(&jobs_lock);
}

/* Forgetting */

static void count_foreigner(const struct foreigner *foreigner, int change) {
    atomic_fetch_add(&foreigners_on_machine, foreigner->is_on_machine ? change : 0);
    atomic_fetch_add(&foreigners_on_node, foreigner->neighbor.segment ? change : 0);
    own_pace.mode = PACE_UNDECIDED;
}

/* Returns whether it returned true for every lane. */
static bool in_each_lane(bool (*act)(struct lane *, struct peer_range), struct peer_range peers) {
    bool all = true;
    for (uint32_t i = 0; i < load_acquire(&lane_count); i++) {
        lane_lock(lanes[i]);
        all &= act(lanes[i], peers);
        lane_unlock(lanes[i]);
    }
    return all;
}

static void forget_if_settled(struct known_job *known) {
    struct peer_range peers = {known->first_peer, known->size};
    if (!in_each_lane(links_are_settled, peers))
        return;
    store_release(&known->serial,
                  ++last_serial); /* so that the other side retires its ends if they meet again */
    in_each_lane(links_say_goodbye, peers);
    if (!in_each_lane(links_are_settled, peers))
        return;
    store_release(&known->serial, 0);
    in_each_lane(links_close, peers);
    for (int rank = 0; rank < known->size; rank++) {
        struct foreigner *foreigner = &known->foreigners[rank];
        count_foreigner(foreigner, -1);
        foreigner->site = 0;
        foreigner->serial_there = 0;
        foreigner->neighbor.segment = NULL;
        foreigner->is_on_machine = false;
        store_relaxed(&foreigner->cma_access, 0);
        free(atomic_exchange(&foreigner->failure, NULL));
    }
    if (known->segment)
        segment_close(known->segment);
    known->segment = NULL;
    if (remote_is_on())
        network_forget(load_relaxed(&known->id));
}

/* A job that still had packets to get when its last use ended is forgotten along with a later one. */
static void forget_unused(void) {
    each_known_job (known)
        if (!known->uses && load_relaxed(&known->serial))
            forget_if_settled(known);
}

/* Counting */

static bool is_vacant(const struct known_job *known) {
    return !known->mentions && !load_relaxed(&known->serial);
}

/* Capacities are powers of two, so that jobs of ever new sizes do not add ever new entries. */
static struct known_job *take_entry(int size) {
    struct known_job *_Atomic *end = &first_known_job;
    int first_peer = job.size, capacity = 1;
    while (capacity < size)
        capacity *= 2;
    each_known_job (known) {
        if (is_vacant(known) && known->capacity == capacity)
            return known;
        first_peer += known->capacity;
        end = &known->next;
    }
    struct known_job *added = memory_zeroed(1, sizeof *added + (size_t)capacity * sizeof(struct foreigner));
    added->first_peer = first_peer;
    added->capacity = capacity;
    store_release(end, added);
    return added;
}

static struct known_job *find_or_add(struct process_name name) {
    each_known_job (known)
        if (!is_vacant(known) && load_relaxed(&known->id) == name.job)
            return known->size == name.job_size ? known : NULL;
    struct known_job *known = take_entry(name.job_size);
    store_relaxed(&known->id, name.job);
    known->size = name.job_size;
    return known;
}

static void count_job_in_use(int change) {
    jobs_in_use += change;
    stall_excuse(change);
    boot_set_connected(jobs_in_use > 0);
}

static void add_use(struct known_job *known) {
    if (!load_relaxed(&known->serial))
        store_release(&known->serial, ++last_serial);
    if (known->uses++ == 0)
        count_job_in_use(1);
}

int foreign_use_by_name(struct process_name name) {
    if (name.rank < 0 || name.rank >= name.job_size || name.job_size > LARGEST_JOB)
        return -1;
    if (name.job == job.id)
        return name.job_size == job.size ? name.rank : -1;
    mutex_lock(&jobs_lock);
    struct known_job *known = find_or_add(name);
    if (known)
        add_use(known);
    mutex_unlock(&jobs_lock);
    return known ? known->first_peer + name.rank : -1;
}

void foreign_use(int peer) {
    if (peer < job.size)
        return;
    mutex_lock(&jobs_lock);
    add_use(job_of_peer(peer));
    mutex_unlock(&jobs_lock);
}

void foreign_end_use(int peer) {
    if (peer < job.size)
        return;
    mutex_lock(&jobs_lock);
    if (--job_of_peer(peer)->uses == 0) {
        count_job_in_use(-1);
        forget_unused();
    }
    mutex_unlock(&jobs_lock);
}

static void count_mention(int peer, int change) {
    if (peer < job.size)
        return;
    mutex_lock(&jobs_lock);
    job_of_peer(peer)->mentions += change;
    mutex_unlock(&jobs_lock);
}

void foreign_mention(int peer) {
    count_mention(peer, 1);
}

void foreign_end_mention(int peer) {
    count_mention(peer, -1);
}

/* Meeting */

uint32_t foreign_serial(int peer) {
    return peer < job.size ? 0 : load_relaxed(&job_of_peer(peer)->serial);
}

struct card foreign_own_card(void) {
    segment_attend(own_segment, job.local_rank);
    return (struct card){.machine = site_of_machine(),
                         .site = site_of_node(),
                         .segment_inode = segment_inode(own_segment),
                         .pid = getpid(),
                         .segment_fd = own_segment->fd,
                         .local_rank = job.local_rank,
                         .local_size = job.local_size};
}

/* Processes would disagree on who shares memory, and wait for each other in different places. */
static int sites_clash(void) {
    return error_new(MPI_ERR_OTHER, "the launcher has put two hosts of one job on this machine, and does not "
                                    "name them; TERN_NO_LOCAL=1 lets such jobs connect");
}

static int note_own_site(int node, uint64_t site) {
    int earlier = jobs_own_node_at(site);
    if (earlier >= 0)
        return earlier == node ? MPI_SUCCESS : sites_clash();
    if (!load_relaxed(&site_of_own_node))
        store_release(&site_of_own_node,
                      (_Atomic uint64_t *)memory_zeroed((size_t)job.node_count, sizeof(uint64_t)));
    store_relaxed(&load_relaxed(&site_of_own_node)[node], site);
    return MPI_SUCCESS;
}

static int share_memory(struct known_job *known, const struct card *card) {
    if (known->segment && segment_inode(known->segment) != card->segment_inode)
        return sites_clash();
    if (card->local_rank < 0 || card->local_rank >= card->local_size || card->local_size > known->size ||
        (known->segment && known->segment->member_count != card->local_size))
        return error_new(MPI_ERR_OTHER, "a process of the other job gave an impossible place on this node");
    if (!known->segment)
        known->segment = segment_open_of(card->pid, card->segment_fd, card->segment_inode, card->local_size);
    if (!known->segment)
        return error_new(MPI_ERR_OTHER, "cannot open the shared memory of process %d, of the other job: %s",
                         card->pid, strerror(errno));
    return MPI_SUCCESS;
}

static int introduce(int peer, const struct card *card, uint32_t serial) {
    struct known_job *known = job_of_peer(peer);
    struct foreigner *foreigner = foreigner_of(peer);
    if (!foreigner->site) {
        if (card->site == site_of_node()) {
            TRY(share_memory(known, card));
            foreigner->neighbor = (struct neighbor){known->segment, card->local_rank};
        }
        foreigner->site = card->site;
        foreigner->is_on_machine = card->machine == site_of_machine();
        count_foreigner(foreigner, 1);
    }
    if (foreigner->serial_there == serial)
        return MPI_SUCCESS;
    if (foreigner->serial_there)
        in_each_lane(links_retire, (struct peer_range){peer, 1});
    foreigner->serial_there = serial;
    return MPI_SUCCESS;
}

int foreign_take_card(int peer, const struct card *card, uint32_t serial) {
    int error = MPI_SUCCESS;
    mutex_lock(&jobs_lock);
    if (peer < job.size)
        error = note_own_site(boot_node_of(peer), card->site);
    else
        error = introduce(peer, card, serial);
    mutex_unlock(&jobs_lock);
    return error;
}

struct contact foreign_own_contact(void) {
    struct contact contact = {0};
    remote_start();
    snprintf(contact.address, sizeof contact.address, "%s", network_address());
    memcpy(contact.secret, job.secret, sizeof contact.secret);
    return contact;
}

void foreign_take_contact(int peer, const struct contact *contact) {
    if (peer >= job.size && !peer_is_local(peer) && memchr(contact->address, '\0', sizeof contact->address))
        network_introduce(peer_name(peer), contact->address, contact->secret);
}

struct peer_list {
    const int *peers;
    int count;
};

static bool are_all_dialled(void *argument) {
    const struct peer_list *list = argument;
    bool all = true;
    lane_lock(lanes[0]);
    for (int i = 0; i < list->count; i++)
        if (list->peers[i] >= job.size && !peer_is_local(list->peers[i]))
            all &= !channel_is_dialling(link_to(lanes[0], list->peers[i], 0)->channel);
    lane_unlock(lanes[0]);
    return all;
}

void foreign_keep_in_touch(const int *peers, int count) {
    wait_until(lanes[0], are_all_dialled, &(struct peer_list){peers, count}, NULL);
}
