#include "coll/node/banks.h"

struct bank_claim {
    struct schedule_resource resource;
    struct schedule *schedule;
    struct node *node;
    int index, gathered_at;
    int awaited_reader;      /* that is to wake this rank, or -1 */
    uint64_t turn;           /* grows with each use of the bank, alike on all ranks */
    bool is_queued;          /* or has its turn */
    struct bank_claim *next; /* in the queue */
};

struct persistent_claim {
    struct bank_claim claim;
    struct team *team;
    later_steps *emit;
    void *argument;
    bool holds_bank;
    char *votes; /* by rank, whether it does */
};

static struct bank_claim *claim_of(const struct schedule *schedule) {
    return container_of(schedule->resource, struct bank_claim, resource);
}

static struct node_bank *bank_of(const struct bank_claim *claim) {
    return &claim->node->banks[claim->index];
}

static struct finished_word *finished_of(const struct bank_claim *claim, int rank) {
    return &claim->node->bank_finished[claim->index * claim->node->size + rank];
}

char *bank_slots(const struct schedule *schedule, enum tree_phase phase) {
    const struct bank_claim *claim = claim_of(schedule);
    return claim->node->bank_slots +
           (int64_t)(2 * claim->index + (int)phase) * claim->node->size * BANK_STRIDE;
}

int *bank_gathered_at(struct schedule *schedule) {
    return &claim_of(schedule)->gathered_at;
}

static void await_reader(struct bank_claim *claim, int rank) {
    if (claim->awaited_reader == rank)
        return;
    if (claim->awaited_reader >= 0)
        node_watch(claim->node, finished_of(claim, claim->awaited_reader), false);
    if ((claim->awaited_reader = rank) >= 0)
        node_watch(claim->node, finished_of(claim, rank), true);
}

static int poll_room(struct schedule *schedule, const struct poll_step *step) {
    struct bank_claim *claim = claim_of(schedule);
    struct slot_use *use = step->object;
    while (use->readers.count > 0) {
        int rank = use->readers.ranks[use->readers.count - 1];
        if (finished_word_has_reached(finished_of(claim, rank), use->round))
            use->readers.count--;
        else if (claim->awaited_reader == rank)
            return claim->node->members[rank];
        else
            await_reader(claim, rank);
    }
    await_reader(claim, -1);
    *use = (struct slot_use){claim->turn, {step->ranks, step->count}};
    return POLL_DONE;
}

void bank_make_room(struct schedule *schedule, enum tree_phase phase, struct rank_list readers) {
    schedule_poll(schedule, (struct poll_step){poll_room, &bank_of(claim_of(schedule))->uses[phase],
                                               readers.ranks, readers.count});
}

static int publish(struct schedule *schedule, const struct poll_step *step) {
    store_release(&((struct node_slot *)step->object)->stamp, schedule->call.stamp + schedule->run);
    for (int i = step->count - 1; i >= 0; i--)
        peer_wake(claim_of(schedule)->node->peers[step->ranks[i]]);
    return POLL_DONE;
}

void bank_publish(struct schedule *schedule, struct node_slot *slot, struct rank_list readers) {
    schedule_poll(schedule, (struct poll_step){publish, slot, readers.ranks, readers.count});
}

static int poll_slot(struct schedule *schedule, const struct poll_step *step) {
    struct node_slot *slot = step->object;
    return load_acquire(&slot->stamp) == schedule->call.stamp + schedule->run ? POLL_DONE : *step->ranks;
}

void bank_await(struct schedule *schedule, struct node_slot *slot, int rank) {
    schedule_poll(schedule, (struct poll_step){poll_slot, slot, &claim_of(schedule)->node->members[rank], 1});
}

static int forget_readers(struct schedule *schedule, const struct poll_step *step) {
    (void)step;
    struct node_bank *bank = bank_of(claim_of(schedule));
    bank->uses[PHASE_UP].readers.count = bank->uses[PHASE_DOWN].readers.count = 0;
    return POLL_DONE;
}

void bank_all_gathered(struct schedule *schedule) {
    schedule_poll(schedule, (struct poll_step){.run = forget_readers});
}

/* A writer may be waiting because of an earlier call, which this rank took for one that needs no bank. */
static void begin_turn(struct bank_claim *claim) {
    node_finish(claim->node, finished_of(claim, claim->node->rank), claim->turn - 1);
}

/* The first step of a run, so it cannot follow an error. */
static int queue_up(struct schedule *schedule, const struct poll_step *step) {
    (void)step;
    struct bank_claim *claim = claim_of(schedule);
    struct mutex *lock = &schedule->call.sequence->lock;
    claim->turn = schedule->call.form == COLL_PERSISTENT ? claim->turn + 1 : schedule->call.number + 1;
    claim->is_queued = true;
    mutex_lock(lock);
    struct bank_claim *before = bank_of(claim)->last;
    bank_of(claim)->last = claim;
    if (before)
        before->next = claim;
    mutex_unlock(lock);
    if (before)
        return POLL_PARKED;
    begin_turn(claim);
    return POLL_DONE;
}

static void end_turn(struct bank_claim *claim) {
    struct schedule *schedule = claim->schedule;
    await_reader(claim, -1);
    node_finish(claim->node, finished_of(claim, claim->node->rank), claim->turn);
    claim->is_queued = false;
    mutex_lock(&schedule->call.sequence->lock);
    struct bank_claim *next = claim->next;
    if (!next)
        bank_of(claim)->last = NULL;
    mutex_unlock(&schedule->call.sequence->lock);
    if (next) {
        begin_turn(next);
        task_post(schedule->comm->context->lane, &next->schedule->task);
    }
}

/* Without a sequence the communicator has ended, and its shared memory too. */
static void release(struct schedule *schedule, bool is_freed) {
    struct bank_claim *claim = claim_of(schedule);
    if (!schedule->call.sequence)
        return;
    if (claim->is_queued)
        end_turn(claim);
    if (is_freed && schedule->call.form == COLL_PERSISTENT &&
        container_of(claim, struct persistent_claim, claim)->holds_bank)
        store_release(&bank_of(claim)->is_held, false);
}

static void begin_run(struct schedule *schedule, later_steps *emit, void *argument) {
    claim_of(schedule)->gathered_at = -1;
    if (schedule->resource->is_usable)
        schedule_poll(schedule, (struct poll_step){.run = queue_up});
    emit(schedule, argument);
}

static void count_votes(struct schedule *schedule, void *argument) {
    struct persistent_claim *persistent = argument;
    schedule->resource->is_usable = !memchr(persistent->votes, false, (size_t)persistent->team->size);
    begin_run(schedule, persistent->emit, persistent->argument);
}

/* A call that runs only once, as a stream-ordered one does, is spared the vote. */
static void emit_persistent_run(struct schedule *schedule, void *argument) {
    struct persistent_claim *persistent = argument;
    struct team *team = persistent->team;
    if (schedule->run != 1 || schedule->resource->is_usable) {
        begin_run(schedule, persistent->emit, persistent->argument);
        return;
    }
    struct blocks votes = blocks_even(cursor_of_bytes(persistent->votes, team->size), 1);
    allgather_flat(schedule, team, cursor_of_bytes(&persistent->holds_bank, 1), &votes);
    schedule_later(schedule, count_votes, persistent);
}

static void claim_init(struct bank_claim *claim, struct schedule *schedule, struct node *node, int index) {
    *claim = (struct bank_claim){
        {release, schedule->call.form == COLL_NONBLOCKING}, schedule, node, index, .awaited_reader = -1};
    schedule->resource = &claim->resource;
}

void bank_claim(struct schedule *schedule, struct team *team, later_steps *emit, void *argument,
                size_t bytes) {
    uint64_t number = schedule->call.number;
    if (schedule->call.form == COLL_NONBLOCKING) {
        claim_init(schedule_state(schedule, sizeof(struct bank_claim)), schedule, team->node,
                   (int)(number % NONBLOCKING_BANKS));
        begin_run(schedule, emit, argument);
        return;
    }
    struct persistent_claim *persistent = schedule_state(schedule, sizeof *persistent);
    *persistent = (struct persistent_claim){.team = team,
                                            emit,
                                            memcpy(schedule_state(schedule, (int64_t)bytes), argument, bytes),
                                            .votes = schedule_state(schedule, team->size)};
    claim_init(&persistent->claim, schedule, team->node,
               NONBLOCKING_BANKS + (int)(number % PERSISTENT_BANKS));
    struct node_bank *bank = bank_of(&persistent->claim);
    persistent->holds_bank = !atomic_exchange(&bank->is_held, true);
    /* If the vote passes, every rank has freed the bank's last call, so its turns can count anew. */
    if (persistent->holds_bank) {
        bank->uses[PHASE_UP].readers.count = bank->uses[PHASE_DOWN].readers.count = 0;
        store_release(&finished_of(&persistent->claim, team->rank)->value, 0);
    }
    schedule_later(schedule, emit_persistent_run, persistent);
}
