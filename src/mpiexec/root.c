#include "mpiexec/root.h"

#include "base/memory.h"
#include "base/text.h"
#include "mpiexec/agent.h"
#include "mpiexec/fate.h"
#include "mpiexec/hangs.h"
#include "mpiexec/input.h"
#include "mpiexec/loop.h"
#include "mpiexec/refuse.h"
#include "mpiexec/tree.h"
#include "mpiexec/writer.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct {
    const struct launch *launch;
    struct world **worlds; /* by number */
    int world_count;
    int running, present; /* ranks of all worlds that have not exited, and are not gone */
} root;

static struct world *add_world(const struct plan *plan) {
    struct world *world = memory_zeroed(1, sizeof *world);
    world->number = root.world_count++;
    world->plan = *plan;
    world->ranks = memory_zeroed((size_t)plan->size, sizeof *world->ranks);
    for (int number = 0; number < plan->size; number++) {
        world->ranks[number] = (struct rank){.world = world, .number = number};
        int host = plan->host_of[number];
        struct origin origin = {world->number, number, host, root.launch->hosts[host].name};
        for (int stream = 1; stream <= 2; stream++)
            output_open(&world->ranks[number].outputs[stream - 1], stream, &root.launch->patterns, &origin);
    }
    root.worlds = memory_resize(root.worlds, (size_t)root.world_count, sizeof(struct world *));
    root.worlds[world->number] = world;
    root.running += plan->size;
    root.present += plan->size;
    hangs_world_added(world);
    return world;
}

static void start_world(struct world *world) {
    struct buffer plan = {0};
    plan_transfer(&(struct codec){.output = &plan}, &world->plan);
    struct frame frame = {
        .kind = FRAME_START, .host = ALL_HOSTS, .world = world->number, .length = (uint32_t)plan.length};
    tree_send_down(&frame, plan.bytes);
    buffer_free(&plan);
    if (world->plan.input_rank >= 0 && !world->plan.input_is_inherited)
        input_start(frame_to_rank(&world->ranks[world->plan.input_rank], FRAME_INPUT));
}

static void mark_exited(struct rank *rank) {
    if (rank->exited)
        return;
    rank->exited = true;
    rank->world->exited_count++;
    pmi_rank_exited(rank);
    hangs_rank_exited(rank);
    if (--root.running == 0)
        fate_all_exited();
}

static void mark_gone(struct rank *rank) {
    if (rank->gone)
        return;
    if (!rank->exited) /* it never started, or its host was lost */
        rank->status = SIGKILL;
    mark_exited(rank);
    output_close(&rank->outputs[0]);
    output_close(&rank->outputs[1]);
    rank->gone = true;
    root.present--;
}

static void lose_hosts(int first, int count) {
    for (int i = 0; i < root.world_count; i++) {
        struct world *world = root.worlds[i];
        for (int number = 0; number < world->plan.size; number++)
            if (world->plan.host_of[number] >= first && world->plan.host_of[number] - first < count)
                mark_gone(&world->ranks[number]);
    }
}

static struct rank *sender(const struct frame *frame) {
    if (frame->world < 0 || frame->world >= root.world_count)
        return NULL;
    struct world *world = root.worlds[frame->world];
    bool valid =
        frame->rank >= 0 && frame->rank < world->plan.size && world->plan.host_of[frame->rank] == frame->host;
    return valid ? &world->ranks[frame->rank] : NULL;
}

static void handle_from_rank(struct rank *rank, const struct frame *frame, const char *payload) {
    struct source *source = &rank->outputs[frame->value == STDERR_FILENO];
    if (frame->kind == FRAME_OUTPUT && frame->length) {
        output_add(source, payload, frame->length);
    } else if (frame->kind == FRAME_OUTPUT) {
        output_close(source);
    } else if (frame->kind == FRAME_PMI_REQUEST) {
        if (!hangs_hear(rank, payload, frame->length))
            fate_rank_said(rank, pmi_serve(rank, payload, frame->length));
    } else if (frame->kind == FRAME_INPUT_TAKEN) {
        input_was_taken();
    } else if (frame->kind == FRAME_EXITED) {
        rank->status = frame->value;
        fate_rank_exited(rank);
        mark_exited(rank);
    } else {
        mark_gone(rank);
    }
}

static void handle(const struct frame *frame, const char *payload) {
    if (frame->kind == FRAME_CANNOT_START) {
        fate_end_job(frame->value, text_format("%.*s", (int)frame->length, payload));
    } else if (frame->kind == FRAME_HOSTS_LOST) {
        fate_end_job(STATUS_LAUNCHER_ERROR, text_format("%.*s", (int)frame->length, payload));
        lose_hosts(frame->host, frame->value);
    } else if (sender(frame)) {
        handle_from_rank(sender(frame), frame, payload);
    } else {
        fate_end_job(STATUS_LAUNCHER_ERROR, text_format("the agent on %s spoke of a rank that is not there",
                                                        tree_host(frame->host)->name));
    }
}

static void pass_on_quit(void) {
    fate_signal(SIGQUIT);
}

static void signal_received(int number) {
    if (number == SIGCHLD)
        agent_reap();
    else if (number == SIGQUIT)
        hangs_report_now(pass_on_quit);
    else
        fate_signal(number);
}

static void handle_signals(void) {
    static const int handled[] = {SIGCHLD, SIGINT,  SIGTERM, SIGQUIT, SIGUSR1,
                                  SIGUSR2, SIGALRM, SIGTSTP, SIGCONT};
    sigset_t signals;
    sigemptyset(&signals);
    for (size_t i = 0; i < count_of(handled); i++)
        sigaddset(&signals, handled[i]);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* not under nohup */
        sigaddset(&signals, SIGHUP);
    loop_handle_signals(&signals, signal_received);
}

static void write_failed(int error) {
    if (error == EPIPE)
        fate_end_job(128 + SIGPIPE, NULL);
    else
        fate_end_job(STATUS_LAUNCHER_ERROR,
                     text_format("cannot write the ranks' output: %s", strerror(error)));
}

static void end_at_time_limit(void) {
    fate_end_job_now(STATUS_TIMED_OUT, text_format("ended the job at its time limit of %d seconds",
                                                   root.launch->timeout_seconds));
}

static void time_is_up(struct timer *timer) {
    (void)timer;
    hangs_report_now(end_at_time_limit);
}

static void note_exit_codes(const struct world *world) {
    struct buffer text = {0};
    buffer_add_text(&text, "exit codes by rank:");
    for (int number = 0; number < world->plan.size; number++) {
        char code[16];
        snprintf(code, sizeof code, " %d", fate_shell_status(world->ranks[number].status));
        buffer_add_text(&text, code);
    }
    output_note(text.bytes);
    buffer_free(&text);
}

/* Not through the writer, which may be stuck on stdout. */
static void print_last_line(const char *message) {
    if (poll(&(struct pollfd){.fd = STDERR_FILENO, .events = POLLOUT}, 1, writer_was_abandoned() ? 0 : -1) >
        0)
        fprintf(stderr, "%smpiexec: %s\n", output_error_line_is_open() ? "\n" : "", message);
}

int root_run(const struct launch *launch) {
    static struct timer time_limit = {.expired = time_is_up};
    root.launch = launch;
    handle_signals();
    writer_prepare(write_failed);
    if (launch->timeout_seconds)
        timer_start(&time_limit, (int64_t)launch->timeout_seconds * 1000);
    struct world *world = add_world(&launch->plan);
    tree_start_root(&launch->remote, launch->hosts, launch->host_count, handle, agent_handle);
    start_world(world);
    while (root.present > 0)
        loop_turn();

    timer_stop(&time_limit);
    tree_close();
    if (launch->prints_exit_codes)
        note_exit_codes(world);
    while (!writer_is_idle())
        loop_turn();
    if (fate_message())
        print_last_line(fate_message());
    return fate_status();
}
