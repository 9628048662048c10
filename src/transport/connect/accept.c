/* The listeners. A caller is a stranger until it has proved itself, and costs a bounded amount meanwhile. */
#include "transport/connect/connect.h"

#include "base/log.h"
#include "base/memory.h"
#include "base/settings.h"
#include "transport/tcp/proof.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

/* Past this many the oldest is dropped. A rank that is dropped calls again. */
enum { MOST_STRANGERS = 64 };

struct listener {
    struct chore chore;
    int fd;
};

struct stranger {
    struct chore readable, deadline;
    struct list in_strangers;
    int fd;
    struct challenge challenge;
    struct greeting greeting;
    size_t present;
};

static struct listener listeners[MOST_ADDRESSES];
static int listener_count;
static char own_address[NETWORK_ADDRESS_BYTES];
static struct list strangers = LIST_INITIALIZER(strangers);
static int stranger_count;

int connect_read(int fd, void *message, size_t bytes, size_t *present) {
    ssize_t got = recv(fd, (char *)message + *present, bytes - *present, 0);
    if (got <= 0)
        return got ? errno : ECONNRESET;
    *present += (size_t)got;
    return *present == bytes ? 0 : EAGAIN;
}

bool connect_write(int fd, const void *message, size_t bytes) {
    return send(fd, message, bytes, MSG_NOSIGNAL) == (ssize_t)bytes;
}

/* Returns its descriptor. */
static int stranger_release(struct stranger *stranger) {
    int fd = stranger->fd;
    keeper_forget(fd);
    keeper_cancel(&stranger->deadline);
    list_remove(&stranger->in_strangers);
    stranger_count--;
    free(stranger);
    return fd;
}

static void drop_oldest_stranger(void) {
    close(stranger_release(container_of(strangers.next, struct stranger, in_strangers)));
}

static void stranger_time_out(struct chore *chore) {
    close(stranger_release(container_of(chore, struct stranger, deadline)));
}

static bool greeting_is_good(const struct greeting *greeting, const struct challenge *challenge) {
    struct process_name caller = greeting->caller;
    return greeting->challenge.magic == PROOF_MAGIC &&
           greeting->proof == greeting_proof(greeting, challenge, job.secret) &&
           name_equals(greeting->callee, own_name()) && caller.rank >= 0 && caller.rank < caller.job_size &&
           (caller.job != job.id || (caller.job_size == job.size && boot_node_of(caller.rank) != job.node)) &&
           greeting->caller_lane % NETWORK_ERA < NETWORK_LANES && greeting->callee_lane < NETWORK_LANES;
}

static void judge(struct stranger *stranger) {
    const struct greeting *greeting = &stranger->greeting;
    struct verdict verdict = {VERDICT_REFUSED, 0};
    struct channel *channel = NULL;
    if (greeting_is_good(greeting, &stranger->challenge)) {
        channel = channel_find(greeting->callee_lane, greeting->caller, greeting->caller_lane);
        verdict.kind =
            channel->is_answered || dial_has_priority(channel) ? VERDICT_DUPLICATE : VERDICT_ACCEPTED;
        verdict.proof = verdict_proof(&verdict, greeting, job.secret);
    }
    int fd = stranger_release(stranger);
    if (connect_write(fd, &verdict, sizeof verdict) && verdict.kind == VERDICT_ACCEPTED)
        dial_succeed(channel, fd);
    else
        close(fd);
}

static void stranger_read(struct chore *chore) {
    struct stranger *stranger = container_of(chore, struct stranger, readable);
    int failure =
        connect_read(stranger->fd, &stranger->greeting, sizeof stranger->greeting, &stranger->present);
    if (failure == EAGAIN)
        keeper_watch(chore, stranger->fd, EPOLLIN);
    else if (failure)
        close(stranger_release(stranger));
    else
        judge(stranger);
}

static void stranger_admit(int fd) {
    if (stranger_count == MOST_STRANGERS)
        drop_oldest_stranger();
    struct stranger *stranger = memory_zeroed(1, sizeof *stranger);
    stranger->fd = fd;
    stranger->readable.run = stranger_read;
    stranger->deadline.run = stranger_time_out;
    stranger->challenge = challenge_new();
    list_append(&strangers, &stranger->in_strangers);
    stranger_count++;
    connect_write(fd, &stranger->challenge, sizeof stranger->challenge);
    keeper_schedule_timeout(&stranger->deadline, settings.network_timeout * SECOND);
    keeper_watch(&stranger->readable, fd, EPOLLIN);
}

static void listener_accept(struct chore *chore) {
    const struct listener *listener = container_of(chore, struct listener, chore);
    int fd = socket_accept(listener->fd);
    bool is_short_of_room =
        fd < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOBUFS || errno == ENOMEM);
    if (fd >= 0) {
        stranger_admit(fd);
    } else if (is_short_of_room && stranger_count) {
        drop_oldest_stranger();
    } else if (is_short_of_room) {
        static bool has_warned;
        if (!has_warned)
            log_warning("cannot accept a connection: %m");
        has_warned = true;
        keeper_schedule(chore, 100 * MILLISECOND);
        return;
    }
    keeper_watch(chore, listener->fd, EPOLLIN);
}

void connect_prepare(const char *transport) {
    int fds[MOST_ADDRESSES];
    size_t used = (size_t)snprintf(own_address, sizeof own_address, "%s/", transport);
    listener_count =
        socket_listen_some(fds, own_address + used, sizeof own_address - used, boot_may_span_machines());
    if (!listener_count && errno)
        log_fatal("cannot listen for other ranks on a port in %s: %m",
                  settings.port_range ? settings.port_range : "the system's range");
    if (!listener_count && settings.interface)
        log_fatal("this host has no interface \"%s\" that is up and has an address", settings.interface);
    if (!listener_count)
        log_fatal("this host has no network interface that is up, not even loopback");
    for (int i = 0; i < listener_count; i++) {
        listeners[i].chore.run = listener_accept;
        listeners[i].fd = fds[i];
    }
}

void connect_start_answering(void) {
    for (int i = 0; i < listener_count; i++)
        keeper_schedule(&listeners[i].chore, 0);
}

const char *network_address(void) {
    return own_address;
}
