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

/* A link is dead after 7 to 8 tenths of TERN_HOST_TIMEOUT, which leaves time to end the job within it.
 * Counting pulses, not time, means that a process that was itself stopped accuses nobody. */
enum { PULSES_PER_TIMEOUT = 10, DEADLY_SILENCE = 8 };

struct branch {
    struct link link;
    int first, count; /* its hosts */
    pid_t pid;        /* of ssh or srun; 0 once reaped */
};

static struct {
    frame_handler *root, *agent; /* `root` is NULL in an agent's process */
    struct remote remote;
    int timeout_seconds, fanout;
    int own, host_count;
    struct host *hosts; /* from the own one on */
    struct link parent;
    bool parent_is_suspended, closing, out_of_patience;
    struct branch **branches;
    int branch_count;
} tree = {.timeout_seconds = 600 /* until the parent says */};

static bool is_lost[MOST_HOSTS]; /* in the root, until the host is reached again */

int tree_own_host(void) {
    return tree.own;
}

const struct host *tree_host(int index) {
    return &tree.hosts[index - tree.own];
}

static void note_lost(int first, int64_t count) {
    for (int host = first; host < min64(first + count, MOST_HOSTS); host++)
        is_lost[host] = true;
}

static void pass_up(const struct frame *frame, const void *payload) {
    if (tree.root) {
        if (frame->kind == FRAME_HOSTS_LOST)
            note_lost(frame->host, frame->value);
        tree.root(frame, payload);
        return;
    }
    link_send(&tree.parent, frame, payload);
    loop_set_congested(tree.parent.outbox.pending.length > MIB);
}

void tree_send_up(struct frame frame, const void *payload) {
    frame.host = tree.own;
    pass_up(&frame, payload);
}

static bool branch_has(const struct branch *branch, int host) {
    return host >= branch->first && host - branch->first < branch->count;
}

void tree_send_down(const struct frame *frame, const void *payload) {
    for (int i = 0; i < tree.branch_count; i++)
        if (frame->host == ALL_HOSTS || branch_has(tree.branches[i], frame->host))
            link_send(&tree.branches[i]->link, frame, payload);
    if (frame->host == ALL_HOSTS || frame->host == tree.own)
        tree.agent(frame, payload);
}

static void report_lost(const struct branch *branch, char *text) {
    pass_up(&(struct frame){.kind = FRAME_HOSTS_LOST,
                            .host = branch->first,
                            .value = branch->count,
                            .length = (uint32_t)strlen(text)},
            text);
    free(text);
}

static void branch_broken(struct link *link, const char *cause) {
    struct branch *branch = container_of(link, struct branch, link);
    if (tree.closing)
        return;
    link_close(link);
    if (branch->pid)
        kill(branch->pid, SIGKILL);
    const char *name = tree_host(branch->first)->name;
    report_lost(branch, link->greeted
                            ? text_format("lost host %s: %s", name, cause)
                            : text_format("cannot start %s on host %s with %s: %s", tree.remote.agent_path,
                                          name, remote_program(&tree.remote), cause));
}

static void branch_received(struct link *link, const struct frame *frame, const char *payload) {
    if (frame->kind == FRAME_PULSE || tree.closing)
        return;
    if (frame->kind >= FRAME_FIRST_UPWARD && branch_has(container_of(link, struct branch, link), frame->host))
        pass_up(frame, payload);
    else
        branch_broken(link, "what it sent is garbled");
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

static void start_branch(struct branch *branch) {
    struct host *hosts = &tree.hosts[branch->first - tree.own];
    int ends[2] = {-1, -1};
    branch->link = (struct link){.received = branch_received, .broken = branch_broken, .reader.fd = -1};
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
    link_open(&branch->link, ends[0], ends[0]);
    branch->link.reader.brings_output = true;

    struct buffer setup = {0};
    transfer_setup(&(struct codec){.output = &setup}, &branch->first, &branch->count, &hosts);
    link_send(&branch->link, &(struct frame){.kind = FRAME_SETUP, .length = (uint32_t)setup.length},
              setup.bytes);
    buffer_free(&setup);
}

static void pulse(struct timer *timer) {
    static const struct frame frame = {.kind = FRAME_PULSE};
    for (int i = 0; i < tree.branch_count; i++) {
        struct link *link = &tree.branches[i]->link;
        link_send(link, &frame, NULL);
        if (link_is_open(link) && !loop_is_congested() && ++link->silent_pulses >= DEADLY_SILENCE)
            branch_broken(link, "it does not answer (TERN_HOST_TIMEOUT is the limit)");
    }
    if (!tree.root) {
        link_send(&tree.parent, &frame, NULL);
        if (!tree.parent_is_suspended && ++tree.parent.silent_pulses >= DEADLY_SILENCE)
            link_close(&tree.parent);
    }
    timer_start(timer, (int64_t)tree.timeout_seconds * 1000 / PULSES_PER_TIMEOUT);
}

static struct timer pulse_timer = {.expired = pulse};

static void add_branch(int first, int count) {
    struct branch *branch = memory_copy(&(struct branch){.first = first, .count = count}, sizeof *branch);
    start_branch(branch);
    tree.branches = memory_resize(tree.branches, (size_t)tree.branch_count + 1, sizeof(struct branch *));
    tree.branches[tree.branch_count++] = branch;
}

static void start_branches(void) {
    int64_t others = tree.host_count - 1, count = min64(others, tree.fanout);
    for (int64_t index = 0; index < count; index++) {
        int before = (int)(others * index / count);
        add_branch(tree.own + 1 + before, (int)(others * (index + 1) / count) - before);
    }
    if (count > 0 || !tree.root)
        timer_start(&pulse_timer, 0);
}

void tree_reach(int host) {
    bool is_reached = host == 0;
    for (int i = 0; i < tree.branch_count && !is_reached; i++)
        is_reached = branch_has(tree.branches[i], host);
    if (is_reached && !is_lost[host])
        return;
    is_lost[host] = false;
    add_branch(host, 1);
    if (!pulse_timer.deadline)
        timer_start(&pulse_timer, 0);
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

static void parent_received(struct link *link, const struct frame *frame, const char *payload) {
    (void)link;
    if (frame->kind == FRAME_SETUP && !tree.hosts) {
        transfer_setup(&(struct codec){.input = payload, .left = frame->length}, &tree.own, &tree.host_count,
                       &tree.hosts);
        start_branches();
    } else if (tree.hosts && frame->kind >= FRAME_FIRST_DOWNWARD && frame->kind < FRAME_FIRST_UPWARD) {
        if (frame->kind == FRAME_SIGNAL) /* Ctrl-Z stops mpiexec too, and with it the pulses */
            tree.parent_is_suspended = frame->value == SIGTSTP;
        tree_send_down(frame, payload);
    } else if (frame->kind != FRAME_PULSE) {
        codec_fail();
    }
}

static void parent_broken(struct link *link, const char *cause) {
    (void)link, (void)cause; /* the root has ended, or will tell the user */
}

static void parent_drained(struct outbox *outbox) {
    (void)outbox;
    loop_set_congested(false);
}

void tree_serve(frame_handler *agent) {
    tree.agent = agent;
    tree.parent = (struct link){.received = parent_received, .broken = parent_broken};
    tree.parent.outbox.drained = parent_drained;
    /* Copies, so that closing the link leaves the numbers of the standard streams taken. */
    link_open(&tree.parent, fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3), STDOUT_FILENO);
    timer_start(&pulse_timer, 0);
    while (link_is_open(&tree.parent))
        loop_turn();
}

void tree_reaped(pid_t pid) {
    for (int i = 0; i < tree.branch_count; i++)
        if (tree.branches[i]->pid == pid)
            tree.branches[i]->pid = 0;
}

static void lose_patience(struct timer *timer) {
    (void)timer;
    tree.out_of_patience = true;
}

void tree_close(void) {
    static struct timer patience = {.expired = lose_patience};
    tree.closing = true;
    timer_stop(&pulse_timer);
    timer_start(&patience, min64(2000, (int64_t)tree.timeout_seconds * 1000 / PULSES_PER_TIMEOUT));
    loop_set_congested(false);
    for (int i = 0; i < tree.branch_count; i++)
        if (link_is_open(&tree.branches[i]->link))
            shutdown(tree.branches[i]->link.reader.fd, SHUT_WR);
    for (int i = 0; i < tree.branch_count; i++)
        while (tree.branches[i]->pid && !tree.out_of_patience)
            loop_turn();
}
