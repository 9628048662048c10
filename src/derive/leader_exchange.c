#include "derive/leader_exchange.h"

#include "base/memory.h"
#include "engine/jobs/jobs.h"
#include "object/error.h"
#include "transport/network.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_EARLY_CONNECTIONS = 8 };

static int gather_into(const struct leader_exchange *exchange, const void *mine, int64_t bytes, char *all) {
    const struct party *bootstrap = exchange->bootstrap;
    int64_t our_bytes = exchange->our_count * bytes, their_bytes = exchange->their_count * bytes;
    int error = MPI_SUCCESS;
    TRY(party_allgather(bootstrap, mine, bytes, all));
    if (bootstrap->group->rank == exchange->leader)
        error = exchange->conn->exchange(exchange->conn, all, our_bytes, all + our_bytes, their_bytes);
    TRY(bootstrap_bcast_error(bootstrap, exchange->leader, error, MPI_ERR_OTHER));
    return party_bcast(bootstrap, exchange->leader, all + our_bytes, their_bytes);
}

static int member_count(const struct leader_exchange *exchange) {
    return exchange->our_count + exchange->their_count;
}

int leader_exchange_allgather(const struct leader_exchange *exchange, const void *mine, size_t bytes,
                              void **all) {
    void *gathered = memory_resize(NULL, (size_t)member_count(exchange), bytes);
    int error = gather_into(exchange, mine, (int64_t)bytes, gathered);
    if (error)
        free(gathered);
    *all = error ? NULL : gathered;
    return error;
}

/* The jobs at a exchange, in the order of their ids, which is the same for every member. */
struct job_list {
    int count;
    int *peers; /* one of each */
};

static int place_of_job(const struct job_list *jobs, uint64_t id) {
    int place = 0;
    while (place < jobs->count && peer_name(jobs->peers[place]).job < id)
        place++;
    return place;
}

static struct job_list list_jobs(const struct leader_exchange *exchange) {
    struct job_list jobs = {0, memory_zeroed((size_t)member_count(exchange), sizeof(int))};
    for (int i = 0; i < member_count(exchange); i++) {
        uint64_t id = peer_name(exchange->peers[i]).job;
        int place = place_of_job(&jobs, id);
        if (place < jobs.count && peer_name(jobs.peers[place]).job == id)
            continue;
        memmove(&jobs.peers[place + 1], &jobs.peers[place], (size_t)(jobs.count++ - place) * sizeof(int));
        jobs.peers[place] = exchange->peers[i];
    }
    return jobs;
}

struct card_record {
    struct business_card card;
    uint32_t serials[]; /* for each job */
};

/* What only this member finds wrong goes to `local_error`, since the others must not be left waiting. */
static int exchange_cards(const struct leader_exchange *exchange, const struct job_list *jobs,
                          bool *spans_nodes, int *local_error) {
    size_t bytes = sizeof(struct card_record) + (size_t)round_up(jobs->count, 2) * sizeof(uint32_t);
    struct card_record *mine = memory_zeroed(1, bytes);
    mine->card = business_card_make();
    for (int place = 0; place < jobs->count; place++)
        mine->serials[place] = job_serial(jobs->peers[place]);
    void *all;
    int error = leader_exchange_allgather(exchange, mine, bytes, &all),
        own_place = place_of_job(jobs, job.id);
    for (int i = 0; !error && i < member_count(exchange); i++) {
        const struct card_record *theirs = address_add(all, i * (int64_t)bytes);
        *spans_nodes |= theirs->card.domain != mine->card.domain;
        if (!*local_error)
            *local_error = business_card_take(exchange->peers[i], &theirs->card, theirs->serials[own_place]);
    }
    free(all);
    free(mine);
    return error;
}

static int exchange_contacts(const struct leader_exchange *exchange) {
    struct contact mine = contact_make();
    void *all;
    TRY(leader_exchange_allgather(exchange, &mine, sizeof mine, &all));
    for (int i = 0; i < member_count(exchange); i++)
        contact_take(exchange->peers[i], (struct contact *)all + i);
    free(all);
    return MPI_SUCCESS;
}

/* It also keeps every member from sending before all know who it is. */
static int agree(const struct leader_exchange *exchange, int local_error) {
    void *all;
    TRY(leader_exchange_allgather(exchange, &(char){local_error != MPI_SUCCESS}, 1, &all));
    const char *failed = memchr(all, 1, (size_t)member_count(exchange));
    int position = failed ? (int)(failed - (char *)all) : -1;
    free(all);
    if (local_error || position < 0)
        return local_error;
    bool is_ours = position < exchange->our_count;
    return error_new(MPI_ERR_OTHER, "rank %d of the %s group cannot reach the other job",
                     is_ours ? position : position - exchange->our_count, is_ours ? "local" : "remote");
}

static int start_network(void) {
    int failure = network_start_thread();
    return failure ? error_new(MPI_ERR_OTHER, "cannot start the network thread: %s", strerror(failure))
                   : MPI_SUCCESS;
}

int leader_exchange_connect(const struct leader_exchange *exchange) {
    struct job_list jobs = list_jobs(exchange);
    bool spans_nodes = false;
    int local_error = MPI_SUCCESS;
    int error = jobs.count > 1 ? exchange_cards(exchange, &jobs, &spans_nodes, &local_error) : MPI_SUCCESS;
    free(jobs.peers);
    if (error || jobs.count == 1)
        return error;
    if (spans_nodes) {
        TRY(agree(exchange, local_error ? local_error : start_network()));
        TRY(exchange_contacts(exchange));
        int first = exchange->bootstrap->group->rank % exchange->their_count / MOST_EARLY_CONNECTIONS *
                    MOST_EARLY_CONNECTIONS;
        jobs_connect_to(exchange->peers + exchange->our_count + first,
                        (int)min64(exchange->their_count - first, MOST_EARLY_CONNECTIONS));
    }
    return agree(exchange, local_error);
}
