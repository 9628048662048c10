/* Finds out from the environment which launcher started this process, if any. A program that a rank starts
 * inherits the rank's environment, and must not take it for its own. */
#include "base/log.h"
#include "base/text.h"
#include "boot/pmi_channel.h"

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

/* Together these differ between a launch and any other that is nested in it. */
static const char *const launch_variables[] = {"TERN_JOB_ID", "PMI_PORT", "PMIX_NAMESPACE", "SLURM_JOB_ID",
                                               "SLURM_STEP_ID"};

/* Summed over an environment, it names the launch; 0 is none. */
static uint64_t launch_hash(const char *variable) {
    for (size_t i = 0; i < count_of(launch_variables); i++) {
        const char *rest = variable;
        if (text_skip(&rest, launch_variables[i]) && *rest == '=')
            return text_hash(variable);
    }
    return 0;
}

/* One that closes on exec was opened by this process, and not by a launcher. */
static bool is_inherited_socket(int fd) {
    struct stat status;
    return fstat(fd, &status) == 0 && S_ISSOCK(status.st_mode) && !(fcntl(fd, F_GETFD) & FD_CLOEXEC);
}

static uint64_t is_mpi_library(const char *line) {
    return strstr(line, "/libmpi") != NULL;
}

/* Only a process that has started Tern has this; one may load the library and leave MPI to its child. */
static uint64_t is_segment(const char *line) {
    return strstr(line, "/memfd:tern") != NULL;
}

static uint64_t parent_in(const char *line) {
    return text_skip(&line, "PPid:") ? strtoull(line, NULL, 10) : 0;
}

static uint64_t sum_over_proc(int pid, const char *file, char separator, uint64_t (*value_of)(const char *)) {
    char *path = text_format("/proc/%d/%s", pid, file), *record = NULL;
    FILE *stream = fopen(path, "re");
    uint64_t sum = 0;
    for (size_t capacity = 0; stream && getdelim(&record, &capacity, separator, stream) > 0;)
        sum += value_of(record);
    if (stream)
        fclose(stream);
    free(record);
    free(path);
    return sum;
}

int detect_parent_of(int pid) {
    return (int)sum_over_proc(pid, "status", '\n', parent_in);
}

static uint64_t own_launch(void) {
    uint64_t launch = 0;
    for (char **variable = environ; variable && *variable; variable++)
        launch += launch_hash(*variable);
    return launch;
}

/* Wrappers have the launch's variables too, and the launcher itself does not. */
int detect_launcher_pid(void) {
    int pid = getppid();
    for (int parent; sum_over_proc(pid, "environ", '\0', launch_hash) == own_launch() &&
                     (parent = detect_parent_of(pid));)
        pid = parent;
    return pid;
}

/* A rank marks its environment when it joins, as "LAUNCH:PID"; after an exec it is still the rank. A child
 * may get a copy from before that, as Python keeps one, and then has an ancestor of the same launch with a
 * mapping that `shows_mpi`. */
static bool descends_from_a_rank(uint64_t launch, uint64_t (*shows_mpi)(const char *line)) {
    char *rest = getenv(joined_variable);
    if (rest && strtoull(rest, &rest, 16) == launch && *rest == ':')
        return strtol(rest + 1, NULL, 10) != getpid();
    if (!launch && !getenv("PMI_FD"))
        return false;
    for (int pid = getppid(); pid > 0 && sum_over_proc(pid, "environ", '\0', launch_hash) == launch;
         pid = detect_parent_of(pid))
        if (sum_over_proc(pid, "maps", '\n', shows_mpi))
            return true;
    return false;
}

/* Some launchers, such as Cray's PALS and ALPS, tell a rank its number and not the job's size. */
static bool is_one_of_several(void) {
    static const char *const sizes[] = {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE",
                                        "JSM_NAMESPACE_SIZE"};
    static const char *const ranks[] = {"PMI_RANK",
                                        "PMI_ID",
                                        "PALS_RANKID",
                                        "ALPS_APP_PE",
                                        "OMPI_COMM_WORLD_RANK",
                                        "MV2_COMM_WORLD_RANK",
                                        "JSM_NAMESPACE_RANK",
                                        "FLUX_TASK_RANK",
                                        "MP_CHILD",
                                        "SLURM_PROCID"};
    static const char *const least_sizes[] = {"SLURM_STEP_NUM_TASKS", "FLUX_JOB_SIZE", "PALS_LOCAL_SIZE",
                                              "PMI_LOCAL_SIZE"};
    for (size_t i = 0; i < count_of(sizes); i++)
        if (environment_number(sizes[i], 1, 0))
            return environment_number(sizes[i], 1, 1) > 1;
    for (size_t i = 0; i < count_of(ranks); i++)
        if (environment_number(ranks[i], 0, 0) > 0)
            return true;
    for (size_t i = 0; i < count_of(least_sizes); i++)
        if (environment_number(least_sizes[i], 1, 1) > 1)
            return true;
    return getenv("PMIX_RANK") && !getenv("SLURM_STEP_NUM_TASKS");
}

static _Noreturn void refuse(const char *pmix_failure) {
    const char *cause = "its launcher offers neither PMI-1 nor PMIx";
    const char *advice = "Start it with Tern's mpiexec";
    if (getenv("PMI_FD") && is_inherited_socket(environment_number("PMI_FD", 0, -1))) {
        cause = "its launcher serves one MPI program for each rank, and this is not the first";
    } else if (getenv("PMI_FD")) {
        cause = "the descriptor in PMI_FD was closed on the way";
        advice = "Start it with Tern's mpiexec, or have the wrapper keep its descriptors open";
    } else if (getenv("SLURM_STEP_NUM_TASKS")) {
        advice = pmix_failure ? "Start it with srun --mpi=pmi2, or with Tern's mpiexec"
                              : "Start it with srun --mpi=pmi2 or srun --mpi=pmix, or with Tern's mpiexec";
    }
    log_fatal("this program was launched as one of several ranks, and cannot join the others: %s. %s.",
              pmix_failure ? pmix_failure : cause, advice);
}

static const struct launcher *join(uint64_t launch, int **host_of) {
    if (own_is_launcher()) {
        int channel = own_claim_channel();
        return channel < 0 && descends_from_a_rank(launch, is_segment) ? NULL : own_join(channel, host_of);
    }
    int fd = environment_number("PMI_FD", 0, -1);
    if (fd >= 0 && is_inherited_socket(fd) && pmi_channel_claim(fd))
        return pmi_join_by_fd(fd, host_of);
    const char *port = getenv("PMI_PORT");
    if (descends_from_a_rank(launch, is_mpi_library))
        return NULL;
    if (port)
        return pmi_join_by_port(port, host_of);
    char *pmix_failure = NULL;
    const struct launcher *launcher = getenv("PMIX_RANK") ? pmix_join(host_of, &pmix_failure) : NULL;
    if (!launcher && is_one_of_several())
        refuse(pmix_failure);
    free(pmix_failure);
    return launcher;
}

const struct launcher *detect_and_join(int **host_of) {
    uint64_t launch = own_launch();
    const struct launcher *launcher = join(launch, host_of);
    if (!launcher)
        return alone_join();
    char mark[32];
    snprintf(mark, sizeof mark, "%" PRIx64 ":%d", launch, getpid());
    setenv(joined_variable, mark, true);
    return launcher;
}
