#include "engine/peer.h"

#include "base/cpu.h"
#include "base/memory.h"
#include "boot/boot.h"
#include "engine/jobs.h"
#include "engine/lane.h"
#include "engine/neighbor.h"
#include "engine/remote.h"
#include "object/error.h"
#include "transport/shm/cma.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>

static _Atomic uint8_t *cma_access; /* by local rank */

void peers_start(void) {
    cma_access = memory_zeroed((size_t)job.local_size, sizeof *cma_access);
}

struct process_name peer_name(int peer) {
    if (likely(peer < job.size))
        return (struct process_name){job.id, peer, job.size};
    const struct known_job *known = job_of_peer(peer);
    return (struct process_name){load_relaxed(&known->id), peer - known->first_peer, known->size};
}

int64_t peer_node(int peer) {
    if (peer < job.size)
        return boot_node_of(peer);
    uint64_t site = foreigner_of(peer)->site;
    int own_node = jobs_own_node_at(site);
    return own_node >= 0 ? own_node : job.node_count + (int64_t)(site >> (65 - PEER_NODE_BITS));
}

bool peer_is_local(int peer) {
    if (unlikely(peer >= job.size))
        return foreigner_of(peer)->neighbor.segment != NULL;
    return job.node_count == 1 || boot_node_of(peer) == job.node;
}

struct neighbor peer_neighbor(int peer) {
    if (unlikely(peer >= job.size))
        return foreigner_of(peer)->neighbor;
    if (!peer_is_local(peer))
        return (struct neighbor){NULL, 0};
    return (struct neighbor){own_segment, job.node_count == 1 ? peer : boot_local_rank_of(peer)};
}

struct member *peer_member(int peer) {
    struct neighbor neighbor = peer_neighbor(peer);
    return &neighbor.segment->header->members[neighbor.index];
}

bool peer_has_failed(int peer) {
    if (peer >= job.size)
        return load_acquire(&foreigner_of(peer)->failure) != NULL;
    return peer_is_local(peer) ? load_acquire(&peer_member(peer)->state) == MEMBER_FAILED
                               : remote_failure(peer) != NULL;
}

bool peer_has_stopped(int peer) {
    return peer_is_local(peer) &&
           (load_acquire(&peer_member(peer)->state) >= MEMBER_STOPPED || peer_has_failed(peer));
}

uint32_t peers_failure_count(void) {
    return load_acquire(&own_segment->header->failures);
}

void peers_announce_failure(void) {
    atomic_fetch_add(&own_segment->header->failures, 1);
    doorbell_ring(&own_member->doorbell, UINT32_MAX);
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
    for (struct known_job *known = load_acquire(&first_known_job); known && failed < 0;
         known = load_acquire(&known->next))
        failed = find_failed_among(set, known->first_peer, known->capacity);
    return failed;
}

int peer_failure_error(int peer) {
    const char *reason = peer < job.size ? remote_failure(peer) : load_acquire(&foreigner_of(peer)->failure);
    return error_new(MPIX_ERR_PROC_FAILED, "the process with rank %d in %s MPI_COMM_WORLD has failed%s%s",
                     peer_name(peer).rank, peer < job.size ? "its" : "another job's", reason ? ": " : "",
                     reason ? reason : "");
}

NOINLINE int peers_per_cpu(void) {
    static _Atomic int usable_cpus;
    if (unlikely(!load_relaxed(&usable_cpus))) {
        /* A rank that is bound sees only its own share; its launcher sees what the job has. */
        int allowed =
            (int)max64(cpu_count_allowed(0), job.launcher_pid ? cpu_count_allowed(job.launcher_pid) : 0);
        store_relaxed(&usable_cpus, (int)max64(1, min64(allowed, cpu_quota())));
    }
    int ranks = job.host_size + load_relaxed(&foreigners_on_machine), cpus = load_relaxed(&usable_cpus);
    return likely(ranks <= cpus) ? 1 : (ranks + cpus - 1) / cpus;
}

void peer_wake(int peer) {
    doorbell_signal(&peer_member(peer)->doorbell, DOORBELL_FLAG);
}

static enum cma_access peer_cma_access(int peer) {
    if (peer == job.rank)
        return CMA_READ_AND_WRITE;
    if (!peer_is_local(peer))
        return CMA_DENIED;
    _Atomic uint8_t *access =
        peer < job.size ? &cma_access[peer_neighbor(peer).index] : &foreigner_of(peer)->cma_access;
    if (unlikely(load_relaxed(access) == CMA_UNTRIED))
        store_release(access, (uint8_t)cma_probe(peer_member(peer)));
    return load_acquire(access); /* the member's pid was published to the thread that probed */
}

bool peer_can_read(int peer) {
    return peer_cma_access(peer) >= CMA_READ;
}

bool peer_can_write(int peer) {
    return peer_cma_access(peer) == CMA_READ_AND_WRITE;
}

int peer_read(int peer, void *to, uint64_t from, int64_t bytes) {
    if (peer != job.rank)
        return cma_read(peer_member(peer), to, from, bytes);
    if (bytes)
        memmove(to, (const void *)(uintptr_t)from, (size_t)bytes);
    return 0;
}

int peer_write(int peer, uint64_t to, const void *from, int64_t bytes) {
    if (peer != job.rank)
        return cma_write(peer_member(peer), to, from, bytes);
    return peer_read(peer, (void *)(uintptr_t)to, (uintptr_t)from, bytes);
}

int peer_copy_runs(int peer, struct iovec here, const struct iovec *there, int64_t count, bool writes) {
    struct neighbor neighbor = peer_neighbor(peer);
    const struct member *member = peer_member(peer);
    if (mailbox_copy(segment_mailbox(neighbor.segment, neighbor.index), member, own_mailbox, here, there,
                     count, writes))
        return 0;
    return cma_copy_runs(member, here, there, count, writes);
}

void *shared_alloc(int64_t bytes, struct shared_block *block) {
    block->bytes = max64(bytes, 1);
    block->offset = segment_allocate(own_segment, block->bytes);
    void *memory = block->offset < 0 ? NULL : shared_map(job.rank, *block);
    if (!memory && block->offset >= 0) {
        int failure = errno;
        shared_free(job.rank, *block);
        errno = failure;
    }
    return memory;
}

void *shared_map(int owner, struct shared_block block) {
    return segment_map(peer_neighbor(owner).segment, block.offset, block.bytes);
}

void shared_unmap(void *memory, struct shared_block block) {
    munmap(memory, (size_t)block.bytes);
}

void shared_free(int owner, struct shared_block block) {
    segment_deallocate(peer_neighbor(owner).segment, block.offset, block.bytes);
}
