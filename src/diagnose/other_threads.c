#include "diagnose/other_threads.h"

#include "base/text.h"
#include "base/threads.h"

#include <dirent.h>
#include <linux/futex.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { STATUS_BYTES = 4096, CALL_FIELDS = 5 };

static bool read_task_file(pid_t thread, const char *name, char *text, size_t capacity) {
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/%s", thread, name);
    return text_read_file(path, text, capacity);
}

static uint64_t status_number(const char *status, const char *label, int base) {
    const char *found = strstr(status, label);
    return found ? strtoull(found + strlen(label), NULL, base) : 0;
}

/* A handler may post a semaphore, and timers, children and descriptors raise signals with no thread's help.
 * Faults need a thread that runs, the next few a person, and glibc keeps two for itself. */
static bool may_get_signal(const char *status) {
    static const int others[] = {SIGSEGV, SIGBUS,  SIGFPE,  SIGILL,   SIGABRT,    SIGTRAP,
                                 SIGPIPE, SIGXFSZ, SIGSYS,  SIGINT,   SIGTERM,    SIGHUP,
                                 SIGQUIT, SIGTSTP, SIGCONT, SIGWINCH, __SIGRTMIN, __SIGRTMIN + 1};
    uint64_t caught = status_number(status, "\nSigCgt:", 16);
    for (size_t i = 0; i < count_of(others); i++)
        caught &= ~(UINT64_C(1) << (others[i] - 1));
    return caught;
}

static bool is_own_thread(pid_t thread) {
    return thread > 0 && syscall(SYS_tgkill, getpid(), thread, 0) == 0;
}

/* Another process can wake a futex that is not private. pthread_join uses one, which holds the thread's id.
 */
static bool futex_waits_for_good(uint64_t operation, uint64_t value, uint64_t timeout) {
    int command = (int)operation & FUTEX_CMD_MASK;
    return (command == FUTEX_WAIT || command == FUTEX_WAIT_BITSET || command == FUTEX_LOCK_PI) && !timeout &&
           (operation & FUTEX_PRIVATE_FLAG || is_own_thread((pid_t)value));
}

static bool is_pause(const uint64_t *call) {
#ifdef SYS_pause
    if (call[0] == SYS_pause)
        return true;
#endif
    return call[0] == SYS_rt_sigsuspend || (call[0] == SYS_ppoll && !call[2] && !call[3]);
}

/* Tern's own threads, and those of the fabric libraries, act only on what comes from a rank. */
static bool thread_waits_for_good(pid_t thread, const char *status) {
    char text[256], *cursor = text;
    uint64_t call[CALL_FIELDS]; /* the system call's number, and its first arguments */
    if (threads_mask_is_librarys(status_number(status, "\nSigBlk:", 16)))
        return strstr(status, "\nState:\tS");
    if (!read_task_file(thread, "syscall", text, sizeof text) ||
        strncmp(text, "running", strlen("running")) == 0)
        return false;
    for (int i = 0; i < CALL_FIELDS; i++)
        call[i] = strtoull(cursor, &cursor, 0);
    return (call[0] == SYS_futex ? futex_waits_for_good(call[2], call[3], call[4]) : is_pause(call)) &&
           !may_get_signal(status);
}

static bool is_listed(const struct list *threads, pid_t thread) {
    list_each (node, threads)
        if (container_of(node, struct listed_thread, in_list)->id == thread)
            return true;
    return false;
}

/* `activity` changes whenever one of the threads has run, started or ended. */
static bool scan(const struct list *excepted, uint64_t *activity) {
    DIR *tasks = opendir("/proc/self/task");
    bool all_wait = tasks != NULL;
    for (struct dirent *entry; all_wait && (entry = readdir(tasks));) {
        char status[STATUS_BYTES];
        int thread;
        if (!text_to_int(entry->d_name, 1, INT32_MAX, &thread) || is_listed(excepted, thread))
            continue;
        all_wait =
            read_task_file(thread, "status", status, sizeof status) && thread_waits_for_good(thread, status);
        if (all_wait)
            *activity += ((uint64_t)thread << 32) + status_number(status, "\nvoluntary_ctxt_switches:", 10);
    }
    if (tasks)
        closedir(tasks);
    return all_wait;
}

/* One scan could miss a thread that was woken by another which it had yet to reach. */
bool other_threads_wait_for_good(const struct list *excepted) {
    uint64_t before = 0, after = 0;
    return scan(excepted, &before) && scan(excepted, &after) && before == after;
}
