/* Finds out from the environment which launcher started this process, if any. A program that a rank starts
 * inherits the rank's environment, and must not take it for its own. */
#include "base/log.h"
#include "base/text.h"
#include "boot/launcher.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static const char joined_variable[] = "TERN_JOB_JOINED";

int environment_number(const char *name, int lowest, int otherwise) {
    text_to_int(getenv(name), lowest, INT32_MAX, &otherwise);
    return otherwise;
}

/* Differs between a launch and any other that is nested in it. */
static void name_this_launch(char name[static 17]) {
    static const char *const variables[] = {"TERN_JOB_ID", "PMI_PORT", "PMIX_NAMESPACE", "SLURM_JOB_ID",
                                            "SLURM_STEP_ID"};
    uint64_t hash = 0;
    for (size_t i = 0; i < count_of(variables); i++) {
        const char *value = getenv(variables[i]);
        hash = hash * 31 + (value ? text_hash(value) : 0);
    }
    snprintf(name, 17, "%" PRIx64, hash);
}

/* One that closes on exec was opened by this process, and not by a launcher. */
static bool is_inherited_socket(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) && !(fcntl(fd, F_GETFD) & FD_CLOEXEC);
}

/* Returns the rest of the first line of /proc/PID/FILE that has `marker`, for free(), or NULL. */
static char *find_in_proc(int pid, const char *file, const char *marker) {
    char *path = text_format("/proc/%d/%s", pid, file), *line = NULL, *rest = NULL;
    FILE *stream = fopen(path, "re");
    for (size_t capacity = 0; stream && !rest && getline(&line, &capacity, stream) > 0;) {
        const char *found = strstr(line, marker);
        rest = found ? text_format("%s", found + strlen(marker)) : NULL;
    }
    if (stream)
        fclose(stream);
    free(line);
    free(path);
    return rest;
}

/* For a child that was given a copy of the environment from before its parent joined, as Python keeps one. */
static bool an_ancestor_runs_mpi(void) {
    for (int pid = getppid(); pid > 1;) {
        char *library = find_in_proc(pid, "maps", "/libmpi"), *parent = find_in_proc(pid, "status", "PPid:");
        bool found = library != NULL;
        pid = parent ? (int)strtol(parent, NULL, 10) : 0;
        free(library);
        free(parent);
        if (found)
            return true;
    }
    return false;
}

static int launched_size(void) {
    static const char *const variables[] = {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_STEP_NUM_TASKS"};
    for (size_t i = 0; i < count_of(variables); i++)
        if (getenv(variables[i]))
            return environment_number(variables[i], 1, 1);
    return getenv("PMIX_RANK") ? INT32_MAX : 1;
}

static _Noreturn void refuse(const char *pmix_failure) {
    const char *cause = "its launcher offers neither PMI-1 nor PMIx";
    const char *advice = "Start it with Tern's mpiexec";
    if (getenv("PMI_FD")) {
        cause = "the descriptor in PMI_FD was closed on the way";
        advice = "Start it with Tern's mpiexec directly, or have the wrapper keep its descriptors open";
    } else if (getenv("SLURM_STEP_NUM_TASKS")) {
        advice = pmix_failure ? "Start it with srun --mpi=pmi2, or with Tern's mpiexec"
                              : "Start it with srun --mpi=pmi2 or srun --mpi=pmix, or with Tern's mpiexec";
    }
    log_fatal("this program was launched as one of several ranks, and cannot join the others: %s. %s.",
              pmix_failure ? pmix_failure : cause, advice);
}

static const struct launcher *join(const char *launch, int **host_of) {
    int fd = environment_number("PMI_FD", 0, -1);
    if (fd >= 0 && is_inherited_socket(fd))
        return own_is_launcher(fd) ? own_join(fd, host_of) : pmi_join_by_fd(fd, host_of);
    const char *joined = getenv(joined_variable), *port = getenv("PMI_PORT");
    if (joined && strcmp(joined, launch) == 0)
        return NULL;
    if (port)
        return pmi_join_by_port(port, host_of);
    char *pmix_failure = NULL;
    const struct launcher *launcher = getenv("PMIX_RANK") ? pmix_join(host_of, &pmix_failure) : NULL;
    if (!launcher && launched_size() > 1 && !an_ancestor_runs_mpi())
        refuse(pmix_failure);
    free(pmix_failure);
    return launcher;
}

const struct launcher *detect_and_join(int **host_of) {
    char launch[17];
    name_this_launch(launch);
    const struct launcher *launcher = join(launch, host_of);
    if (!launcher)
        return alone_join();
    setenv(joined_variable, launch, true);
    return launcher;
}
