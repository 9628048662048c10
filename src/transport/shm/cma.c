#include "transport/shm/cma.h"

#include "base/settings.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/uio.h>
#include <unistd.h>

static uint64_t own_cookie;
static bool under_valgrind;

void cma_open(struct member *own, uint64_t cookie, int launcher_pid) {
    const char *preloaded = getenv("LD_PRELOAD");
    under_valgrind = preloaded && strstr(preloaded, "vgpreload");
    own->pid = getpid();
    if (!settings.cma)
        return;
    own->cookie = own_cookie = cookie;
    own->cookie_address = (uintptr_t)&own_cookie;
    if (launcher_pid > 0)
        prctl(PR_SET_PTRACER, launcher_pid, 0, 0, 0); /* needed only where Yama is on */
}

enum cma_access cma_probe(struct member *other) {
    uint64_t cookie = 0;
    if (load_acquire(&other->state) == MEMBER_UNSTARTED)
        return CMA_UNTRIED;
    /* In another PID namespace the pid may be a stranger's, so nothing is written until the cookie fits. */
    if (!settings.cma || !other->cookie_address ||
        cma_read(other, &cookie, other->cookie_address, sizeof cookie) || cookie != other->cookie)
        return CMA_DENIED;
    return cma_write(other, other->cookie_address, &cookie, sizeof cookie) ? CMA_READ : CMA_READ_AND_WRITE;
}

bool cma_may_be_written(void) {
    return !under_valgrind;
}

static int cma_copy(__typeof__(process_vm_readv) *copy, int pid, const void *here, uint64_t there,
                    int64_t bytes) {
    for (int64_t done = 0; done < bytes;) {
        struct iovec local = {address_add(here, done), (size_t)(bytes - done)};
        struct iovec remote = {address_add((void *)(uintptr_t)there, done), local.iov_len};
        ssize_t moved = copy(pid, &local, 1, &remote, 1, 0);
        if (moved <= 0)
            return moved < 0 ? errno : EFAULT;
        done += moved;
    }
    return 0;
}

int cma_read(const struct member *other, void *to, uint64_t from, int64_t bytes) {
    return cma_copy(process_vm_readv, other->pid, to, from, bytes);
}

int cma_write(const struct member *other, uint64_t to, const void *from, int64_t bytes) {
    return cma_copy(process_vm_writev, other->pid, from, to, bytes);
}

int cma_copy_runs(const struct member *other, struct iovec here, const struct iovec *there, int64_t count,
                  bool writes) {
    ssize_t moved =
        (writes ? process_vm_writev : process_vm_readv)(other->pid, &here, 1, there, (size_t)count, 0);
    return moved < 0 ? errno : (size_t)moved < here.iov_len ? EFAULT : 0;
}
