#include "mpiexec/agent/local_world.h"

#include "base/memory.h"
#include "base/text.h"
#include "boot/wire/admission.h"
#include "boot/wire/layout.h"
#include "mpiexec/binding/binding.h"
#include "mpiexec/util/child.h"
#include "mpiexec/agent/environment.h"
#include "mpiexec/agent/libraries.h"
#include "mpiexec/util/fatal.h"
#include "mpiexec/agent/runnable.h"
#include "mpiexec/wire/tree.h"
#include "transport/shm/oversight.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

enum { STATUS_NOT_RUNNABLE = 126, STATUS_NOT_FOUND = 127 };

struct start {
    struct crew *crew;
    struct binding binding;
    struct runnable *runnables; /* by program; those with no rank here stay empty */
    int no_input;
};

static const char *host_name(void) {
    return tree_host(tree_own_host())->name;
}

static bool cannot_start(const struct crew *crew, int status, char *text) {
    tree_send_up((struct frame){.kind = FRAME_CANNOT_START,
                                .world = crew->world,
                                .value = status,
                                .length = (uint32_t)strlen(text)},
                 text);
    free(text);
    return false;
}

bool crew_lacks_resources(const struct crew *crew) {
    const char *advice = errno == EMFILE ? " (mpiexec needs three for each rank; raise ulimit -n)" : "";
    return cannot_start(crew, STATUS_LAUNCHER_ERROR,
                        text_format("cannot start %d ranks on %s: %m%s", crew->count, host_name(), advice));
}

static bool cannot_run(const struct crew *crew, const char *name, int error) {
    const char *cause = error == ENOENT && !strchr(name, '/')
                            ? "it is neither in PATH nor in the working directory"
                            : strerror(error);
    return cannot_start(crew, error == ENOENT ? STATUS_NOT_FOUND : STATUS_NOT_RUNNABLE,
                        text_format("cannot run %s on %s: %s", name, host_name(), cause));
}

static bool prepare_program(struct start *start, int appnum) {
    const struct program *program = &start->crew->plan.programs[appnum];
    struct runnable *runnable = &start->runnables[appnum];
    if (runnable->path)
        return true;
    bool remote = tree_own_host() != 0;
    runnable->directory = remote || program->directory_was_asked_for ? program->directory : NULL;
    if (runnable->directory) {
        char *inside = text_format("%s/.", runnable->directory);
        int error = access(inside, X_OK) == 0 ? 0 : errno;
        free(inside);
        if (error)
            return cannot_start(start->crew, STATUS_LAUNCHER_ERROR,
                                text_format("cannot enter the working directory %s on %s: %s",
                                            runnable->directory, host_name(), strerror(error)));
    }
    environment_of_program(&start->crew->plan, appnum, remote, &runnable->environment);
    if (start->crew->plan.size > 1)
        libraries_stop_open_mpi(&runnable->environment);
    int error = runnable_find(runnable, program), injection = start->crew->plan.injection;
    if (error)
        return cannot_run(start->crew, program->arguments.items[0], error);
    if (injection == INJECT_NEVER || (injection == INJECT_IF_NEEDED && libraries_are_terns(runnable)))
        return true;
    char *failure = libraries_inject(&runnable->environment);
    if (!failure)
        return true;
    cannot_start(start->crew, STATUS_LAUNCHER_ERROR, text_format("-inject on %s: %s", host_name(), failure));
    free(failure);
    return false;
}

static void open_listener(struct crew *crew) {
    struct sockaddr_un address = admission_address(crew->plan.id, getpid());
    crew->listener.fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (bind(crew->listener.fd, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(crew->listener.fd, SOMAXCONN) != 0)
        watch_close(&crew->listener);
}

static bool prepare(struct start *start) {
    struct crew *crew = start->crew;
    struct binding_request request = crew->plan.binding;
    if (tree_host(tree_own_host())->binding)
        request.bind_to = tree_host(tree_own_host())->binding;
    char *error = binding_parse(&request, &start->binding);
    if (error || (error = binding_survey(&start->binding))) {
        cannot_start(crew, STATUS_LAUNCHER_ERROR, text_format("on %s, %s", host_name(), error));
        free(error);
        return false;
    }
    for (int i = 0; i < crew->count; i++)
        if (!prepare_program(start, plan_program_of(&crew->plan, crew->members[i].rank)))
            return false;
    open_listener(crew);
    if ((start->no_input = open("/dev/null", O_RDONLY | O_CLOEXEC)) < 0 ||
        pipe2(crew->lifeline, O_CLOEXEC) != 0)
        return crew_lacks_resources(crew);
    return true;
}

/* The pipe's readers are the ranks. When its writer closes, even because this process was killed, the kernel
 * signals the pipe's owner, which is made the ranks' whole group, with whatever they have started. */
static void arm_lifeline(const struct crew *crew) {
    fcntl(crew->lifeline[0], F_SETOWN, -crew->group);
    fcntl(crew->lifeline[0], F_SETSIG, SIGKILL);
    fcntl(crew->lifeline[0], F_SETFL, O_ASYNC);
}

void crew_release(struct crew *crew) {
    crew->is_released = true;
    fcntl(crew->lifeline[0], F_SETFL, 0);
}

static void close_if_open(int *fd) {
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

void crew_cut_lifeline(struct crew *crew) {
    close_if_open(&crew->lifeline[1]);
    close_if_open(&crew->lifeline[0]);
}

static void close_segment(struct crew *crew, int node) {
    close_if_open(&crew->segments[node]);
    if (crew->overseen[node])
        oversight_end(crew->overseen[node]);
    crew->overseen[node] = NULL;
}

void crew_begin_generation(struct crew *crew, int generation) {
    for (int node = 0; generation != crew->generation && node < crew->plan.node_count; node++)
        close_segment(crew, node);
    crew->generation = generation;
}

bool crew_open_segment(struct crew *crew, int node) {
    if (crew->segments[node] >= 0)
        return true;
    close_segment(crew, node);
    return (crew->segments[node] = memfd_create("tern", MFD_CLOEXEC)) >= 0;
}

/* It stays open for a rank whose wrapper closes it. A node of one rank can as well get a new one then, which
 * saves a descriptor for each rank under TERN_NO_LOCAL. */
void crew_segment_was_passed(struct crew *crew, int node) {
    if (!crew->overseen[node])
        crew->overseen[node] = oversight_begin(crew->segments[node], crew->node_sizes[node]);
    if (crew->node_sizes[node] == 1)
        close_if_open(&crew->segments[node]);
}

/* Gives the agent's end, which does not block, and the child's. */
static bool open_pipe(bool child_reads, int *own_end, int *child_end) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return false;
    *own_end = ends[child_reads];
    *child_end = ends[!child_reads];
    return fcntl(*own_end, F_SETFL, O_NONBLOCK) == 0;
}

/* `child_ends` gets stdin, if that is a pipe, stdout, stderr and the PMI socket. */
static bool open_descriptors(struct member *member, int child_ends[4]) {
    const struct plan *plan = &member->crew->plan;
    int ends[2];
    if (!crew_open_segment(member->crew, plan->node_of[member->rank]))
        return false;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return false;
    member->channel.fd = ends[0];
    child_ends[3] = ends[1];
    fcntl(ends[0], F_SETFL, O_NONBLOCK);
    if (member->rank == plan->input_rank && !plan->input_is_inherited &&
        !open_pipe(true, &member->input.watch.fd, &child_ends[0]))
        return false;
    return open_pipe(false, &member->streams[0].fd, &child_ends[1]) &&
           open_pipe(false, &member->streams[1].fd, &child_ends[2]);
}

static void report_binding(const struct member *member, const cpu_set_t *cpus, bool bound) {
    char *list = binding_format_cpus(cpus);
    char *text = bound ? text_format("rank %d on %s is bound to CPUs %s\n", member->rank, host_name(), list)
                       : text_format("rank %d on %s is not bound, and starts on CPU %s\n", member->rank,
                                     host_name(), list);
    tree_send_up((struct frame){.kind = FRAME_OUTPUT,
                                .world = member->crew->world,
                                .rank = member->rank,
                                .value = STDERR_FILENO,
                                .length = (uint32_t)strlen(text)},
                 text);
    free(text);
    free(list);
}

static int lowest_cpu(const cpu_set_t *cpus) {
    for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
        if (CPU_ISSET((size_t)cpu, cpus))
            return cpu;
    return -1;
}

/* An array for free() that points into both lists. `own` wins over `common`. */
static char **join_environments(const struct words *own, const struct words *common) {
    char **all = memory_zeroed((size_t)own->count + (size_t)common->count + 1, sizeof *all), **tail = all;
    bool has_gpus = environment_get(own, "CUDA_VISIBLE_DEVICES") != NULL;
    for (int i = 0; i < common->count; i++)
        if (!has_gpus || strncmp(common->items[i], "CUDA_VISIBLE_DEVICES=", 21) != 0)
            *tail++ = common->items[i];
    memcpy(tail, own->items, (size_t)own->count * sizeof *all);
    return all;
}

static void add_gpus(const struct start *start, const struct runnable *runnable, int index,
                     struct words *own) {
    int share = start->crew->plan.binding.gpus_per_rank;
    if (share == 0)
        return;
    char *gpus = binding_gpus(environment_get(&runnable->environment, "CUDA_VISIBLE_DEVICES"), share, index);
    words_take(own, text_format("CUDA_VISIBLE_DEVICES=%s", gpus));
    free(gpus);
}

static bool report_failed_run(const struct crew *crew, const struct child *child, bool bound) {
    if (errno == EAGAIN || errno == ENOMEM)
        return crew_lacks_resources(crew);
    if (errno == EINVAL && bound)
        return cannot_start(crew, STATUS_LAUNCHER_ERROR,
                            text_format("cannot bind to those CPUs on %s: none is available", host_name()));
    if (errno == ENOENT)
        return cannot_start(crew, STATUS_NOT_FOUND,
                            text_format("cannot run %s on %s: its interpreter or loader is missing",
                                        child->arguments[0], host_name()));
    return cannot_run(crew, child->arguments[0], errno);
}

static bool run_member(struct start *start, int index, const int child_ends[4]) {
    struct crew *crew = start->crew;
    const struct plan *plan = &crew->plan;
    struct member *member = &crew->members[index];
    int appnum = plan_program_of(plan, member->rank);
    const struct runnable *runnable = &start->runnables[appnum];
    const cpu_set_t *allowed = &start->binding.allowed;
    cpu_set_t cpus;
    bool bound = binding_cpus(&start->binding, index, &cpus),
         spread = !bound && crew->count > 1 && CPU_COUNT(&cpus);
    struct rank_place place = {
        .rank = member->rank,
        .local_rank = index,
        .local_size = crew->count,
        .first_cpu = spread && crew->count <= CPU_COUNT(allowed) ? lowest_cpu(&cpus) : -1,
        .channel_fd = child_ends[3],
        .segment_fd = crew->segments[plan->node_of[member->rank]],
        .lifeline_fd = crew->lifeline[0],
    };
    struct words own = {0};
    environment_of_rank(&place, &own);
    add_gpus(start, runnable, index, &own);
    char **environment = join_environments(&own, &runnable->environment);
    int input = member->rank != plan->input_rank ? start->no_input
                : child_ends[0] < 0              ? STDIN_FILENO
                                                 : child_ends[0];
    struct child child = {
        .path = runnable->path,
        .arguments = plan->programs[appnum].arguments.items,
        .environment = environment,
        .directory = runnable->directory,
        .standard = {input, child_ends[1], child_ends[2]},
        .kept = {place.channel_fd, place.segment_fd, place.lifeline_fd},
        .group = crew->group,
        .first_cpus = spread ? &cpus : NULL,
        .cpus = bound    ? &cpus
                : spread ? allowed
                         : NULL,
    };
    pid_t pid = child_start(&child);
    if (pid < 0)
        report_failed_run(crew, &child, bound);
    else if (plan->binding.report)
        report_binding(member, &cpus, bound);
    member->pid = pid < 0 ? 0 : pid;
    free(environment);
    words_free(&own);
    return pid > 0;
}

static bool start_member(struct start *start, int index) {
    struct crew *crew = start->crew;
    struct member *member = &crew->members[index];
    int child_ends[4] = {-1, -1, -1, -1}, node = crew->plan.node_of[member->rank];
    bool started = open_descriptors(member, child_ends) ? run_member(start, index, child_ends)
                                                        : crew_lacks_resources(crew);
    for (size_t i = 0; i < count_of(child_ends); i++)
        if (child_ends[i] >= 0)
            close(child_ends[i]);
    if (started && index == 0) {
        crew->group = member->pid; /* it lasts, since nothing is reaped until all have started */
        arm_lifeline(crew);
    }
    if (started && member->local_rank == crew->node_sizes[node] - 1)
        crew_segment_was_passed(crew, node);
    return started;
}

void crew_start(struct crew *crew) {
    struct start start = {.crew = crew, .no_input = -1};
    start.runnables = memory_zeroed((size_t)crew->plan.program_count, sizeof *start.runnables);
    if (prepare(&start))
        for (int index = 0; index < crew->count && start_member(&start, index);)
            index++;
    if (start.no_input >= 0)
        close(start.no_input);
    for (int i = 0; i < crew->plan.program_count; i++) {
        free(start.runnables[i].path);
        words_free(&start.runnables[i].environment);
    }
    free(start.runnables);
    binding_free(&start.binding);
}

void crew_gather(struct crew *crew) {
    const struct plan *plan = &crew->plan;
    int *local_rank_of = memory_zeroed((size_t)plan->size, sizeof(int)), count = 0;
    crew->node_sizes = layout_positions(plan->size, plan->node_of, local_rank_of);
    crew->lifeline[0] = crew->lifeline[1] = crew->listener.fd = -1;
    crew->overseen = memory_zeroed((size_t)plan->node_count, sizeof(struct segment *));
    crew->segments = memory_zeroed((size_t)plan->node_count, sizeof(int));
    for (int node = 0; node < plan->node_count; node++)
        crew->segments[node] = -1;
    for (int rank = 0; rank < plan->size; rank++)
        count += plan->host_of[rank] == tree_own_host();
    crew->members = memory_zeroed((size_t)count, sizeof *crew->members);
    for (int rank = 0; rank < plan->size; rank++)
        if (plan->host_of[rank] == tree_own_host())
            crew->members[crew->count++] = (struct member){
                .crew = crew,
                .rank = rank,
                .local_rank = local_rank_of[rank],
                .streams = {{.fd = -1}, {.fd = -1}},
                .channel.fd = -1,
                .replies.watch.fd = -1,
                .input.watch.fd = -1,
            };
    free(local_rank_of);
}

struct member *crew_member(struct crew *crew, int rank) {
    for (int i = 0; i < crew->count; i++)
        if (crew->members[i].rank == rank)
            return &crew->members[i];
    return NULL;
}

void crew_free(struct crew *crew) {
    crew_cut_lifeline(crew);
    watch_close(&crew->listener);
    for (int node = 0; node < crew->plan.node_count; node++)
        close_segment(crew, node);
    free(crew->overseen);
    plan_free(&crew->plan);
    free(crew->segments);
    free(crew->node_sizes);
    free(crew->members);
    free(crew);
}
