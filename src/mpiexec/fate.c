#include "mpiexec/fate.h"

#include "base/clock.h"
#include "base/text.h"
#include "mpiexec/loop.h"
#include "mpiexec/refuse.h"
#include "mpiexec/tree.h"
#include "mpiexec/writer.h"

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
    tree_send_down(&(struct frame){.kind = kind, .host = ALL_HOSTS, .value = value}, NULL);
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
    return text_format("rank %d on %s %s", rank->number,
                       tree_host(rank->world->plan.host_of[rank->number])->name, deed);
}

static void rank_failed(const struct rank *rank, int status, char *message) {
    if (!rank->world->plan.survives_failures || fate.ending || fate.first_signal_time) {
        fate_end_job(status, message);
        return;
    }
    set_status(status);
    output_note(message);
    free(message);
    struct frame frame = frame_to_rank(rank, FRAME_RANK_FAILED);
    tree_send_down(&frame, NULL);
}

/* Programs that do not use MPI may end when they like, but ranks that do would wait for ever for such a one.
 */
static void fail_for_missing_init(const struct rank *rank) {
    rank_failed(rank, 1, about(rank, "exited without calling MPI_Init, which other ranks did"));
}

static void rank_started(struct rank *rank, int pid) {
    struct world *world = rank->world;
    if (rank->mpi_pid && pid != rank->mpi_pid)
        fate_end_job(STATUS_LAUNCHER_ERROR,
                     about(rank, "ran a second MPI program; start each with an mpiexec of its own"));
    rank->mpi_pid = pid;
    rank->phase = PHASE_IN_MPI;
    for (int number = 0; !world->uses_mpi && number < world->plan.size; number++) {
        const struct rank *other = &world->ranks[number];
        if (other != rank && other->exited && other->status == 0)
            fail_for_missing_init(other);
    }
    world->uses_mpi = true;
}

void fate_rank_said(struct rank *rank, struct pmi_event event) {
    if (event.kind == PMI_STARTED)
        rank_started(rank, event.value);
    else if (event.kind == PMI_FINALIZED)
        rank->phase = PHASE_FINALIZED;
    else if (event.kind == PMI_ABORTED)
        fate_end_job(boot_exit_status(event.value), about(rank, "aborted the job with code %d", event.value));
    else if (event.kind == PMI_GARBAGE)
        fate_end_job(STATUS_LAUNCHER_ERROR,
                     about(rank, "wrote something to PMI_FD that is no PMI-1 request"));
}

int fate_shell_status(int wait_status) {
    return WIFSIGNALED(wait_status) ? 128 + WTERMSIG(wait_status) : WEXITSTATUS(wait_status);
}

void fate_rank_exited(struct rank *rank) {
    int status = fate_shell_status(rank->status);
    if (WIFSIGNALED(rank->status)) {
        int number = WTERMSIG(rank->status);
        rank_failed(rank, status,
                    about(rank, "was killed by signal %d (%s)%s", number, strsignal(number),
                          WCOREDUMP(rank->status) ? ", and left a core dump" : ""));
    } else if (rank->phase == PHASE_IN_MPI) {
        rank_failed(rank, status ? status : 1,
                    about(rank, "exited with status %d without calling MPI_Finalize", status));
    } else if (rank->phase == PHASE_FINALIZED) {
        if (status)
            set_status(status);
    } else if (status) {
        rank_failed(rank, status, about(rank, "exited with status %d", status));
    } else if (rank->world->uses_mpi) {
        fail_for_missing_init(rank);
    }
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
