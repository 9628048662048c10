/* Which peers have failed or finalized. mpiexec marks a local rank of this job in shared memory. This process
 * finds out about the others by itself. */
#include "base/clock.h"
#include "base/memory.h"
#include "boot/boot.h"
#include "engine/peer/table.h"
#include "object/error.h"
#include "transport/network.h"

#include <stdlib.h>

/* A rank of this job on another node. */
struct failed_rank {
    int peer;
    const char *reason;
    struct failed_rank *next;
};

static struct failed_rank *_Atomic failed_ranks;

static const char *failure_reason(int peer) {
    if (peer >= job.size)
        return load_acquire(&other_process_of(peer)->failure);
    for (const struct failed_rank *failed = load_acquire(&failed_ranks); failed; failed = failed->next)
        if (failed->peer == peer)
            return failed->reason;
    return NULL;
}

void peer_record_failure(int peer, const char *reason) {
    if (failure_reason(peer))
        return;
    char *copy = memory_copy_text(reason);
    if (peer < job.size) {
        struct failed_rank *failed = memory_copy(&(struct failed_rank){peer, copy, NULL}, sizeof *failed);
        while (!atomic_compare_exchange_weak(&failed_ranks, &failed->next, failed)) {
        }
    } else if (!atomic_compare_exchange_strong(&other_process_of(peer)->failure, &(char *){NULL}, copy)) {
        free(copy);
    }
    atomic_fetch_add(&own_segment->header->failures, 1);
    doorbell_ring(&own_member->doorbell, UINT32_MAX);
}

bool peer_has_failed(int peer) {
    if (peer < job.size && peer_is_local(peer))
        return load_acquire(&peer_member(peer)->state) == MEMBER_FAILED;
    return failure_reason(peer) != NULL;
}

bool peer_has_stopped(int peer) {
    return peer_is_local(peer) &&
           (load_acquire(&peer_member(peer)->state) >= MEMBER_STOPPED || peer_has_failed(peer));
}

uint32_t peers_failure_count(void) {
    return load_acquire(&own_segment->header->failures);
}

uint32_t peers_departure_count(void) {
    return load_acquire(&own_segment->header->departures) + load_acquire(&network_departures);
}

void peers_announce_departure(void) {
    atomic_fetch_add(&own_segment->header->departures, 1);
}

static int find_failed_among(const struct peer_set *set, int first, int count) {
    for (int peer = first; peer < first + count; peer++)
        if (peer_has_failed(peer) && (!set->contains || set->contains(set->set, peer)))
            return peer;
    return -1;
}

int peers_find_failed(const struct peer_set *set) {
    if (!peers_failure_count())
        return -1;
    int failed = find_failed_among(set, 0, job.size);
    each_other_job (other)
        if (failed < 0)
            failed = find_failed_among(set, other->first_peer, other->capacity);
    return failed;
}

int peer_failure_error(int peer) {
    const char *reason = failure_reason(peer);
    return error_new(MPIX_ERR_PROC_FAILED, "the process with rank %d in %s MPI_COMM_WORLD has failed%s%s",
                     peer_name(peer).rank, peer < job.size ? "its" : "another job's", reason ? ": " : "",
                     reason ? reason : "");
}

/* The state is read last, since a process that ends in order marks itself as stopped first. */
static void check_other_process(int peer) {
    struct segment_place place = peer_place(peer);
    if (!place.segment)
        return;
    bool is_alive = segment_member_is_alive(place.segment, place.index);
    if (load_acquire(&peer_member(peer)->state) == MEMBER_STOPPED)
        peers_announce_departure();
    else if (!is_alive)
        peer_record_failure(peer, "it ended without finalizing or disconnecting");
}

void other_jobs_check(void) {
    static _Atomic int64_t next_check;
    int64_t now = clock_nanoseconds();
    if (now < load_relaxed(&next_check))
        return;
    store_relaxed(&next_check, now + OTHER_JOBS_CHECK_NS / 2);
    mutex_lock(&other_jobs_lock);
    each_other_job (other)
        for (int rank = 0; load_relaxed(&other->serial) && rank < other->size; rank++)
            check_other_process(other->first_peer + rank);
    mutex_unlock(&other_jobs_lock);
}
