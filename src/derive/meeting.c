#include "derive/meeting.h"

#include "base/memory.h"
#include "engine/jobs/jobs.h"
#include "object/error.h"
#include "transport/network.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_KEPT_IN_TOUCH = 8 };

static int gather_into(const struct meeting *meeting, const void *mine, int64_t bytes, char *all) {
    const struct party *party = meeting->party;
    int64_t our_bytes = meeting->our_count * bytes, their_bytes = meeting->their_count * bytes;
    int error = MPI_SUCCESS;
    TRY(party_allgather(party, mine, bytes, all));
    if (party->group->rank == meeting->leader)
        error = meeting->bridge->exchange(meeting->bridge, all, our_bytes, all + our_bytes, their_bytes);
    TRY(party_follow_leader(party, meeting->leader, error, MPI_ERR_OTHER));
    return party_bcast(party, meeting->leader, all + our_bytes, their_bytes);
}

static int member_count(const struct meeting *meeting) {
    return meeting->our_count + meeting->their_count;
}

int meeting_gather(const struct meeting *meeting, const void *mine, size_t bytes, void **all) {
    void *gathered = memory_resize(NULL, (size_t)member_count(meeting), bytes);
    int error = gather_into(meeting, mine, (int64_t)bytes, gathered);
    if (error)
        free(gathered);
    *all = error ? NULL : gathered;
    return error;
}

/* The jobs at a meeting, in the order of their ids, which is the same for every member. */
struct jobs {
    int count;
    int *peers; /* one of each */
};

static int place_of_job(const struct jobs *jobs, uint64_t id) {
    int place = 0;
    while (place < jobs->count && peer_name(jobs->peers[place]).job < id)
        place++;
    return place;
}

static struct jobs list_jobs(const struct meeting *meeting) {
    struct jobs jobs = {0, memory_zeroed((size_t)member_count(meeting), sizeof(int))};
    for (int i = 0; i < member_count(meeting); i++) {
        uint64_t id = peer_name(meeting->peers[i]).job;
        int place = place_of_job(&jobs, id);
        if (place < jobs.count && peer_name(jobs.peers[place]).job == id)
            continue;
        memmove(&jobs.peers[place + 1], &jobs.peers[place], (size_t)(jobs.count++ - place) * sizeof(int));
        jobs.peers[place] = meeting->peers[i];
    }
    return jobs;
}

struct presentation {
    struct business_card card;
    uint32_t serials[]; /* for each job */
};

/* What only this member finds wrong goes to `objection`, since the others must not be left waiting. */
static int trade_cards(const struct meeting *meeting, const struct jobs *jobs, bool *spans_nodes,
                       int *objection) {
    size_t bytes = sizeof(struct presentation) + (size_t)round_up(jobs->count, 2) * sizeof(uint32_t);
    struct presentation *mine = memory_zeroed(1, bytes);
    mine->card = business_card_make();
    for (int place = 0; place < jobs->count; place++)
        mine->serials[place] = job_serial(jobs->peers[place]);
    void *all;
    int error = meeting_gather(meeting, mine, bytes, &all), own_place = place_of_job(jobs, job.id);
    for (int i = 0; !error && i < member_count(meeting); i++) {
        const struct presentation *theirs = address_add(all, i * (int64_t)bytes);
        *spans_nodes |= theirs->card.domain != mine->card.domain;
        if (!*objection)
            *objection = business_card_take(meeting->peers[i], &theirs->card, theirs->serials[own_place]);
    }
    free(all);
    free(mine);
    return error;
}

static int trade_contacts(const struct meeting *meeting) {
    struct contact mine = contact_make();
    void *all;
    TRY(meeting_gather(meeting, &mine, sizeof mine, &all));
    for (int i = 0; i < member_count(meeting); i++)
        contact_take(meeting->peers[i], (struct contact *)all + i);
    free(all);
    return MPI_SUCCESS;
}

/* It also keeps every member from sending before all know who it is. */
static int agree(const struct meeting *meeting, int objection) {
    void *all;
    TRY(meeting_gather(meeting, &(char){objection != MPI_SUCCESS}, 1, &all));
    const char *objector = memchr(all, 1, (size_t)member_count(meeting));
    int position = objector ? (int)(objector - (char *)all) : -1;
    free(all);
    if (objection || position < 0)
        return objection;
    bool is_ours = position < meeting->our_count;
    return error_new(MPI_ERR_OTHER, "rank %d of the %s group cannot reach the other job",
                     is_ours ? position : position - meeting->our_count, is_ours ? "local" : "remote");
}

static int start_network(void) {
    int failure = network_start_thread();
    return failure ? error_new(MPI_ERR_OTHER, "cannot start the network thread: %s", strerror(failure))
                   : MPI_SUCCESS;
}

int meeting_acquaint(const struct meeting *meeting) {
    struct jobs jobs = list_jobs(meeting);
    bool spans_nodes = false;
    int objection = MPI_SUCCESS;
    int error = jobs.count > 1 ? trade_cards(meeting, &jobs, &spans_nodes, &objection) : MPI_SUCCESS;
    free(jobs.peers);
    if (error || jobs.count == 1)
        return error;
    if (spans_nodes) {
        TRY(agree(meeting, objection ? objection : start_network()));
        TRY(trade_contacts(meeting));
        int first =
            meeting->party->group->rank % meeting->their_count / MOST_KEPT_IN_TOUCH * MOST_KEPT_IN_TOUCH;
        jobs_connect_to(meeting->peers + meeting->our_count + first,
                        (int)min64(meeting->their_count - first, MOST_KEPT_IN_TOUCH));
    }
    return agree(meeting, objection);
}
