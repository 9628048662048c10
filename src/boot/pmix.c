/* Joining by PMIx: srun --mpi=pmix, or Open MPI's prterun. libpmix is loaded at run time. The types and
 * values here are those of the PMIx standard's ABI, so the build needs none of its headers. */
#include "base/log.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "boot/launcher.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { TYPE_BOOL = 1, TYPE_STRING = 3, TYPE_INT = 6, TYPE_UINT32 = 14, SCOPE_GLOBAL = 3, WHOLE_JOB = -2 };

struct pmix_process {
    char namespace[256];
    int32_t rank;
};

struct pmix_value {
    uint16_t type;
    union {
        bool flag;
        const char *text;
        uint32_t number;
        void *largest[3];
    };
};

struct pmix_info {
    char key[512];
    uint32_t flags;
    struct pmix_value value;
};

static struct {
    struct pmix_process self;
    int (*init)(struct pmix_process *self, const struct pmix_info *info, size_t info_count);
    int (*finalize)(const struct pmix_info *info, size_t info_count);
    int (*abort)(int status, const char *message, struct pmix_process *processes, size_t count);
    int (*put)(uint8_t scope, const char *key, struct pmix_value *value);
    int (*commit)(void);
    int (*fence)(const struct pmix_process *processes, size_t count, const struct pmix_info *, size_t);
    int (*get)(const struct pmix_process *owner, const char *key, const struct pmix_info *, size_t,
               struct pmix_value **value);
    const char *(*describe)(int status);
} pmix;

static void require(int status, const char *call) {
    if (status != 0)
        log_fatal("%s failed: %s", call, pmix.describe(status));
}

/* The launcher's keys and this rank's are here or nowhere. Another's may have to come from its host, and the
 * server would wait for ever for one that was never put. */
static struct pmix_value *fetch(int owner, const char *key) {
    struct pmix_info option = {"pmix.immediate", 0, {.type = TYPE_BOOL, .flag = true}};
    if (owner >= 0 && owner != job.rank && strncmp(key, "pmix.", 5) != 0)
        option = (struct pmix_info){
            "pmix.timeout", 0, {.type = TYPE_INT, .number = (uint32_t)settings.host_timeout}};
    struct pmix_process process = pmix.self;
    process.rank = owner < 0 ? WHOLE_JOB : owner;
    struct pmix_value *value = NULL;
    return pmix.get(&process, key, &option, 1, &value) == 0 ? value : NULL;
}

static int fetch_number(int owner, const char *key) {
    struct pmix_value *value = fetch(owner, key);
    int number = value && value->type == TYPE_UINT32 && value->number <= INT_MAX ? (int)value->number : -1;
    free(value);
    return number;
}

static bool get(int owner, const char *key, char *text, size_t capacity) {
    struct pmix_value *value = fetch(owner, key);
    bool found = value && value->type == TYPE_STRING;
    if (found) {
        found = (size_t)snprintf(text, capacity, "%s", value->text ? value->text : "") < capacity;
        free((void *)value->text);
    }
    free(value);
    return found;
}

static void put(const char *key, const char *text) {
    require(pmix.put(SCOPE_GLOBAL, key, &(struct pmix_value){.type = TYPE_STRING, .text = text}), "PMIx_Put");
}

static void barrier(void) {
    static const struct pmix_info collect = {"pmix.collect", 0, {.type = TYPE_BOOL, .flag = true}};
    require(pmix.commit(), "PMIx_Commit");
    require(pmix.fence(NULL, 0, &collect, 1), "PMIx_Fence");
}

static void abort_job(int exit_code) {
    pmix.abort(exit_code, "MPI_Abort", NULL, 0);
}

static void leave(void) {
    pmix.finalize(NULL, 0);
}

/* A launcher that was installed with its own libpmix, as prterun often is, has it in ../lib. Wrappers may
 * stand between it and this process. */
static void *open_beside_launcher(void) {
    for (int pid = getppid(); pid > 0; pid = detect_parent_of(pid)) {
        char link[32];
        snprintf(link, sizeof link, "/proc/%d/exe", pid);
        char *program = realpath(link, NULL), *slash = program ? strrchr(program, '/') : NULL, *path = NULL;
        if (slash && strncmp(slash, "/prte", 5) == 0)
            path = text_format("%.*s/../lib/libpmix.so.2", (int)(slash - program), program);
        free(program);
        if (path) {
            void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
            free(path);
            return library;
        }
    }
    return NULL;
}

/* Global, because libpmix's own plug-ins look for its symbols there. */
static bool load_library(void) {
    void *library = settings.pmix_library ? NULL : open_beside_launcher();
    if (!library)
        library =
            dlopen(settings.pmix_library ? settings.pmix_library : "libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);
    return library && (pmix.init = dlsym(library, "PMIx_Init")) &&
           (pmix.finalize = dlsym(library, "PMIx_Finalize")) && (pmix.abort = dlsym(library, "PMIx_Abort")) &&
           (pmix.put = dlsym(library, "PMIx_Put")) && (pmix.commit = dlsym(library, "PMIx_Commit")) &&
           (pmix.fence = dlsym(library, "PMIx_Fence")) && (pmix.get = dlsym(library, "PMIx_Get")) &&
           (pmix.describe = dlsym(library, "PMIx_Error_string"));
}

/* By the hosts' names, since Slurm gives node ids for the local ranks only. */
static int *read_hosts(void) {
    if (fetch_number(-1, "pmix.local.size") == job.size)
        return NULL;
    int *host_of = memory_zeroed((size_t)job.size, sizeof *host_of), count = 0;
    uint64_t *name_hashes = memory_zeroed((size_t)job.size, sizeof *name_hashes);
    for (int rank = 0; rank < job.size; rank++) {
        char name[256];
        if (!get(rank, "pmix.hname", name, sizeof name))
            log_fatal("the launcher (%s) does not say which host rank %d is on", job.launcher, rank);
        name_hashes[count] = text_hash(name);
        while (name_hashes[host_of[rank]] != name_hashes[count])
            host_of[rank]++;
        count += host_of[rank] == count;
    }
    free(name_hashes);
    return host_of;
}

const struct launcher *pmix_join(int **host_of, char **why_not) {
    static const struct launcher functions = {put, barrier, get, abort_job, leave};
    if (!load_library()) {
        *why_not = text_format("libpmix does not load (%s; TERN_PMIX_LIBRARY can name it)", dlerror());
        return NULL;
    }
    int status = pmix.init(&pmix.self, NULL, 0);
    if (status != 0) {
        *why_not = text_format("PMIx_Init failed (%s)", pmix.describe(status));
        return NULL;
    }
    bool slurm = strncmp(pmix.self.namespace, "slurm.", 6) == 0;
    job.launcher = slurm ? "Slurm, by PMIx" : getenv("PRTE_LAUNCHED") ? "prterun, by PMIx" : "PMIx";
    job.id = text_hash(pmix.self.namespace);
    job.may_be_rejoined = true;
    job.rank = pmix.self.rank;
    job.size = fetch_number(-1, "pmix.job.size");
    if (job.rank < 0 || job.rank >= job.size)
        log_fatal("the launcher (%s) gave no valid rank and size", job.launcher);
    job.universe_size = fetch_number(-1, "pmix.univ.size");
    job.appnum = fetch_number(job.rank, "pmix.appnum");
    job.launcher_pid = detect_launcher_pid();
    *host_of = read_hosts();
    return &functions;
}
