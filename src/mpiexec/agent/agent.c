#include "mpiexec/agent/agent.h"

#include "base/memory.h"
#include "boot/wire/pmi_line.h"
#include "mpiexec/agent/admission.h"
#include "mpiexec/io/orphan_pipes.h"
#include "mpiexec/agent/libraries.h"
#include "mpiexec/wire/tree.h"
#include "transport/shm/oversight.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/wait.h>
#include <unistd.h>

static struct list crews = LIST_INITIALIZER(crews);

static struct crew *crew_at(struct list *link) {
    return container_of(link, struct crew, link);
}

static void tell_root(const struct member *member, enum frame_kind kind, int value, const void *payload,
                      size_t length) {
    tree_send_up((struct frame){.kind = (int32_t)kind,
                                .world = member->crew->world,
                                .rank = member->rank,
                                .value = value,
                                .length = (uint32_t)length},
                 payload);
}

/* Runs from a timer, when no caller is still looking at a crew. */
static void free_finished_crews(struct timer *timer) {
    (void)timer;
    list_each_safe (link, &crews) {
        struct crew *crew = crew_at(link);
        if (crew->gone_count == crew->count && crew->has_ended) {
            list_remove(link);
            admission_end(crew);
            crew_free(crew);
        }
    }
}

static struct timer sweeper = {.expired = free_finished_crews};

static void close_channel(struct member *member) {
    outbox_discard(&member->replies);
    watch_close(&member->channel);
    buffer_free(&member->requests);
}

static void close_input(struct member *member) {
    watch_close(&member->input.watch);
    outbox_discard(&member->input);
}

static void leave_if_done(struct member *member) {
    if (member->gone || member->pid || member->streams[0].fd >= 0 || member->streams[1].fd >= 0)
        return;
    member->gone = true;
    close_channel(member);
    close_input(member);
    tell_root(member, FRAME_GONE, 0, NULL, 0);
    if (++member->crew->gone_count == member->crew->count)
        timer_start(&sweeper, 0);
}

static void close_stream(struct member *member, int stream) {
    if (member->streams[stream].fd < 0)
        return;
    watch_close(&member->streams[stream]);
    tell_root(member, FRAME_OUTPUT, stream + 1, NULL, 0);
}

static ssize_t forward_output(struct member *member, int stream) {
    static char bytes[64 * KIB];
    ssize_t length = read(member->streams[stream].fd, bytes, sizeof bytes);
    if (length > 0) {
        tell_root(member, FRAME_OUTPUT, stream + 1, bytes, (size_t)length);
        if (stream + 1 == STDERR_FILENO && libraries_open_mpi_has_stopped(bytes, (size_t)length))
            tell_root(member, FRAME_OPEN_MPI, 0, NULL, 0);
    } else if (length == 0 || errno != EAGAIN) {
        close_stream(member, stream);
    }
    return length;
}

static void stdout_ready(struct watch *watch) {
    struct member *member = container_of(watch, struct member, streams[0]);
    forward_output(member, 0);
    leave_if_done(member);
}

static void stderr_ready(struct watch *watch) {
    struct member *member = container_of(watch, struct member, streams[1]);
    forward_output(member, 1);
    leave_if_done(member);
}

static ssize_t unread_bytes(int fd) {
    int count = 0;
    return fd >= 0 && ioctl(fd, FIONREAD, &count) == 0 ? count : 0;
}

/* Takes what is in the pipes now, and waits for no process that still has them open. */
static void cut_off(struct member *member) {
    for (int stream = 0; stream < 2; stream++) {
        for (ssize_t left = unread_bytes(member->streams[stream].fd), length = 1; left > 0 && length > 0;
             left -= length)
            length = forward_output(member, stream);
        if (member->crew->is_released && member->streams[stream].fd >= 0)
            leftovers_add(fcntl(member->streams[stream].fd, F_DUPFD_CLOEXEC, 3), stream + 1);
        close_stream(member, stream);
    }
    leave_if_done(member);
}

static bool library_is_in_question(const struct member *member) {
    return member->crew->plan.names_strangers && member->pid && !member->library_is_known;
}

static void name_strange_library(struct member *member) {
    char *line = libraries_describe_stranger(member, tree_host(tree_own_host())->name);
    if (line)
        tell_root(member, FRAME_OUTPUT, STDERR_FILENO, line, strlen(line));
    member->library_is_known = line != NULL;
    free(line);
}

/* Open MPI's ranks never speak to this launcher, so silent ranks are looked at again and again. */
static void look_at_silent_ranks(struct timer *timer) {
    enum { MILLISECONDS_BETWEEN_LOOKS = 50 };
    list_each (link, &crews) {
        for (int i = 0; i < crew_at(link)->count; i++) {
            if (library_is_in_question(&crew_at(link)->members[i])) {
                name_strange_library(&crew_at(link)->members[i]);
                timer_start(timer, MILLISECONDS_BETWEEN_LOOKS);
            }
        }
    }
}

static struct timer library_watch = {.expired = look_at_silent_ranks};

/* A line that is too long goes to the root as it is, which ends the job for it. */
static ssize_t forward_requests(struct member *member) {
    struct buffer *requests = &member->requests;
    ssize_t length = buffer_read(requests, member->channel.fd, PMI_LINE_BYTES);
    if (length == 0 || (length < 0 && errno != EAGAIN)) {
        close_channel(member);
        return 0;
    }
    for (char *end; (end = memchr(requests->bytes, '\n', requests->length));) {
        tell_root(member, FRAME_PMI_REQUEST, 0, requests->bytes, (size_t)(end - requests->bytes));
        buffer_drop(requests, (size_t)(end + 1 - requests->bytes));
    }
    if (requests->length >= PMI_LINE_BYTES) {
        tell_root(member, FRAME_PMI_REQUEST, 0, requests->bytes, requests->length);
        buffer_drop(requests, requests->length);
    }
    return length;
}

static void channel_ready(struct watch *watch) {
    struct member *member = container_of(watch, struct member, channel);
    if (library_is_in_question(member) && unread_bytes(watch->fd) > 0) {
        name_strange_library(member);
        member->library_is_known = true;
    }
    forward_requests(member);
    if (member->is_adopted && member->channel.fd < 0) {
        tell_root(member, FRAME_EXITED, 0, NULL, 0);
        leave_if_done(member);
    }
}

static void input_drained(struct outbox *outbox) {
    struct member *member = container_of(outbox, struct member, input);
    struct pollfd pipe = {.fd = outbox->watch.fd};
    if (poll(&pipe, 1, 0) == 0) /* else the rank has closed its stdin, and wants no more */
        tell_root(member, FRAME_INPUT_TAKEN, 0, NULL, 0);
}

static void watch_for_input(struct watch *watch, void (*ready)(struct watch *watch), bool brings_output) {
    *watch =
        (struct watch){.fd = watch->fd, .events = POLLIN, .brings_output = brings_output, .ready = ready};
    watch_start(watch);
}

static void open_channel(struct member *member, int fd) {
    member->channel.fd = fd;
    watch_for_input(&member->channel, channel_ready, false);
    outbox_open(&member->replies, fd);
}

/* The root must hear a program's last words, finalize or abort, before it hears what came after. */
static void forward_last_words(struct member *member) {
    for (ssize_t left = unread_bytes(member->channel.fd), length = 1; left > 0 && length > 0; left -= length)
        length = forward_requests(member);
}

static void program_arrived(struct member *member) {
    forward_last_words(member);
    tell_root(member, FRAME_ARRIVED, 0, NULL, 0);
}

/* Closing the earlier channel also tells later programs that the one that they inherit is of no use. */
static void admit_program(struct member *member, int generation) {
    int channel = member->pid ? admission_answer(member, generation) : -1;
    if (channel < 0)
        return;
    close_channel(member);
    open_channel(member, channel);
}

static void attend(struct member *member) {
    if (!member->pid) {
        cut_off(member);
        return;
    }
    watch_for_input(&member->streams[0], stdout_ready, true);
    watch_for_input(&member->streams[1], stderr_ready, true);
    open_channel(member, member->channel.fd);
    outbox_open(&member->input, member->input.watch.fd);
    member->input.drained = input_drained;
}

static void start_world(const struct frame *frame, const char *payload) {
    struct crew *crew = memory_zeroed(1, sizeof *crew);
    crew->world = frame->world;
    plan_transfer(&(struct codec){.input = payload, .left = frame->length}, &crew->plan);
    crew_gather(crew);
    if (crew->count == 0) {
        crew_free(crew);
        return;
    }
    list_append(&crews, &crew->link);
    crew_start(crew);
    admission_start(crew, program_arrived);
    for (int i = 0; i < crew->count; i++)
        attend(&crew->members[i]);
    if (crew->plan.names_strangers)
        timer_start(&library_watch, 0);
}

void agent_adopt(int channel) {
    struct crew *crew = memory_zeroed(1, sizeof *crew);
    crew->plan = (struct plan){.size = 1,
                               .host_of = memory_zeroed(1, sizeof(int)),
                               .node_of = memory_zeroed(1, sizeof(int)),
                               .node_count = 1};
    crew_gather(crew);
    list_append(&crews, &crew->link);
    struct member *member = &crew->members[0];
    member->is_adopted = true;
    fcntl(channel, F_SETFD, FD_CLOEXEC);
    fcntl(channel, F_SETFL, O_NONBLOCK);
    open_channel(member, channel);
}

static void member_exited(struct member *member, int status) {
    forward_last_words(member);
    member->pid = 0;
    tell_root(member, FRAME_EXITED, status, NULL, 0);
    if (member->crew->killed)
        cut_off(member);
    leave_if_done(member);
}

static struct member *member_with_pid(pid_t pid) {
    list_each (link, &crews)
        for (int i = 0; i < crew_at(link)->count; i++)
            if (crew_at(link)->members[i].pid == pid)
                return &crew_at(link)->members[i];
    return NULL;
}

void agent_reap(void) {
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        struct member *member = member_with_pid(pid);
        if (member)
            member_exited(member, status);
        else
            tree_reaped(pid);
    }
}

/* Once to the group, which also has the programs behind wrappers, and once to each rank that has left it. The
 * group's number is used only while a rank is in it, so that it cannot have become another's. */
static void signal_crew(const struct crew *crew, int number) {
    bool group_lives = false;
    for (int i = 0; i < crew->count; i++) {
        pid_t pid = crew->members[i].pid, group = pid ? getpgid(pid) : 0;
        if (pid && group == crew->group)
            group_lives = true;
        else if (pid)
            kill(group == pid ? -pid : pid, number);
    }
    if (group_lives)
        kill(-crew->group, number);
}

static void kill_crew(struct crew *crew) {
    crew->killed = true;
    signal_crew(crew, SIGKILL);
    crew_cut_lifeline(crew);
    for (int i = 0; i < crew->count; i++)
        if (!crew->members[i].pid)
            cut_off(&crew->members[i]);
}

static void end_crew(struct crew *crew, bool children_live_on) {
    crew->has_ended = true;
    if (children_live_on)
        crew_release(crew);
    timer_start(&sweeper, 0);
}

static struct member *addressee(const struct frame *frame) {
    list_each (link, &crews)
        if (crew_at(link)->world == frame->world)
            return crew_member(crew_at(link), frame->rank);
    return NULL;
}

static void report_failure(const struct member *member) {
    const struct crew *crew = member->crew;
    int node = crew->plan.node_of[member->rank];
    if (crew->overseen[node])
        oversight_report_failure(crew->overseen[node], member->local_rank);
}

static void call_roll(const struct crew *crew, int roll) {
    for (int node = 0; node < crew->plan.node_count; node++)
        if (crew->overseen[node])
            oversight_call_roll(crew->overseen[node], (uint32_t)roll);
}

static void handle_for_rank(const struct frame *frame, const char *payload) {
    struct member *member = addressee(frame);
    if (!member)
        return;
    if (frame->kind == FRAME_RANK_FAILED)
        report_failure(member);
    else if (frame->kind == FRAME_ADMIT)
        admit_program(member, frame->value);
    else if (frame->kind == FRAME_PMI_REPLY)
        outbox_send(&member->replies, payload, frame->length);
    else if (frame->length == 0)
        close_input(member);
    else if (member->input.watch.fd >= 0)
        outbox_send(&member->input, payload, frame->length);
}

void agent_handle(const struct frame *frame, const char *payload) {
    if (frame->kind == FRAME_START) {
        start_world(frame, payload);
    } else if (frame->kind == FRAME_SIGNAL) {
        list_each (link, &crews)
            signal_crew(crew_at(link), frame->value);
    } else if (frame->kind == FRAME_ROLL_CALL) {
        list_each (link, &crews)
            if (crew_at(link)->world == frame->world)
                call_roll(crew_at(link), frame->value);
    } else if (frame->kind == FRAME_WORLD_ENDED) {
        list_each (link, &crews)
            if (crew_at(link)->world == frame->world)
                end_crew(crew_at(link), frame->value);
    } else if (frame->kind == FRAME_KILL || frame->kind == FRAME_KILL_WORLD) {
        list_each (link, &crews)
            if (frame->kind == FRAME_KILL || crew_at(link)->world == frame->world)
                kill_crew(crew_at(link));
    } else {
        handle_for_rank(frame, payload);
    }
}

static void child_ended(int number) {
    (void)number;
    agent_reap();
}

int agent_main(void) {
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGCHLD);
    loop_handle_signals(&signals, child_ended);
    tree_serve(agent_handle);
    agent_handle(&(struct frame){.kind = FRAME_KILL}, NULL);
    tree_close();
    leftovers_detach((bool[]){false, false});
    return 0;
}
