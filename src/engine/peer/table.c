#include "engine/peer/table.h"

#include "base/cpu/topology.h"
#include "base/settings.h"
#include "boot/boot.h"
#include "transport/shm/cma.h"
#include "transport/shm/handover.h"

struct segment *own_segment;
struct member *own_member;
struct mailbox *own_mailbox;

struct other_job *_Atomic first_other_job;
struct mutex other_jobs_lock;
_Atomic int other_processes_on_machine, other_processes_on_node;
_Atomic uint64_t *_Atomic domain_of_node;

void peers_start(void) {
    own_segment = handover_obtain_segment();
    own_member = &own_segment->header->members[job.local_rank];
    own_mailbox = segment_mailbox(own_segment, job.local_rank);
    own_member->numa_node = settings.numa_copies && job.local_size > 1 ? topology_numa_node() : -1;
    doorbell_open(&own_member->doorbell);
    cma_open(own_member, job.id * UINT64_C(0x9e3779b97f4a7c15) + (uint64_t)job.rank + 1, job.launcher_pid);
    peers_publish_cpus();
}

struct other_job *other_job_of(int peer) {
    struct other_job *other = load_acquire(&first_other_job);
    while (peer >= other->first_peer + other->capacity)
        other = load_acquire(&other->next);
    return other;
}

struct other_process *other_process_of(int peer) {
    struct other_job *other = other_job_of(peer);
    return &other->processes[peer - other->first_peer];
}

uint32_t peer_job_serial(int peer) {
    return peer < job.size ? 0 : load_relaxed(&other_job_of(peer)->serial);
}

int peer_by_name(struct process_name name) {
    if (likely(name.job == job.id))
        return name.rank;
    each_other_job (other)
        if (load_acquire(&other->serial) && load_relaxed(&other->id) == name.job)
            return name.rank < other->size ? other->first_peer + name.rank : -1;
    return -1;
}

struct process_name peer_name(int peer) {
    if (likely(peer < job.size))
        return (struct process_name){job.id, peer, job.size};
    const struct other_job *other = other_job_of(peer);
    return (struct process_name){load_relaxed(&other->id), peer - other->first_peer, other->size};
}

int node_in_domain(uint64_t domain) {
    _Atomic uint64_t *domains = load_acquire(&domain_of_node);
    for (int node = 0; domains && domain && node < job.node_count; node++)
        if (load_relaxed(&domains[node]) == domain)
            return node;
    return -1;
}

int64_t peer_node(int peer) {
    if (peer < job.size)
        return boot_node_of(peer);
    uint64_t domain = other_process_of(peer)->domain;
    int own_node = node_in_domain(domain);
    return own_node >= 0 ? own_node : job.node_count + (int64_t)(domain >> (65 - PEER_NODE_BITS));
}

bool peer_is_local(int peer) {
    if (unlikely(peer >= job.size))
        return other_process_of(peer)->place.segment != NULL;
    return job.node_count == 1 || boot_node_of(peer) == job.node;
}

struct segment_place peer_place(int peer) {
    if (unlikely(peer >= job.size))
        return other_process_of(peer)->place;
    if (!peer_is_local(peer))
        return (struct segment_place){NULL, 0};
    return (struct segment_place){own_segment, job.node_count == 1 ? peer : boot_local_rank_of(peer)};
}

struct member *peer_member(int peer) {
    struct segment_place place = peer_place(peer);
    return &place.segment->header->members[place.index];
}

static NOINLINE void wake_if_slowly(struct doorbell *doorbell, const _Atomic int64_t *awaited,
                                    int64_t store) {
    fence_full();
    if (load_acquire(&doorbell->armed) & DOORBELL_FLAG && load_relaxed(awaited) == store)
        doorbell_signal_slowly(doorbell, DOORBELL_FLAG);
}

void peer_wake_if(int peer, const _Atomic int64_t *awaited, int64_t store) {
    struct doorbell *doorbell = &peer_member(peer)->doorbell;
    if (unlikely(doorbell_may_be_armed(doorbell, DOORBELL_FLAG)))
        wake_if_slowly(doorbell, awaited, store);
}

void peer_wake(int peer) {
    doorbell_signal(&peer_member(peer)->doorbell, DOORBELL_FLAG);
}
