#include "restrictions.h"

#include "check.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

static void filter_call(unsigned number, unsigned action) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, action),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof steps / sizeof steps[0], steps};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) || prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program)) {
        perror("this system has no seccomp filters");
        _Exit(EXIT_SKIPPED);
    }
}

static void filter_cma(unsigned action) {
    filter_call(SYS_process_vm_readv, action);
    filter_call(SYS_process_vm_writev, action);
}

static void report_use(int signal_number) {
    (void)signal_number;
    _Exit(EXIT_USED_CMA);
}

static bool rank_is_odd(void) {
    const char *rank = getenv("PMI_RANK");
    return rank && strtol(rank, NULL, 10) % 2;
}

bool restrict_process(const char *name) {
    const unsigned denied = SECCOMP_RET_ERRNO | EPERM;
    if (strcmp(name, "deny-cma") == 0) {
        filter_cma(denied);
    } else if (strcmp(name, "deny-cma-writes") == 0) {
        filter_call(SYS_process_vm_writev, denied);
    } else if (strcmp(name, "deny-cma-odd") == 0) {
        if (rank_is_odd())
            filter_cma(denied);
    } else if (strcmp(name, "trap-cma") == 0) {
        signal(SIGSYS, report_use);
        filter_cma(SECCOMP_RET_TRAP);
    } else if (strcmp(name, "not-dumpable") == 0) {
        CHECK_EQUAL(prctl(PR_SET_DUMPABLE, 0, 0, 0, 0), 0);
    } else {
        return false;
    }
    return true;
}
