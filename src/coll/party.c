/* Collectives among processes that have no communicator. */
#include "coll/algorithms.h"

struct gathering {
    struct comm comm;
    struct team team;
    struct schedule schedule;
};

static struct schedule *gathering_begin(struct gathering *gathering, const struct party *party) {
    struct group *group = party->group;
    gathering->comm = (struct comm){.context = party->context,
                                    .rank = group->rank,
                                    .size = group->size,
                                    .target_count = group->size,
                                    .targets = group,
                                    .context_id = party->context_id,
                                    .context_ids = party->context_ids,
                                    .group = group};
    gathering->team = team_plain(group->size, group->rank);
    schedule_init(&gathering->schedule, &gathering->comm, party->tag, false);
    return &gathering->schedule;
}

static int gathering_end(struct schedule *schedule) {
    schedule_free_scratch(schedule);
    return schedule_result(schedule);
}

int party_barrier(const struct party *party) {
    struct gathering gathering;
    struct schedule *schedule = gathering_begin(&gathering, party);
    barrier_run(schedule, &gathering.team);
    return gathering_end(schedule);
}

int party_bcast(const struct party *party, int root, void *data, int64_t bytes) {
    struct gathering gathering;
    struct schedule *schedule = gathering_begin(&gathering, party);
    if (bytes > 0)
        bcast_knomial(schedule, &gathering.team, cursor_of_bytes(data, bytes), root);
    return gathering_end(schedule);
}

int party_allgather(const struct party *party, const void *mine, int64_t bytes, void *all) {
    struct gathering gathering;
    struct schedule *schedule = gathering_begin(&gathering, party);
    struct blocks blocks = blocks_even(cursor_of_bytes(all, party->group->size * bytes), bytes);
    allgather_run(schedule, &gathering.team, cursor_of_bytes(mine, bytes), &blocks);
    return gathering_end(schedule);
}
