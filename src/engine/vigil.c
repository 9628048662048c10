#include "engine/vigil.h"

#include "base/call.h"
#include "base/clock.h"
#include "base/text.h"
#include "boot/hang_lines.h"
#include "boot/pmi_channel.h"
#include "engine/protocol.h"
#include "engine/stall.h"

#include <inttypes.h>
#include <sys/stat.h>

enum { STALL_NS = 250000000, SITE_BYTES = 200 };

static _Atomic int excuses;
static _Atomic bool user_threads_may_call;

/* The threads that have slept for STALL_NS, and not woken since. */
static struct {
    struct mutex lock;
    int of_user, of_library;
    bool was_told;
    uint32_t roll;
    int answers;
} stalled;

void stall_excuse(int change) {
    atomic_fetch_add(&excuses, change);
}

void stall_allow_user_threads(void) {
    atomic_store(&user_threads_may_call, true);
}

static void count_stalled(int change) {
    mutex_lock(&stalled.lock);
    *(threads_own_is_librarys() ? &stalled.of_library : &stalled.of_user) += change;
    bool is_stalled = change > 0 && stalled.of_user > 0 && stalled.of_library == threads_inside_count();
    /* Each further thread says it again, since that starts a new roll call, which this thread too will
     * answer. */
    if (is_stalled || (stalled.was_told && change < 0)) {
        pmi_tell(HANG_LINE "%s", is_stalled ? "stalled" : "moving");
        stalled.was_told = is_stalled;
    }
    stalled.answers = 0;
    mutex_unlock(&stalled.lock);
}

/* The folder has two links, and one for each thread. */
static bool all_user_threads_are_stalled(void) {
    struct stat tasks;
    int of_library = threads_running_count();
    return stat("/proc/self/task", &tasks) == 0 && of_library == threads_running_count() &&
           (int)tasks.st_nlink - 2 - of_library == stalled.of_user;
}

static void note_if_in_flight(struct transfer *transfer, void *is_in_flight) {
    *(bool *)is_in_flight |= transfer->stage == STAGE_BULK_OUT || transfer->stage == STAGE_BULK_IN;
}

static void answer(uint32_t roll) {
    uint64_t sent = 0, received = 0;
    bool is_excused = atomic_load(&excuses) > 0 || stalled.of_library != threads_inside_count();
    for (uint32_t i = 0, count = load_acquire(&lane_count); i < count; i++) {
        lane_lock(lanes[i]);
        sent += lanes[i]->remote_packets_sent;
        received += lanes[i]->remote_packets_received;
        if (lanes[i]->remote_packets_sent)
            transfers_each(lanes[i], note_if_in_flight, &is_excused);
        lane_unlock(lanes[i]);
    }
    bool is_certain = !atomic_load(&user_threads_may_call) || all_user_threads_are_stalled();
    pmi_tell(HANG_LINE "answer\t%u\t%d\t%" PRIu64 "\t%" PRIu64, roll,
             is_excused   ? STALL_EXCUSED
             : is_certain ? STALL_CERTAIN
                          : STALL_SUSPECTED,
             sent, received);
}

/* Every stalled thread must speak for itself, since one may have been woken and not yet have run. */
static void count_answer(uint32_t roll) {
    mutex_lock(&stalled.lock);
    stalled.answers = stalled.roll == roll ? stalled.answers + 1 : 1;
    stalled.roll = roll;
    if (stalled.was_told && stalled.answers == stalled.of_user + stalled.of_library)
        answer(roll);
    mutex_unlock(&stalled.lock);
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
    return settings.progress_timeout && !threads_own_is_librarys() && timeout_check(waiter);
}

void vigil_sleep(struct waiter *waiter, uint32_t rings, uint32_t sleeper) {
    struct doorbell *doorbell = &own_member->doorbell;
    int64_t began = clock_nanoseconds();
    uint32_t answered = 0;
    bool is_stalled = false;
    while (!vigil_look_slowly(waiter)) {
        uint32_t roll = waiter->roll_seen;
        if (doorbell_rings(doorbell) != rings)
            break;
        if (job.own_launcher && !is_stalled && clock_nanoseconds() - began >= STALL_NS) {
            count_stalled(1);
            is_stalled = true;
            answered = roll; /* one that was called before now proves nothing */
        }
        if (is_stalled && roll != answered)
            count_answer(answered = roll);
        bool has_deadline = settings.progress_timeout || (job.own_launcher && !is_stalled);
        doorbell_sleep(doorbell, rings, sleeper, has_deadline ? STALL_NS : 0);
    }
    if (is_stalled)
        count_stalled(-1);
}
