/* Calling a peer: finding its addresses, and racing them, each with a head start on the next. If both sides
 * call at once, the call of the lower name serves. */
#include "transport/connect/connect.h"

#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "boot/address.h"
#include "transport/fabric/plugin.h"
#include "transport/tcp/proof.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define HEAD_START (250 * MILLISECOND)
#define PAUSE_BEFORE_REDIAL (20 * MILLISECOND)

struct attempt {
    struct chore chore; /* scheduled until it has a descriptor, and then watching that */
    struct dial *dial;
    int fd;
    const char *failure;
    bool is_refused, has_greeted;
    size_t present;
    struct challenge challenge;
    struct greeting greeting;
    struct verdict verdict;
};

struct dial {
    struct channel *channel;
    struct list in_lookups; /* linked to itself once the addresses are known */
    struct chore deadline;
    uint8_t secret[BOOT_SECRET_BYTES];
    int count;
    union socket_address addresses[MOST_ADDRESSES];
    struct attempt attempts[MOST_ADDRESSES];
};

static struct list lookups = LIST_INITIALIZER(lookups);

static void attempt_close(struct attempt *attempt) {
    keeper_cancel(&attempt->chore);
    if (attempt->fd >= 0) {
        keeper_forget(attempt->fd);
        close(attempt->fd);
    }
    attempt->fd = -1;
    attempt->has_greeted = false;
    attempt->present = 0;
}

void dial_end(struct channel *channel) {
    struct dial *dial = channel->dial;
    channel->is_answered = true;
    channel->dial = NULL;
    if (!dial)
        return;
    for (int i = 0; i < dial->count; i++)
        attempt_close(&dial->attempts[i]);
    keeper_cancel(&dial->deadline);
    list_remove(&dial->in_lookups);
    free(dial);
}

void dial_succeed(struct channel *channel, int fd) {
    dial_end(channel);
    socket_tune(fd);
    channel_connect(channel, fd);
}

bool dial_has_priority(const struct channel *channel) {
    return channel->dial && channel->dial->count && name_precedes(own_name(), channel->peer);
}

/* A host that refuses the call is there, so it is the process that has gone. */
static void dial_fail(struct dial *dial) {
    struct channel *channel = dial->channel;
    char *reason = memory_copy_text("tried");
    bool has_gone = false;
    for (int i = 0; i < dial->count; i++) {
        const struct attempt *attempt = &dial->attempts[i];
        char name[SOCKET_NAME_BYTES], *before = reason;
        socket_format(&dial->addresses[i], name);
        reason = text_format("%s%s %s (%s)", before, i ? "," : "", name,
                             attempt->failure ? attempt->failure : "no answer within TERN_NETWORK_TIMEOUT");
        free(before);
        has_gone |= attempt->is_refused;
    }
    dial_end(channel);
    if (has_gone)
        channel_lose(channel, reason);
    else
        channel_lose_contact(channel, reason);
}

static void dial_time_out(struct chore *chore) {
    dial_fail(container_of(chore, struct dial, deadline));
}

static void attempt_fail(struct attempt *attempt, const char *failure) {
    struct dial *dial = attempt->dial;
    attempt_close(attempt);
    attempt->failure = failure;
    int failed = 0;
    for (int i = 0; i < dial->count; i++)
        failed += dial->attempts[i].failure != NULL;
    if (failed == dial->count)
        dial_fail(dial);
    else if (attempt + 1 < dial->attempts + dial->count && load_relaxed(&attempt[1].chore.due))
        keeper_schedule(&attempt[1].chore, 0);
}

static void attempt_again(struct attempt *attempt, int64_t pause) {
    attempt_close(attempt);
    keeper_schedule(&attempt->chore, pause);
}

static void attempt_greet(struct attempt *attempt) {
    const struct channel *channel = attempt->dial->channel;
    if (attempt->challenge.magic != PROOF_MAGIC) {
        attempt_fail(attempt, "not a process of this version of Tern");
        return;
    }
    attempt->greeting = (struct greeting){.challenge = challenge_new(),
                                          .caller = own_name(),
                                          .callee = channel->peer,
                                          .caller_lane = channel->port->lane +
                                                         channel->remote_lane / NETWORK_ERA * NETWORK_ERA,
                                          .callee_lane = channel->remote_lane % NETWORK_ERA};
    attempt->greeting.proof = greeting_proof(&attempt->greeting, &attempt->challenge, attempt->dial->secret);
    attempt->has_greeted = true;
    attempt->present = 0;
    connect_write(attempt->fd, &attempt->greeting, sizeof attempt->greeting);
    keeper_watch(&attempt->chore, attempt->fd, EPOLLIN);
}

static void attempt_conclude(struct attempt *attempt) {
    const struct verdict *verdict = &attempt->verdict;
    int fd = attempt->fd;
    if (verdict->proof != verdict_proof(verdict, &attempt->greeting, attempt->dial->secret)) {
        attempt_fail(attempt, "another process answers there");
    } else if (verdict->kind == VERDICT_ACCEPTED) {
        keeper_forget(fd);
        attempt->fd = -1;
        dial_succeed(attempt->dial->channel, fd);
    } else {
        attempt_again(attempt, HEAD_START); /* in case the peer dies before its own call gets here */
    }
}

/* The callee speaks first, so a socket that is readable has also finished connecting. */
static int attempt_advance(struct attempt *attempt) {
    if (attempt->fd < 0) {
        attempt->fd = socket_dial(&attempt->dial->addresses[attempt - attempt->dial->attempts]);
        return attempt->fd < 0 ? errno : EINPROGRESS;
    }
    int failure =
        attempt->has_greeted
            ? connect_read(attempt->fd, &attempt->verdict, sizeof attempt->verdict, &attempt->present)
            : connect_read(attempt->fd, &attempt->challenge, sizeof attempt->challenge, &attempt->present);
    return failure == EAGAIN ? EINPROGRESS : failure;
}

static void attempt_run(struct chore *chore) {
    struct attempt *attempt = container_of(chore, struct attempt, chore);
    int failure = attempt_advance(attempt);
    attempt->is_refused = failure == ECONNREFUSED;
    if (failure == EINPROGRESS)
        keeper_watch(chore, attempt->fd, EPOLLIN);
    else if (failure == ECONNRESET)
        attempt_again(attempt, PAUSE_BEFORE_REDIAL); /* it was crowded out by strangers */
    else if (failure)
        attempt_fail(attempt, strerror(failure));
    else if (attempt->has_greeted)
        attempt_conclude(attempt);
    else
        attempt_greet(attempt);
}

static void dial_give_up(struct channel *channel, const char *reason) {
    dial_end(channel);
    channel_lose(channel, memory_copy_text(reason));
}

static void dial_address(struct dial *dial, const char *address, const uint8_t secret[BOOT_SECRET_BYTES]) {
    struct channel *channel = dial->channel;
    int other = (int)strcspn(address, "/");
    list_remove(&dial->in_lookups);
    list_init(&dial->in_lookups);
    if (address[other])
        dial->count = socket_parse_list(address + other + 1, dial->addresses);
    if (!dial->count) {
        dial_give_up(channel, *address ? "its address is malformed" : "it ended without starting MPI");
        return;
    }
    for (int i = 0; i < dial->count; i++)
        dial->attempts[i] = (struct attempt){.chore.run = attempt_run, .dial = dial, .fd = -1};
    if (!plugin_agrees_with(address)) {
        dial_end(channel);
        channel_lose_contact(channel, text_format("it uses the transport %.*s, and this rank %s; set "
                                                  "TERN_TRANSPORT to one that every host has",
                                                  other, address, plugin_label()));
        return;
    }
    memcpy(dial->secret, secret, sizeof dial->secret);
    socket_sort_by_promise(dial->addresses, dial->count);
    int64_t timeout = settings.network_timeout * SECOND;
    for (int i = 0; i < dial->count; i++)
        keeper_schedule(&dial->attempts[i].chore, i * min64(HEAD_START, timeout / MOST_ADDRESSES));
    keeper_schedule_timeout(&dial->deadline, timeout);
}

static void take_address(int rank, const char *address) {
    list_each_safe (node, &lookups) {
        struct dial *dial = container_of(node, struct dial, in_lookups);
        if (dial->channel->peer.rank == rank)
            dial_address(dial, address, job.secret);
    }
}

/* One channel is enough to tell the engine, and the first lane is the one that always gets progress. */
static void take_failure(int rank) {
    struct channel *channel = channel_find(0, (struct process_name){job.id, rank, job.size}, 0);
    dial_end(channel);
    channel_mourn(channel);
}

/* No clock runs while a peer has yet to start MPI. */
static void take_addresses(struct chore *chore) {
    char address[BOOT_VALUE_BYTES];
    for (int rank; boot_address_next(&rank, address);)
        if (strcmp(address, BOOT_ADDRESS_OF_FAILED) == 0)
            take_failure(rank);
        else
            take_address(rank, address);
    keeper_watch(chore, boot_address_fd(), EPOLLIN);
}

void connect_hear_launcher(void) {
    static struct chore on_address = {.run = take_addresses};
    keeper_watch(&on_address, boot_address_fd(), EPOLLIN);
}

static void dial_start(struct chore *chore) {
    struct channel *channel = container_of(chore, struct channel, start_dial);
    if (channel->is_answered)
        return;
    struct dial *dial = channel->dial = memory_zeroed(1, sizeof *dial);
    dial->channel = channel;
    dial->deadline.run = dial_time_out;
    list_append(&lookups, &dial->in_lookups);
    if (channel->peer.job == job.id) {
        boot_address_request(channel->peer.rank);
        return;
    }
    const struct introduction *known = channel->introduction;
    if (known)
        dial_address(dial, known->address, known->secret);
    else
        dial_give_up(channel, "its address is not known here");
}

void connect_dial(struct channel *channel) {
    channel->introduction = introduction_copy(channel->peer);
    channel->start_dial.run = dial_start;
    keeper_schedule(&channel->start_dial, 0);
}
