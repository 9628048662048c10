#include "mpiexec/wire/tree.h"

#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "mpiexec/wire/frame_stream.h"
#include "mpiexec/wire/plan.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

/* A host is lost after 7 to 8 tenths of TERN_HOST_TIMEOUT, which leaves time to end the job within it.
 * Heartbeats are counted, not time, so a process that was itself stopped does not take others for lost. */
enum { HEARTBEATS_PER_TIMEOUT = 10, MOST_MISSED_HEARTBEATS = 8 };

struct agent_branch {
    struct frame_stream stream;
    int first, count; /* its hosts */
    pid_t pid;        /* of ssh or srun; 0 once reaped */
};

static struct {
    frame_handler *root, *agent; /* `root` is NULL in an agent's process */
    struct remote remote;
    int timeout_seconds, fanout;
    int own, host_count;
    struct host *hosts; /* from the own one on */
    struct frame_stream parent;
    bool parent_is_suspended, closing, close_timed_out;
    struct agent_branch **branches;
    int branch_count;
} tree = {.timeout_seconds = 600 /* until the parent says */};

static bool is_lost[MOST_HOSTS]; /* in the root, until the host is reached again */

int tree_own_host(void) {
    return tree.own;
}

const char *tree_own_name(void) {
    return tree.hosts->name;
}

const struct host *tree_host(int index) {
    return &tree.hosts[index - tree.own];
}

static void pass_up(const struct tree_frame *frame, const void *payload) {
    if (tree.root) {
        for (int i = 0; frame->kind == FRAME_HOSTS_LOST && i < min64(frame->value, MOST_HOSTS - frame->host);
             i++)
            is_lost[frame->host + i] = true;
        tree.root(frame, payload);
        return;
    }
    frame_stream_send(&tree.parent, frame, payload);
    loop_set_congested(tree.parent.outbox.pending.length > MIB);
}

void tree_send_up(struct tree_frame frame, const void *payload) {
    frame.host = tree.own;
    pass_up(&frame, payload);
}

static bool branch_has(const struct agent_branch *branch, int host) {
    return host >= branch->first && host - branch->first < branch->count;
}

void tree_send_down(const struct tree_frame *frame, const void *payload) {
    for (int i = 0; i < tree.branch_count; i++)
        if (frame->host == ALL_HOSTS || branch_has(tree.branches[i], frame->host))
            frame_stream_send(&tree.branches[i]->stream, frame, payload);
    if (frame->host == ALL_HOSTS || frame->host == tree.own)
        tree.agent(frame, payload);
}

void tree_broadcast(enum tree_frame_kind kind, int world, int value) {
    tree_send_down(&(struct tree_frame){.kind = kind, .host = ALL_HOSTS, .world = world, .value = value},
                   NULL);
}

static void report_lost(const struct agent_branch *branch, char *text) {
    pass_up(
        &(struct tree_frame){FRAME_HOSTS_LOST, branch->first, 0, 0, branch->count, (uint32_t)strlen(text)},
        text);
    free(text);
}

static void branch_broken(struct frame_stream *stream, const char *cause) {
    struct agent_branch *branch = container_of(stream, struct agent_branch, stream);
    if (tree.closing)
        return;
    frame_stream_close(stream);
    if (branch->pid)
        kill(branch->pid, SIGKILL);
    const char *name = tree_host(branch->first)->name;
    report_lost(branch, stream->greeted
                            ? text_format("lost host %s: %s", name, cause)
                            : text_format("cannot start %s on host %s with %s: %s", tree.remote.agent_path,
                                          name, remote_program(&tree.remote), cause));
}

static void branch_received(struct frame_stream *stream, const struct tree_frame *frame,
                            const char *payload) {
    if (frame->kind == FRAME_HEARTBEAT || tree.closing)
        return;
    if (frame->kind >= FRAME_FIRST_UPWARD &&
        branch_has(container_of(stream, struct agent_branch, stream), frame->host))
        pass_up(frame, payload);
    else
        branch_broken(stream, "what it sent is garbled");
}

static void transfer_setup(struct codec *codec, int *first, int *count, struct host **hosts) {
    remote_transfer(codec, &tree.remote);
    codec_int(codec, &tree.timeout_seconds, 1, INT32_MAX);
    codec_int(codec, &tree.fanout, 1, INT32_MAX);
    codec_int(codec, first, 1, MOST_HOSTS);
    *hosts = codec_array(codec, *hosts, count, sizeof **hosts);
    if (*count == 0)
        codec_fail();
    for (int i = 0; i < *count; i++)
        host_transfer(codec, &(*hosts)[i]);
}

static void start_branch(struct agent_branch *branch) {
    struct host *hosts = &tree.hosts[branch->first - tree.own];
    int ends[2] = {-1, -1};
    branch->stream =
        (struct frame_stream){.received = branch_received, .broken = branch_broken, .reader.fd = -1};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0 ||
        (branch->pid = remote_start(&tree.remote, hosts, ends[1])) < 0) {
        branch->pid = 0;
        report_lost(branch, text_format("cannot run %s to reach host %s: %m", remote_program(&tree.remote),
                                        hosts->name));
        close(ends[0]);
        close(ends[1]);
        return;
    }
    close(ends[1]);
    frame_stream_open(&branch->stream, ends[0], ends[0]);
    branch->stream.reader.brings_output = true;

    struct buffer setup = {0};
    transfer_setup(&(struct codec){.output = &setup}, &branch->first, &branch->count, &hosts);
    frame_stream_send(&branch->stream,
                      &(struct tree_frame){.kind = FRAME_SETUP, .length = (uint32_t)setup.length},
                      setup.bytes);
    buffer_free(&setup);
}

static void heartbeat(struct timer *timer) {
    static const struct tree_frame frame = {.kind = FRAME_HEARTBEAT};
    for (int i = 0; i < tree.branch_count; i++) {
        struct frame_stream *stream = &tree.branches[i]->stream;
        frame_stream_send(stream, &frame, NULL);
        if (frame_stream_is_open(stream) && !loop_is_congested() &&
            ++stream->missed_heartbeats >= MOST_MISSED_HEARTBEATS)
            branch_broken(stream, "it does not answer (TERN_HOST_TIMEOUT is the limit)");
    }
    if (!tree.root) {
        frame_stream_send(&tree.parent, &frame, NULL);
        if (!tree.parent_is_suspended && ++tree.parent.missed_heartbeats >= MOST_MISSED_HEARTBEATS)
            frame_stream_close(&tree.parent);
    }
    timer_start(timer, (int64_t)tree.timeout_seconds * 1000 / HEARTBEATS_PER_TIMEOUT);
}

static struct timer heartbeat_timer = {.expired = heartbeat};

static void add_branch(int first, int count) {
    struct agent_branch *branch =
        memory_copy(&(struct agent_branch){.first = first, .count = count}, sizeof *branch);
    start_branch(branch);
    tree.branches =
        memory_resize(tree.branches, (size_t)tree.branch_count + 1, sizeof(struct agent_branch *));
    tree.branches[tree.branch_count++] = branch;
}

static void start_branches(void) {
    int64_t others = tree.host_count - 1, count = min64(others, tree.fanout);
    for (int64_t index = 0; index < count; index++) {
        int before = (int)(others * index / count);
        add_branch(tree.own + 1 + before, (int)(others * (index + 1) / count) - before);
    }
    if (count > 0 || !tree.root)
        timer_start(&heartbeat_timer, 0);
}

void tree_reach(int host) {
    bool is_reached = host == 0;
    for (int i = 0; i < tree.branch_count && !is_reached; i++)
        is_reached = branch_has(tree.branches[i], host);
    if (is_reached && !is_lost[host])
        return;
    is_lost[host] = false;
    add_branch(host, 1);
    if (!heartbeat_timer.deadline)
        timer_start(&heartbeat_timer, 0);
}

void tree_start_root(const struct remote *remote, struct host *hosts, int host_count, frame_handler *root,
                     frame_handler *agent) {
    tree.root = root;
    tree.agent = agent;
    tree.remote = *remote;
    tree.timeout_seconds = (int)settings.host_timeout;
    tree.fanout = (int)settings.launch_fanout;
    tree.hosts = hosts;
    tree.host_count = host_count;
    start_branches();
}

static void parent_received(struct frame_stream *stream, const struct tree_frame *frame,
                            const char *payload) {
    (void)stream;
    if (frame->kind == FRAME_SETUP && !tree.hosts) {
        transfer_setup(&(struct codec){.input = payload, .left = frame->length}, &tree.own, &tree.host_count,
                       &tree.hosts);
        start_branches();
    } else if (tree.hosts && frame->kind >= FRAME_FIRST_DOWNWARD && frame->kind < FRAME_FIRST_UPWARD) {
        if (frame->kind == FRAME_SIGNAL) /* Ctrl-Z stops mpiexec too, and with it the heartbeats */
            tree.parent_is_suspended = frame->value == SIGTSTP;
        tree_send_down(frame, payload);
    } else if (frame->kind != FRAME_HEARTBEAT) {
        codec_fail();
    }
}

static void parent_drained(struct outbox *outbox) {
    (void)outbox;
    loop_set_congested(false);
}

void tree_serve(frame_handler *agent) {
    tree.agent = agent;
    tree.parent = (struct frame_stream){.received = parent_received}; /* if it breaks, the root knows */
    tree.parent.outbox.drained = parent_drained;
    /* Copies, so that closing the stream leaves the numbers of the standard streams taken. */
    frame_stream_open(&tree.parent, fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3), STDOUT_FILENO);
    timer_start(&heartbeat_timer, 0);
    while (frame_stream_is_open(&tree.parent))
        loop_turn();
}

void tree_reaped(pid_t pid) {
    for (int i = 0; i < tree.branch_count; i++)
        if (tree.branches[i]->pid == pid)
            tree.branches[i]->pid = 0;
}

static void stop_waiting(struct timer *timer) {
    (void)timer;
    tree.close_timed_out = true;
}

void tree_close(void) {
    static struct timer timeout = {.expired = stop_waiting};
    tree.closing = true;
    timer_stop(&heartbeat_timer);
    timer_start(&timeout, min64(2000, (int64_t)tree.timeout_seconds * 1000 / HEARTBEATS_PER_TIMEOUT));
    loop_set_congested(false);
    for (int i = 0; i < tree.branch_count; i++)
        if (frame_stream_is_open(&tree.branches[i]->stream))
            shutdown(tree.branches[i]->stream.reader.fd, SHUT_WR);
    for (int i = 0; i < tree.branch_count; i++)
        while (tree.branches[i]->pid && !tree.close_timed_out)
            loop_turn();
}
