#include "mpiexec/root/exit_policy.h"

#include "base/clock.h"
#include "base/text.h"
#include "mpiexec/util/loop.h"
#include "mpiexec/util/fatal.h"
#include "mpiexec/root/spawn.h"
#include "mpiexec/wire/tree.h"
#include "mpiexec/io/writer.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

/* In milliseconds */
enum {
    GRACE = 100,
    GRACE_AFTER_SIGNAL = 800, /* other ranks may be acting on the same signal */
    LINGER = 1000,            /* for a rank's children that still write to its pipes */
    READERS_PATIENCE = 1000,
    SAME_SIGNAL = 500, /* timeout(1) signals a process and then its group */
};

static struct {
    bool ending, has_status, all_exited;
    int status;
    char *message;
    int64_t first_signal_time; /* of one that asks the job to end, or 0 */
} fate;

static void send_to_all(enum frame_kind kind, int value) {
    tree_send_down(&(struct frame){.kind = (int32_t)kind, .host = ALL_HOSTS, .value = value}, NULL);
}

static void kill_all(struct timer *timer) {
    (void)timer;
    send_to_all(FRAME_KILL, 0);
}

static void stop_waiting_for_reader(struct timer *timer) {
    (void)timer;
    writer_abandon();
}

static struct timer killer = {.expired = kill_all}, reader_timer = {.expired = stop_waiting_for_reader};

static void set_status(int status) {
    if (!fate.has_status)
        fate.status = status;
    fate.has_status = true;
}

static void limit_wait_for_reader(void) {
    if (!reader_timer.deadline)
        timer_start(&reader_timer, READERS_PATIENCE);
}

void fate_end_job(int status, char *message) {
    if (fate.ending) {
        free(message);
        return;
    }
    fate.ending = fate.has_status = true;
    fate.status = status;
    free(fate.message);
    fate.message = message;
    timer_start(&killer, fate.first_signal_time ? GRACE_AFTER_SIGNAL : GRACE);
    if (fate.first_signal_time)
        limit_wait_for_reader();
}

void fate_end_job_now(int status, char *message) {
    fate_end_job(status, message);
    timer_start(&killer, 0);
    limit_wait_for_reader();
}

PRINTF_LIKE(2, 3) static char *about(const struct rank *rank, const char *format, ...) {
    char deed[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(deed, sizeof deed, format, arguments);
    va_end(arguments);
    return text_format("%srank %d on %s %s", rank->world->plan.is_spawned ? "spawned " : "", rank->number,
                       tree_host(rank->world->plan.host_of[rank->number])->name, deed);
}

bool fate_is_ending(void) {
    return fate.ending;
}

static void kill_world(const struct world *world) {
    if (world->gone_count < world->plan.size)
        tree_send_down(&(struct frame){.kind = FRAME_KILL_WORLD, .host = ALL_HOSTS, .world = world->number},
                       NULL);
}

static void kill_doomed(struct timer *timer) {
    (void)timer;
    list_each (link, &worlds)
        if (world_at(link)->doom)
            kill_world(world_at(link));
}

static struct timer reaper = {.expired = kill_doomed};

static void doom(struct world *world, bool is_connected) {
    if (!world->doom || is_connected)
        world->doom = is_connected ? WORLD_ENDS_CONNECTED : WORLD_ENDS_ALONE;
    if (!reaper.deadline)
        timer_start(&reaper, GRACE);
}

void fate_discard_world(struct world *world) {
    world->doom = WORLD_ENDS_CONNECTED; /* so its ranks' ends spread no further */
    kill_world(world);
}

static bool is_connected(const struct rank *rank) {
    return rank->is_connected && rank->phase == PHASE_IN_MPI && !rank->exited;
}

static void doom_connected_worlds(void) {
    list_each (link, &worlds) {
        struct world *world = world_at(link);
        for (int number = 0; !world->is_starting && !world->is_adopted && number < world->plan.size; number++)
            if (is_connected(&world->ranks[number]))
                doom(world, true);
    }
}

static bool any_world_lives(void) {
    list_each (link, &worlds)
        if (!world_at(link)->doom && world_at(link)->exited_count < world_at(link)->plan.size)
            return true;
    return false;
}

/* Ends the rank's world and, if the rank is connected to another job, every world that is. A spawned rank
 * that is not connected leaves the exit status alone, unless it aborts. */
static void end_with(const struct rank *rank, int status, char *message, bool is_abort) {
    struct world *world = rank->world;
    bool is_news = !world->doom, spreads = is_connected(rank) && world->doom != WORLD_ENDS_CONNECTED;
    bool counts = (is_news && (is_abort || !world->plan.is_spawned)) || spreads;
    doom(world, spreads);
    if (spreads)
        doom_connected_worlds();
    if (fate.ending || fate.first_signal_time || (counts && is_news && !any_world_lives())) {
        fate_end_job(status, message);
        return;
    }
    if (counts)
        set_status(status);
    if (is_news)
        output_note(message);
    free(message);
}

static void rank_failed(struct rank *rank, int status, char *message) {
    if (rank->world->is_starting) {
        spawn_fail(rank->world, message);
        return;
    }
    if (!rank->world->plan.survives_failures || rank->world->waiting_count || rank->world->doom ||
        fate.ending || fate.first_signal_time) {
        end_with(rank, status, message, false);
        return;
    }
    set_status(status);
    output_note(message);
    free(message);
    struct frame frame = frame_to_rank(rank, FRAME_RANK_FAILED);
    tree_send_down(&frame, NULL);
    pmi_rank_failed(rank);
}

int fate_shell_status(int wait_status) {
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

/* Programs that do not use MPI may end when they like, but ranks that do would wait for them for ever. */
static void fail_for_missing_init(struct rank *rank) {
    int status = fate_shell_status(rank->status);
    rank_failed(rank, status ? status : 1,
                status ? about(rank, "exited with status %d", status)
                       : about(rank, "exited without calling MPI_Init, which other ranks did"));
}

/* The other commands go on, unless one of them turns out to use MPI. */
static void command_failed(struct rank *rank, int status) {
    if (rank->world->uses_mpi || rank->world->plan.survives_failures || fate.first_signal_time) {
        fail_for_missing_init(rank);
    } else if (!fate.has_status) {
        set_status(status);
        fate.message = about(rank, "exited with status %d", status);
        rank->world->first_failed = rank;
    }
}

/* Ranks that wait cannot go on without it, even if the job survives failures. */
static void fail_for_missing_program(struct rank *rank) {
    int status = fate_shell_status(rank->status);
    end_with(rank, status ? status : 1,
             about(rank, "exited with status %d, while the job waited for its MPI program number %d", status,
                   rank->world->generation + 2),
             false);
}

void fate_rank_waits(struct rank *rank) {
    struct world *world = rank->world;
    for (int number = 0; world->exited_count && !world->doom && number < world->plan.size; number++)
        if (world->ranks[number].exited)
            fail_for_missing_program(&world->ranks[number]);
}

static void end_world_of(struct rank *rank, char *message) {
    if (rank->world->is_starting)
        spawn_fail(rank->world, message);
    else
        end_with(rank, 1, message, false);
}

static void rank_aborted(struct rank *rank, int code) {
    rank->is_aborting = false;
    if (rank->world->is_starting)
        spawn_fail(rank->world, about(rank, "aborted with code %d", code));
    else
        end_with(rank, boot_exit_status(code), about(rank, "aborted the job with code %d", code), true);
}

/* With two at once, nothing says which belongs with which program of the other ranks. */
void fate_programs_overlap(struct rank *rank) {
    if (rank->is_aborting)
        rank_aborted(rank, rank->abort_code);
    else
        end_world_of(rank, about(rank, "started another MPI program, but the one before has not called "
                                       "MPI_Finalize: it has failed, or is still running"));
}

void fate_rank_runs_open_mpi(struct rank *rank) {
    end_world_of(rank,
                 about(rank, "runs a program that was built for another MPI, Open MPI, and cannot join "
                             "this job; rebuild it with Tern's mpicc, or start it with Open MPI's mpirun"));
}

static void rank_started(struct rank *rank, int pid) {
    struct world *world = rank->world;
    if (rank->is_waiting || (rank->mpi_pid && pid != rank->mpi_pid))
        fate_programs_overlap(rank);
    rank->mpi_pid = pid;
    rank->phase = PHASE_IN_MPI;
    if (!world->uses_mpi && world->first_failed && !fate.ending) {
        free(fate.message); /* it is said anew */
        fate.message = NULL;
        fail_for_missing_init(world->first_failed);
    }
    for (int number = 0; !world->uses_mpi && number < world->plan.size; number++) {
        struct rank *other = &world->ranks[number];
        if (other != rank && other->exited && other->status == 0)
            fail_for_missing_init(other);
    }
    world->uses_mpi = true;
}

void fate_rank_said(struct rank *rank, struct pmi_event event) {
    if (event.kind == PMI_ABORTING) {
        rank->is_aborting = true;
        rank->abort_code = event.value;
    }
    if (event.kind == PMI_STARTED)
        rank_started(rank, event.value);
    else if (event.kind == PMI_FINALIZED && !rank->is_aborting)
        rank->phase = PHASE_FINALIZED;
    else if (event.kind == PMI_ABORTED)
        rank_aborted(rank, event.value);
    else if (event.kind == PMI_GARBAGE)
        fate_end_job(STATUS_LAUNCHER_ERROR,
                     about(rank, "wrote something to PMI_FD that is no PMI-1 request"));
}

void fate_rank_exited(struct rank *rank) {
    int status = fate_shell_status(rank->status);
    if (rank->is_aborting) {
        rank_aborted(rank, rank->abort_code);
    } else if (rank->world->is_adopted) {
        if (is_connected(rank))
            end_with(rank, 1, text_format("the spawning program ended without calling MPI_Finalize"), false);
    } else if (rank->world->is_starting && WIFEXITED(rank->status)) {
        spawn_fail(rank->world,
                   about(rank, "exited with status %d before it had met its parent in MPI_Init", status));
    } else if (WIFSIGNALED(rank->status)) {
        int number = WTERMSIG(rank->status);
        rank_failed(rank, status,
                    about(rank, "was killed by signal %d (%s)%s", number, strsignal(number),
                          WCOREDUMP(rank->status) ? ", and left a core dump" : ""));
    } else if (rank->phase == PHASE_IN_MPI) {
        rank_failed(rank, status ? status : 1,
                    about(rank, "exited with status %d without calling MPI_Finalize", status));
    } else if (rank->world->waiting_count) {
        fail_for_missing_program(rank);
    } else if (rank->phase == PHASE_FINALIZED) {
        if (status && !rank->world->plan.is_spawned)
            set_status(status);
    } else if (status) {
        command_failed(rank, status);
    } else if (rank->world->uses_mpi) {
        fail_for_missing_init(rank);
    }
}

bool fate_has_ended_by_itself(const struct world *world) {
    for (int number = 0; number < world->plan.size; number++)
        if (world->ranks[number].has_failed)
            return false;
    return !world->doom && !fate.ending && !fate.first_signal_time;
}

void fate_all_exited(void) {
    fate.all_exited = true;
    timer_start(&killer, fate.ending ? 0 : LINGER);
}

static void end_by_signal(int number) {
    int64_t now = clock_nanoseconds() / 1000000;
    if (fate.ending || fate.all_exited ||
        (fate.first_signal_time && now - fate.first_signal_time > SAME_SIGNAL)) {
        fate_end_job_now(128 + number,
                         text_format("ended the job on signal %d (%s)", number, strsignal(number)));
    } else if (!fate.first_signal_time) {
        fate.first_signal_time = now;
        send_to_all(FRAME_SIGNAL, number);
        send_to_all(FRAME_SIGNAL, SIGCONT); /* a stopped rank would never act on it */
    }
}

void fate_signal(int number) {
    if (number == SIGINT || number == SIGTERM || number == SIGHUP || number == SIGQUIT) {
        end_by_signal(number);
        return;
    }
    send_to_all(FRAME_SIGNAL, number);
    if (number == SIGTSTP)
        kill(getpid(), SIGSTOP);
}

int fate_status(void) {
    return fate.status;
}

const char *fate_message(void) {
    return fate.message;
}
