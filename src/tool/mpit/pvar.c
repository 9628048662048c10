#include "base/memory.h"
#include "engine/inspect.h"
#include "tool/mpit/shared.h"

#include <stdlib.h>
#include <string.h>

/* A level is always on, and cannot be changed. Anything else sums what happens while it is started. */
static const struct pvar {
    const char *name;
    int class;
    const char *help;
} pvars[] = {
    [STATISTIC_POSTED_RECEIVES] = {"posted_recvq_length", MPI_T_PVAR_CLASS_LEVEL,
                                   "Receives that wait for a message."},
    [STATISTIC_UNEXPECTED_MESSAGES] = {"unexpected_recvq_length", MPI_T_PVAR_CLASS_LEVEL,
                                       "Messages that have arrived and wait for a receive."},
    [STATISTIC_UNEXPECTED_BYTES] = {"unexpected_recvq_buffer_size", MPI_T_PVAR_CLASS_LEVEL,
                                    "Bytes of memory that hold the data of those messages."},
    [STATISTIC_BYTES_SENT_ON_NODE] = {"shared_memory_bytes_sent", MPI_T_PVAR_CLASS_AGGREGATE,
                                      "Bytes of messages sent to processes on this node."},
    [STATISTIC_BYTES_SENT_OFF_NODE] = {"network_bytes_sent", MPI_T_PVAR_CLASS_AGGREGATE,
                                       "Bytes of messages sent to processes on other nodes."},
    [STATISTIC_BYTES_ACCESSED_REMOTELY] = {"network_bytes_accessed", MPI_T_PVAR_CLASS_AGGREGATE,
                                           "Bytes put or got by a fabric's remote writes and reads."},
    [STATISTIC_BYTES_MAPPED] = {"mapped_bytes_received", MPI_T_PVAR_CLASS_AGGREGATE,
                                "Bytes received by one copy, from or into mappable memory."},
    [STATISTIC_SLEEPS] = {"sleeps", MPI_T_PVAR_CLASS_COUNTER, "How often a wait has gone to sleep."},
    [STATISTIC_LAUNCHER_REQUESTS] = {"launcher_requests", MPI_T_PVAR_CLASS_COUNTER,
                                     "PMI-1 operations sent to the launcher."},
    [STATISTIC_LAUNCHER_BYTES] = {"launcher_bytes", MPI_T_PVAR_CLASS_AGGREGATE,
                                  "Bytes of those operations and their replies."},
};

enum { PVAR_COUNT = count_of(pvars) };

struct pvar_session {
    struct list node, handles;
};

struct pvar_handle {
    struct list node;
    enum statistic statistic;
    bool is_started;
    uint64_t sum, at_start;
};

static struct list sessions = LIST_INITIALIZER(sessions);

static bool is_level(enum statistic statistic) {
    return pvars[statistic].class == MPI_T_PVAR_CLASS_LEVEL;
}

int pvar_get_num(int *count) {
    return mpit_give_count(count, PVAR_COUNT);
}

int pvar_get_index(const char *name, int class, int *index) {
    TRY(mpit_check_pointers(name, index));
    for (int i = 0; i < PVAR_COUNT; i++)
        if (pvars[i].class == class && strcmp(pvars[i].name, name) == 0)
            return mpit_give_count(index, i);
    return MPI_T_ERR_INVALID_NAME;
}

int pvar_get_info(int index, char *name, int *name_length, int *verbosity, int *class, MPI_Datatype *type,
                  MPI_T_enum *enumeration, char *help, int *help_length, int *binding, int *is_read_only,
                  int *is_continuous, int *is_atomic) {
    TRY(mpit_check_index(index, PVAR_COUNT));
    mpit_give_text(pvars[index].name, name, name_length);
    mpit_give_text(pvars[index].help, help, help_length);
    GIVE(verbosity, MPI_T_VERBOSITY_TUNER_BASIC);
    GIVE(class, pvars[index].class);
    GIVE(type, MPI_UNSIGNED_LONG_LONG);
    GIVE(enumeration, MPI_T_ENUM_NULL);
    GIVE(binding, MPI_T_BIND_NO_OBJECT);
    GIVE(is_read_only, is_level((enum statistic)index));
    GIVE(is_continuous, is_level((enum statistic)index));
    GIVE(is_atomic, !is_level((enum statistic)index));
    return MPI_SUCCESS;
}

int pvar_session_create(MPI_T_pvar_session *session) {
    TRY(mpit_check_pointers(session, session));
    struct pvar_session *made = memory_alloc(sizeof *made);
    list_init(&made->handles);
    mpit_add(&sessions, &made->node);
    *session = (MPI_T_pvar_session)made;
    return MPI_SUCCESS;
}

void pvar_free_sessions(void) {
    list_each (node, &sessions)
        mpit_free_all(&((struct pvar_session *)node)->handles);
    mpit_free_all(&sessions);
}

static int find_session(MPI_T_pvar_session session, struct pvar_session **found) {
    int error = mpit_resolve(&sessions, session, found);
    return error == MPI_T_ERR_INVALID_HANDLE ? MPI_T_ERR_INVALID_SESSION : error;
}

static int find_handle(MPI_T_pvar_session session, MPI_T_pvar_handle handle, struct pvar_handle **found) {
    struct pvar_session *owner;
    TRY(find_session(session, &owner));
    return mpit_resolve(&owner->handles, handle, found);
}

int pvar_session_free(MPI_T_pvar_session *session) {
    struct pvar_session *found;
    TRY(mpit_check_pointers(session, session));
    TRY(find_session(*session, &found));
    mpit_free_all(&found->handles);
    mpit_discard(&found->node);
    *session = MPI_T_PVAR_SESSION_NULL;
    return MPI_SUCCESS;
}

int pvar_handle_alloc(MPI_T_pvar_session session, int index, MPI_T_pvar_handle *handle, int *count) {
    struct pvar_session *owner;
    TRY(find_session(session, &owner));
    TRY(mpit_check_index(index, PVAR_COUNT));
    TRY(mpit_check_pointers(handle, count));
    struct pvar_handle *made = memory_zeroed(1, sizeof *made);
    made->statistic = (enum statistic)index;
    made->is_started = is_level(made->statistic);
    mpit_add(&owner->handles, &made->node);
    *handle = (MPI_T_pvar_handle)made;
    *count = 1;
    return MPI_SUCCESS;
}

int pvar_handle_free(MPI_T_pvar_session session, MPI_T_pvar_handle *handle) {
    struct pvar_handle *found;
    TRY(mpit_check_pointers(handle, handle));
    TRY(find_handle(session, *handle, &found));
    mpit_discard(&found->node);
    *handle = MPI_T_PVAR_HANDLE_NULL;
    return MPI_SUCCESS;
}

/* Brings `sum` up to date. */
static void handle_update(struct pvar_handle *handle) {
    uint64_t now = (uint64_t)statistic_read(handle->statistic);
    if (handle->is_started)
        handle->sum += now - handle->at_start;
    handle->at_start = now;
}

static void handle_control(struct pvar_handle *handle, enum pvar_action action) {
    handle_update(handle);
    if (action == PVAR_RESET)
        handle->sum = 0;
    else
        handle->is_started = action == PVAR_START;
}

static int control_all(MPI_T_pvar_session session, enum pvar_action action) {
    struct pvar_session *owner;
    TRY(find_session(session, &owner));
    mpit_lock();
    list_each (node, &owner->handles)
        if (!is_level(((struct pvar_handle *)node)->statistic))
            handle_control((struct pvar_handle *)node, action);
    mpit_unlock();
    return MPI_SUCCESS;
}

int pvar_control(MPI_T_pvar_session session, MPI_T_pvar_handle handle, enum pvar_action action) {
    if (handle == MPI_T_PVAR_ALL_HANDLES)
        return control_all(session, action);
    struct pvar_handle *found;
    TRY(find_handle(session, handle, &found));
    if (is_level(found->statistic))
        return action == PVAR_RESET ? MPI_T_ERR_PVAR_NO_WRITE : MPI_T_ERR_PVAR_NO_STARTSTOP;
    mpit_lock();
    handle_control(found, action);
    mpit_unlock();
    return MPI_SUCCESS;
}

int pvar_read(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *value, bool resets) {
    struct pvar_handle *found;
    TRY(find_handle(session, handle, &found));
    TRY(mpit_check_pointers(value, value));
    if (resets && is_level(found->statistic))
        return MPI_T_ERR_PVAR_NO_WRITE;
    mpit_lock();
    handle_update(found);
    *(unsigned long long *)value = found->sum;
    if (resets)
        found->sum = 0;
    mpit_unlock();
    return MPI_SUCCESS;
}

int pvar_write(MPI_T_pvar_session session, MPI_T_pvar_handle handle, const void *value) {
    struct pvar_handle *found;
    TRY(find_handle(session, handle, &found));
    TRY(mpit_check_pointers(value, value));
    if (is_level(found->statistic))
        return MPI_T_ERR_PVAR_NO_WRITE;
    mpit_lock();
    handle_update(found);
    found->sum = *(const unsigned long long *)value;
    mpit_unlock();
    return MPI_SUCCESS;
}
