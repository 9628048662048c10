#include "mpiexec/root/deadlock.h"

#include "base/clock.h"
#include "base/settings.h"
#include "base/text.h"
#include "boot/hang_lines.h"
#include "mpiexec/root/exit_policy.h"
#include "mpiexec/root/wait_report.h"
#include "mpiexec/util/loop.h"
#include "mpiexec/io/output.h"
#include "mpiexec/wire/tree.h"

#include <stdlib.h>
#include <string.h>

/* In milliseconds */
enum {
    ROLL_REPEAT = 100, /* a call wakes without ringing, so a rank that is just lying down may miss it */
    ROLL_PERIOD = 1000,
    TIME_TO_DESCRIBE = 400,
};

enum { MOST_FIELDS = 7 };
enum { ON_DEADLOCK_END, ON_DEADLOCK_REPORT, ON_DEADLOCK_NOTHING }; /* the words of the setting */

static void call_roll_again(struct timer *timer);
static void start_plain_roll(struct timer *timer);
static void end_report_on_request(struct timer *timer);

static struct {
    struct world *world; /* the first */
    int other_worlds;    /* that are alive, and so can always act */
    bool has_failed_rank, has_reported, has_suspected;
    int stalled_count;
    int64_t stalled_since; /* all of them; else 0 */
    int roll, answer_count;
    enum certainty certainty, certainty_before; /* of this roll so far, and of the one before */
    uint64_t balance;
    struct hang_report report;
    void (*after_report)(void); /* set while a report was asked for */
    struct timer repeat, pause, describing;
} hangs = {.repeat.expired = call_roll_again,
           .pause.expired = start_plain_roll,
           .describing.expired = end_report_on_request};

static void call_roll_again(struct timer *timer) {
    tree_send_down(&(struct frame){.kind = FRAME_ROLL_CALL, .host = ALL_HOSTS, .value = hangs.roll}, NULL);
    timer_start(timer, ROLL_REPEAT);
}

static void start_roll(bool with_details) {
    hangs.roll = (hangs.roll / 2 % (INT32_MAX / 4) + 1) * 2 + with_details;
    hangs.answer_count = 0;
    hangs.balance = 0;
    hangs.certainty = STALL_CERTAIN;
    hang_report_clear(&hangs.report);
    timer_stop(&hangs.pause);
    call_roll_again(&hangs.repeat);
}

static void start_plain_roll(struct timer *timer) {
    (void)timer;
    hangs.certainty_before = STALL_EXCUSED;
    start_roll(false);
}

static bool all_have_stalled(void) {
    return hangs.stalled_count > 0 &&
           hangs.stalled_count + hangs.world->exited_count + hangs.world->waiting_count ==
               hangs.world->plan.size &&
           !hangs.other_worlds && !hangs.has_failed_rank && settings.deadlock != ON_DEADLOCK_NOTHING;
}

/* Anything that changes who is stalled starts the inquiry over. */
static void reconsider(void) {
    if (hangs.after_report)
        return;
    timer_stop(&hangs.repeat);
    timer_stop(&hangs.pause);
    hangs.stalled_since = all_have_stalled() ? clock_nanoseconds() : 0;
    hangs.has_reported &= hangs.stalled_since != 0;
    if (hangs.stalled_since && !hangs.has_reported)
        start_plain_roll(NULL);
}

static void report_deadlock(void) {
    hangs.has_reported = true;
    hang_report_print(&hangs.report, hangs.world,
                      "deadlock: every rank waits in MPI, and nothing is on its way");
    if (settings.check)
        output_note("--check makes sends wait for their receives, so a program that stops only here relies "
                    "on buffering");
    if (settings.deadlock == ON_DEADLOCK_END)
        fate_end_job(STATUS_DEADLOCK,
                     text_format("ended the deadlocked job; TERN_DEADLOCK=report keeps it for a debugger"));
}

static void judge_roll(void) {
    enum certainty certainty = hangs.balance ? STALL_EXCUSED : hangs.certainty;
    bool has_details = hangs.roll % 2;
    bool is_suspect = certainty == STALL_SUSPECTED && !hangs.has_suspected &&
                      clock_nanoseconds() - hangs.stalled_since >= settings.suspicion_seconds * 1000000000;
    timer_stop(&hangs.repeat);
    if (!has_details && (certainty == STALL_CERTAIN || is_suspect)) {
        hangs.certainty_before = certainty;
        start_roll(true);
    } else if (certainty == STALL_CERTAIN && hangs.certainty_before == STALL_CERTAIN) {
        report_deadlock();
    } else {
        if (is_suspect)
            hang_report_print(
                &hangs.report, hangs.world,
                "possible deadlock: every rank has long waited in MPI, and only other threads of the "
                "program could end that; the job goes on");
        hangs.has_suspected |= is_suspect;
        timer_start(&hangs.pause, ROLL_PERIOD);
    }
}

static void hear_answer(struct rank *rank, char **fields) {
    int certainty;
    if (!hangs.stalled_since || hangs.after_report || !rank->is_stalled ||
        rank->answered_roll == hangs.roll ||
        !text_to_int(fields[2], STALL_EXCUSED, STALL_CERTAIN, &certainty))
        return;
    rank->answered_roll = hangs.roll;
    hangs.certainty = (enum certainty)min64(hangs.certainty, certainty);
    hangs.balance += strtoull(fields[3], NULL, 10);
    if (++hangs.answer_count == hangs.stalled_count)
        judge_roll();
}

static void set_stalled(struct rank *rank, bool is_stalled) {
    hangs.stalled_count += is_stalled - rank->is_stalled;
    rank->is_stalled = is_stalled;
    reconsider();
}

static void hear_fields(struct rank *rank, char **fields, int count) {
    int roll, peer;
    if (count == 1)
        set_stalled(rank, strcmp(fields[0], "stalled") == 0);
    else if (!text_to_int(fields[1], hangs.roll, hangs.roll, &roll))
        return;
    else if (count == 4 && strcmp(fields[0], "answer") == 0)
        hear_answer(rank, fields);
    else if (count == 7 && text_to_int(fields[4], -1, rank->world->plan.size - 1, &peer))
        hang_report_add_wait(&hangs.report, (struct reported_wait){rank->number, peer, fields[2], fields[3],
                                                                   fields[5], fields[6]});
    else if (count == 3)
        words_add(&hangs.report.notes, fields[2]);
}

void hangs_world_added(struct world *world) {
    if (!hangs.world || hangs.world == world) {
        hangs.world = world;
        hangs.has_suspected = false;
    } else if (world->generation == 0) {
        hangs.other_worlds++;
    }
    reconsider();
}

bool hangs_hear(struct rank *rank, const char *line, size_t length) {
    size_t skipped = strlen(HANG_LINE);
    if (length < skipped || memcmp(line, HANG_LINE, skipped) != 0)
        return false;
    char *text = text_format("%.*s", (int)(length - skipped), line + skipped), *rest = text,
         *fields[MOST_FIELDS];
    int count = 0;
    while (rest && count < MOST_FIELDS)
        text_make_printable(fields[count++] = strsep(&rest, "\t"));
    if (rank->world == hangs.world && !rank->exited)
        hear_fields(rank, fields, count);
    free(text);
    return true;
}

void hangs_rank_exited(struct rank *rank) {
    if (rank->world != hangs.world) {
        hangs.other_worlds -= rank->world->exited_count == rank->world->plan.size;
        reconsider();
        return;
    }
    /* News of a failure is an event that the roll cannot count. */
    hangs.has_failed_rank |= rank->phase != PHASE_FINALIZED;
    set_stalled(rank, false);
}

static void end_report_on_request(struct timer *timer) {
    (void)timer;
    void (*then)(void) = hangs.after_report;
    hangs.after_report = NULL;
    hang_report_print(&hangs.report, hangs.world, "this is what the ranks are doing");
    reconsider();
    then();
}

void hangs_report_now(void (*then)(void)) {
    bool has_mpi_rank = false;
    for (int number = 0; number < hangs.world->plan.size; number++)
        has_mpi_rank |= hangs.world->ranks[number].mpi_pid && !hangs.world->ranks[number].exited;
    if (!has_mpi_rank || hangs.after_report) {
        then();
        return;
    }
    hangs.after_report = then;
    start_roll(true);
    timer_start(&hangs.describing, TIME_TO_DESCRIBE);
}
