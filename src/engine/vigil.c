#include "engine/vigil.h"

#include "base/call.h"
#include "base/clock.h"
#include "base/text.h"
#include "boot/hang_lines.h"
#include "boot/pmi_channel.h"
#include "engine/flow.h"
#include "engine/notice.h"
#include "engine/other_threads.h"
#include "engine/remote.h"
#include "engine/stall.h"

#include <inttypes.h>
#include <unistd.h>

enum { STALL_NS = 250000000, SITE_BYTES = 200 };

static _Atomic int excuses;

/* The threads that have slept for STALL_NS, and not woken since. */
static struct {
    pthread_mutex_t lock;
    struct list threads;
    int of_user, of_library;
    bool was_told;
    uint32_t roll;
    int answers;
} stalled = {.lock = PTHREAD_MUTEX_INITIALIZER, .threads = LIST_INITIALIZER(stalled.threads)};

void stall_excuse(int change) {
    atomic_fetch_add(&excuses, change);
}

static void count_stalled(struct listed_thread *self, int change) {
    pthread_mutex_lock(&stalled.lock);
    if (change > 0)
        list_append(&stalled.threads, &self->in_list);
    else
        list_remove(&self->in_list);
    *(threads_own_is_librarys() ? &stalled.of_library : &stalled.of_user) += change;
    bool is_stalled = change > 0 && stalled.of_user > 0 && stalled.of_library == threads_inside_count();
    /* Each further thread says it again, since that starts a new roll call, which this thread too will
     * answer. */
    if (is_stalled || (stalled.was_told && change < 0)) {
        pmi_tell(HANG_LINE "%s", is_stalled ? "stalled" : "moving");
        stalled.was_told = is_stalled;
    }
    stalled.answers = 0;
    pthread_mutex_unlock(&stalled.lock);
}

static void note_if_in_flight(struct transfer *transfer, void *is_in_flight) {
    *(bool *)is_in_flight |= transfer->stage == STAGE_BULK_OUT || transfer->stage == STAGE_BULK_IN;
}

/* What a packet between two ranks adds to the balance. Unlike weights keep one link from offsetting another.
 */
static uint64_t packet_weight(int from, int to) {
    uint64_t bits = ((uint64_t)from << 32 | (uint32_t)to) * UINT64_C(0x9e3779b97f4a7c15) + 1;
    bits = (bits ^ bits >> 31) * UINT64_C(0xbf58476d1ce4e5b9);
    return (bits ^ bits >> 29) | 1;
}

/* A rank that has left answers no roll call, so its links are left out on this side too. */
static void add_to_balance(struct link *link, void *balance) {
    if (link->channel && link->peer < job.size && !channel_peer_has_stopped(link->channel))
        *(uint64_t *)balance += link->packets_sent * packet_weight(job.rank, link->peer) -
                                link->packets_received * packet_weight(link->peer, job.rank);
}

static void answer(uint32_t roll) {
    uint64_t balance = 0;
    bool is_excused = atomic_load(&excuses) > 0 || stalled.of_library != threads_inside_count();
    for (uint32_t i = 0, count = load_acquire(&lane_count); i < count && remote_is_on(); i++) {
        lane_lock(lanes[i]);
        links_each(lanes[i], add_to_balance, &balance);
        transfers_each(lanes[i], note_if_in_flight, &is_excused);
        lane_unlock(lanes[i]);
    }
    enum certainty certainty = is_excused                                      ? STALL_EXCUSED
                               : other_threads_wait_for_good(&stalled.threads) ? STALL_CERTAIN
                                                                               : STALL_SUSPECTED;
    pmi_tell(HANG_LINE "answer\t%u\t%d\t%" PRIu64, roll, certainty, balance);
}

/* Every stalled thread must speak for itself, since one may have been woken and not yet have run. */
static void count_answer(uint32_t roll) {
    pthread_mutex_lock(&stalled.lock);
    stalled.answers = stalled.roll == roll ? stalled.answers + 1 : 1;
    stalled.roll = roll;
    if (stalled.was_told && stalled.answers == stalled.of_user + stalled.of_library)
        answer(roll);
    pthread_mutex_unlock(&stalled.lock);
}

struct telling {
    uint32_t roll;
    char site[SITE_BYTES];
};

static void tell_wait(const struct description *wait, void *argument) {
    const struct telling *telling = argument;
    pmi_tell(HANG_LINE "wait\t%u\t%s\t%s\t%d\t%s\t%s", telling->roll, own_call.name ? own_call.name : "MPI",
             telling->site, wait->peer, wait->before, wait->after);
}

static void tell_note(const char *text, void *argument) {
    pmi_tell(HANG_LINE "note\t%u\t%s", ((const struct telling *)argument)->roll, text);
}

static void tell_details(const struct waiter *waiter, uint32_t roll) {
    static _Thread_local uint32_t last_told;
    if (roll % 2 == 0 || roll == last_told || threads_own_is_librarys() || !job.own_launcher)
        return;
    struct telling telling = {.roll = last_told = roll};
    call_site(telling.site, sizeof telling.site);
    text_make_printable(telling.site);
    describe_waiter(waiter, &(struct describer){tell_wait, tell_note, &telling});
}

bool vigil_look_slowly(struct waiter *waiter) {
    waiter->roll_seen = load_acquire(&own_segment->header->roll_call);
    tell_details(waiter, waiter->roll_seen);
    if (waiter->patience && deadline_has_passed(waiter->patience))
        return waiter->has_lost_patience = true;
    return settings.progress_timeout && !threads_own_is_librarys() && timeout_check(waiter);
}

/* mpiexec calls the roll only when every rank has stalled. Then Tern's own bounds give way first. */
static bool lift_bounds(struct waiter *waiter, bool job_is_stuck) {
    waiter->has_lost_patience |= job_is_stuck && waiter->patience;
    return (flow_is_holding_back() && flow_relieve(job_is_stuck)) || waiter->has_lost_patience;
}

void vigil_sleep(struct waiter *waiter, uint32_t rings, uint32_t sleeper, uint64_t served_lanes) {
    struct doorbell *doorbell = &own_member->doorbell;
    struct listed_thread self;
    int64_t began = clock_nanoseconds();
    uint32_t answered = 0;
    bool is_stalled = false, owes_notices = notice_handler.stalled != NULL;
    while (!vigil_look_slowly(waiter) && doorbell_rings(doorbell) == rings) {
        uint32_t roll = waiter->roll_seen;
        if (owes_notices) {
            if ((owes_notices = clock_nanoseconds() - began < NOTICE_DELAY_NS))
                doorbell_sleep(doorbell, rings, sleeper, NOTICE_DELAY_NS);
            else
                notice_handler.stalled(served_lanes, true);
            continue;
        }
        if (job.own_launcher && !is_stalled && clock_nanoseconds() - began >= STALL_NS) {
            self.id = gettid();
            count_stalled(&self, 1);
            is_stalled = true;
            answered = roll; /* one that was called before now proves nothing */
        }
        if (lift_bounds(waiter, is_stalled && roll != answered))
            break;
        if (is_stalled && roll != answered)
            count_answer(answered = roll);
        bool has_deadline = settings.progress_timeout || waiter->patience || flow_is_holding_back();
        doorbell_sleep(doorbell, rings, sleeper,
                       has_deadline                      ? DEADLINE_STEP_NS
                       : job.own_launcher && !is_stalled ? STALL_NS
                                                         : 0);
    }
    if (is_stalled)
        count_stalled(&self, -1);
}
