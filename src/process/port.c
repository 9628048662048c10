/* The caller sends a greeting, and may wait long for the owner's answer, or give up. Its confirmation commits
 * both. Each of the three has a keyed hash, the last two over the other side's nonce. */
#include "process/port.h"

#include "base/deadline.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "boot/secret.h"
#include "boot/site.h"
#include "diagnose/diagnose.h"
#include "object/error.h"
#include "object/finalize.h"
#include "transport/network.h"
#include "transport/tcp/proof.h"
#include "transport/tcp/socket.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PREFIX "tern:"

/* Callers are taken from the kernel's queue one at a time, so only those who stay silent pile up. */
enum { MOST_LISTENERS = 1 + MOST_ADDRESSES, MOST_CALLERS = 16, MACHINE_DIGITS = 16 };

_Static_assert(sizeof PREFIX + SECRET_TEXT_BYTES + MACHINE_DIGITS + NETWORK_ADDRESS_BYTES <=
                       PORT_NAME_BYTES &&
                   PORT_NAME_BYTES <= MPI_MAX_PORT_NAME,
               "a port's name fits under either ABI");

enum step { STEP_SOCKET_NAME, STEP_GREETING, STEP_ANSWER, STEP_CONFIRMATION };

struct word {
    struct challenge challenge;
    uint64_t proof;
};

struct port {
    struct list in_open;
    int references; /* under the lock */
    _Atomic bool is_closed, is_attended;
    char name[PORT_NAME_BYTES];
    uint8_t secret[BOOT_SECRET_BYTES];
    int listener_count, caller_count;
    int listeners[MOST_LISTENERS];
    struct caller {
        int fd;
        size_t present;
        struct word greeting;
    } callers[MOST_CALLERS]; /* the oldest first; they belong to the thread that attends */
};

static struct list open_ports = LIST_INITIALIZER(open_ports);
static struct mutex lock;

static uint64_t proof_of(const uint8_t *secret, enum step step, const struct challenge *challenge) {
    return keyed_hash(secret, &(struct word){*challenge, step}, sizeof(struct word));
}

static struct sockaddr_un local_address_of(const uint8_t *secret) {
    return line_local_address("port", proof_of(secret, STEP_SOCKET_NAME, &(struct challenge){0}));
}

static int local_socket(void) {
    return socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
}

/* Opening and closing */

/* A forked child may hold the listener too, so closing alone would leave callers waiting. */
static void stop_listening(int listener) {
    shutdown(listener, SHUT_RDWR);
    for (int fd; (fd = socket_accept(listener)) >= 0;)
        close(fd);
    close(listener);
}

static void port_release(struct port *port) {
    mutex_lock(&lock);
    bool is_last = --port->references == 0;
    mutex_unlock(&lock);
    if (!is_last)
        return;
    for (int i = 0; i < port->listener_count; i++)
        stop_listening(port->listeners[i]);
    for (int i = 0; i < port->caller_count; i++)
        close(port->callers[i].fd);
    free(port);
    deadlock_hold_back(-1);
}

/* Gives a reference: a new one, or with `closes` the list's. */
static int port_find(const char *name, bool closes, struct port **found) {
    *found = NULL;
    mutex_lock(&lock);
    list_each (node, &open_ports)
        if (strcmp(container_of(node, struct port, in_open)->name, name) == 0)
            *found = container_of(node, struct port, in_open);
    if (*found && closes)
        list_remove(&(*found)->in_open);
    else if (*found)
        (*found)->references++;
    mutex_unlock(&lock);
    return *found ? MPI_SUCCESS
                  : error_new(MPI_ERR_PORT, "this process has no open port of the name \"%.256s\"", name);
}

int port_close(const char *name) {
    struct port *port;
    TRY(port_find(name, true, &port));
    atomic_store(&port->is_closed, true);
    port_release(port);
    return MPI_SUCCESS;
}

bool port_is_name(const char *text) {
    uint8_t secret[BOOT_SECRET_BYTES];
    return text_skip(&text, PREFIX) && secret_parse(text, secret);
}

static void close_all(void) {
    list_each_safe (node, &open_ports)
        port_close(container_of(node, struct port, in_open)->name);
}

static int listen_locally(const uint8_t *secret, int *fd) {
    struct sockaddr_un address = local_address_of(secret);
    *fd = local_socket();
    if (*fd >= 0 && bind(*fd, (struct sockaddr *)&address, sizeof address) == 0 &&
        listen(*fd, SOMAXCONN) == 0)
        return MPI_SUCCESS;
    int error = error_new(MPI_ERR_OTHER, "cannot open a socket for the port: %s", strerror(errno));
    if (*fd >= 0)
        close(*fd);
    return error;
}

/* Where there is no network, the port still serves this machine. */
int port_open(bool for_other_machines, char name[PORT_NAME_BYTES]) {
    static struct finalize_hook at_finalize = {.stage = FINALIZE_RELEASE, .run = close_all};
    struct port made = {.references = 1, .listener_count = 1};
    char secret[SECRET_TEXT_BYTES], addresses[NETWORK_ADDRESS_BYTES] = "";
    secret_random_bytes(made.secret, sizeof made.secret);
    TRY(listen_locally(made.secret, &made.listeners[0]));
    if (for_other_machines)
        made.listener_count += socket_listen_some(&made.listeners[1], addresses, sizeof addresses, true);
    secret_format(made.secret, secret);
    snprintf(made.name, sizeof made.name, PREFIX "%s:%016" PRIx64 ":%s", secret, site_of_machine(),
             addresses);
    memcpy(name, made.name, PORT_NAME_BYTES);
    struct port *port = memory_copy(&made, sizeof made);
    finalize_hook_add(&at_finalize);
    deadlock_hold_back(1);
    mutex_lock(&lock);
    list_append(&open_ports, &port->in_open);
    mutex_unlock(&lock);
    return MPI_SUCCESS;
}

/* Answering */

/* Reads what has come of a word. Returns 0 once it is whole, EAGAIN before, or else an errno. */
static int read_word(int fd, struct word *word, size_t *present) {
    ssize_t got = recv(fd, (char *)word + *present, sizeof *word - *present, MSG_DONTWAIT);
    if (got <= 0)
        return !got ? ECONNRESET : errno == EINTR ? EAGAIN : errno;
    *present += (size_t)got;
    return *present == sizeof *word ? 0 : EAGAIN;
}

static struct caller take_caller(struct port *port, int index) {
    struct caller caller = port->callers[index];
    memmove(&port->callers[index], &port->callers[index + 1],
            (size_t)(--port->caller_count - index) * sizeof caller);
    return caller;
}

static bool caller_commits(const struct port *port, const struct caller *caller) {
    const struct challenge *theirs = &caller->greeting.challenge;
    struct word answer = {challenge_new(), proof_of(port->secret, STEP_ANSWER, theirs)};
    uint64_t confirmation;
    return theirs->magic == PROOF_MAGIC &&
           caller->greeting.proof == proof_of(port->secret, STEP_GREETING, theirs) &&
           line_trade(caller->fd, &answer, sizeof answer, &confirmation, sizeof confirmation,
                      settings.network_timeout) == 0 &&
           confirmation == proof_of(port->secret, STEP_CONFIRMATION, &answer.challenge);
}

/* Returns the socket of one who has committed, or -1. */
static int hear_callers(struct port *port) {
    for (int i = 0; i < port->caller_count;) {
        int failure = read_word(port->callers[i].fd, &port->callers[i].greeting, &port->callers[i].present);
        if (failure == EAGAIN) {
            i++;
            continue;
        }
        struct caller caller = take_caller(port, i);
        if (!failure && caller_commits(port, &caller))
            return caller.fd;
        close(caller.fd);
    }
    return -1;
}

static int admit_caller(struct port *port, int listener) {
    int fd = socket_accept(listener);
    if (fd < 0 && (errno == EMFILE || errno == ENFILE))
        return error_new(MPI_ERR_PORT, "cannot take a call: %s", strerror(errno));
    if (fd < 0)
        return MPI_SUCCESS;
    if (port->caller_count == MOST_CALLERS)
        close(take_caller(port, 0).fd);
    socket_tune(fd);
    port->callers[port->caller_count++] = (struct caller){.fd = fd};
    return MPI_SUCCESS;
}

static int list_watched(const struct port *port, struct pollfd *watched) {
    int count = 0;
    for (int i = 0; i < port->listener_count; i++)
        watched[count++] = (struct pollfd){.fd = port->listeners[i], .events = POLLIN};
    for (int i = 0; i < port->caller_count; i++)
        watched[count++] = (struct pollfd){.fd = port->callers[i].fd, .events = POLLIN};
    return count;
}

static int wait_for_caller(struct port *port, struct pollfd *watched, int count, struct deadline *deadline,
                           int64_t *nap) {
    if (atomic_load(&port->is_closed))
        return error_new(MPI_ERR_PORT, "another thread has closed the port");
    if (deadline_has_passed(deadline))
        return error_new(MPI_ERR_PORT, "nobody connected to the port in the time allowed");
    line_nap(watched, count, nap);
    return MPI_SUCCESS;
}

static int attend(struct port *port, struct deadline *deadline, int *fd) {
    struct pollfd watched[MOST_LISTENERS + MOST_CALLERS];
    for (int64_t nap = 0; (*fd = hear_callers(port)) < 0;) {
        TRY(wait_for_caller(port, watched, list_watched(port, watched), deadline, &nap));
        for (int i = 0; i < port->listener_count; i++)
            if (watched[i].revents)
                TRY(admit_caller(port, port->listeners[i]));
    }
    return MPI_SUCCESS;
}

int port_answer(const char *name, int64_t seconds, int *fd) {
    struct deadline deadline = deadline_after_seconds(seconds);
    struct port *port;
    TRY(port_find(name, false, &port));
    int error = MPI_SUCCESS;
    for (int64_t nap = 0; !error && atomic_exchange(&port->is_attended, true);)
        error = wait_for_caller(port, NULL, 0, &deadline, &nap);
    if (!error) {
        error = attend(port, &deadline, fd);
        atomic_store(&port->is_attended, false);
    }
    port_release(port);
    return error;
}

/* Calling. All of the port's addresses are tried at once, and the first true answer wins. */

struct call {
    uint8_t secret[BOOT_SECRET_BYTES];
    struct word greeting;
    int count;
    struct pollfd sockets[MOST_ADDRESSES]; /* POLLOUT until it has greeted; -1 once it has failed */
    struct word answers[MOST_ADDRESSES];
    size_t present[MOST_ADDRESSES];
    int failure;  /* the most telling errno so far */
    bool is_gone; /* a host has said that the port is not there */
};

static void note_failure(struct call *call, int index, int failure) {
    if (call->sockets[index].fd >= 0)
        close(call->sockets[index].fd);
    call->sockets[index].fd = -1;
    call->failure = call->is_gone ? call->failure : failure;
    call->is_gone |=
        failure == ECONNREFUSED || failure == ECONNRESET || failure == EPIPE || failure == EPROTO;
}

static void dial_locally(struct call *call) {
    struct sockaddr_un address = local_address_of(call->secret);
    int fd = local_socket();
    call->sockets[call->count++] = (struct pollfd){.fd = fd, .events = POLLOUT};
    if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof address) != 0)
        note_failure(call, 0, errno);
}

static int dial(const char *name, struct call *call) {
    const char *rest = name;
    union socket_address addresses[MOST_ADDRESSES];
    char *end = NULL;
    uint64_t machine = 0;
    if (text_skip(&rest, PREFIX) && secret_parse(rest, call->secret) && rest[SECRET_TEXT_BYTES - 1] == ':')
        machine = strtoull(rest + SECRET_TEXT_BYTES, &end, 16);
    if (!end || end != rest + SECRET_TEXT_BYTES + MACHINE_DIGITS || *end != ':')
        return error_new(MPI_ERR_PORT, "\"%.256s\" is no name that Tern's MPI_Open_port gives", name);
    if (machine == site_of_machine()) {
        dial_locally(call);
        return MPI_SUCCESS;
    }
    call->count = socket_parse_list(end + 1, addresses);
    if (!call->count)
        return error_new(MPI_ERR_PORT,
                         "the port is on another machine, and its name has no valid network address");
    for (int i = 0; i < call->count; i++) {
        call->sockets[i] = (struct pollfd){.fd = socket_dial(&addresses[i]), .events = POLLOUT};
        if (call->sockets[i].fd < 0)
            note_failure(call, i, errno);
    }
    return MPI_SUCCESS;
}

/* Returns 0 once this socket has committed, EAGAIN before, or else an errno. */
static int advance(struct call *call, int index) {
    struct pollfd *socket = &call->sockets[index];
    struct word *answer = &call->answers[index];
    if (socket->events == POLLOUT) {
        socket->events = POLLIN;
        TRY(line_trade(socket->fd, &call->greeting, sizeof call->greeting, NULL, 0, NO_TIME_LIMIT));
        socket_tune(socket->fd);
    }
    TRY(read_word(socket->fd, answer, &call->present[index]));
    if (answer->proof != proof_of(call->secret, STEP_ANSWER, &call->greeting.challenge))
        return EPROTO;
    uint64_t confirmation = proof_of(call->secret, STEP_CONFIRMATION, &answer->challenge);
    return line_trade(socket->fd, &confirmation, sizeof confirmation, NULL, 0, NO_TIME_LIMIT);
}

static int count_sockets(const struct call *call, short events) {
    int count = 0;
    for (int i = 0; i < call->count; i++)
        count += call->sockets[i].fd >= 0 && call->sockets[i].events & events;
    return count;
}

/* An address that stays silent gets little time once another has said that the port is gone. */
static int await_answer(struct call *call, int64_t seconds, int *fd) {
    struct deadline to_accept = deadline_after_seconds(seconds);
    struct deadline to_reach = deadline_after_seconds(min64(seconds, settings.network_timeout));
    struct deadline after_refusal = deadline_after_seconds(1);
    for (int64_t nap = 0; count_sockets(call, POLLIN | POLLOUT);) {
        bool is_late = deadline_has_passed(&to_accept);
        bool is_out_of_reach =
            deadline_has_passed(&to_reach) || (call->is_gone && deadline_has_passed(&after_refusal));
        bool has_reached = count_sockets(call, POLLIN);
        if (has_reached && is_late)
            return error_new(MPI_ERR_PORT, "the port is open, but nobody accepted in the time allowed; the "
                                           "info key timeout and TERN_CONNECT_TIMEOUT set that");
        if (!has_reached && is_out_of_reach)
            break;
        line_nap(call->sockets, call->count, &nap);
        for (int i = 0; i < call->count; i++) {
            int failure = call->sockets[i].fd >= 0 && call->sockets[i].revents ? advance(call, i) : EAGAIN;
            if (!failure) {
                *fd = call->sockets[i].fd;
                call->sockets[i].fd = -1;
                return MPI_SUCCESS;
            }
            if (failure != EAGAIN)
                note_failure(call, i, failure);
        }
    }
    if (call->is_gone)
        return error_new(MPI_ERR_PORT, "the port has been closed, or its process has ended");
    return error_new(MPI_ERR_PORT, "cannot reach the port: %s", strerror(call->failure));
}

int port_call(const char *name, int64_t seconds, int *fd) {
    struct call call = {.greeting.challenge = challenge_new(), .failure = ETIMEDOUT};
    TRY(dial(name, &call));
    call.greeting.proof = proof_of(call.secret, STEP_GREETING, &call.greeting.challenge);
    int error = await_answer(&call, seconds, fd);
    for (int i = 0; i < call.count; i++)
        if (call.sockets[i].fd >= 0)
            close(call.sockets[i].fd);
    return error;
}
