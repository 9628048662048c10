/* Events happen under a lane's lock, where no user's code may run. So they wait in a bounded queue, and a
 * task hands them to the callbacks, on one thread at a time. */
#include "base/clock.h"
#include "base/memory.h"
#include "engine/core/request.h"
#include "engine/inspect.h"
#include "object/info.h"
#include "tool/mpit/shared.h"

#include <stdlib.h>
#include <string.h>

enum { QUEUE_CAPACITY = 1024, SAFETY_COUNT = 4, THREAD_SAFE_LEVEL = 2, ELEMENT_COUNT = 3 };

static const struct {
    const char *name, *help;
} event_types[QUEUE_EVENT_COUNT] = {
    [QUEUE_ENTERED] = {"unexpected_message_enqueued", "A message has arrived before its receive."},
    [QUEUE_LEFT] = {"unexpected_message_dequeued", "A receive has taken a message that arrived before it."},
};

static const struct {
    MPI_Datatype type;
    size_t offset, bytes;
} elements[ELEMENT_COUNT] = {
    {MPI_INT, offsetof(struct queued_message, source), sizeof(int)},
    {MPI_INT, offsetof(struct queued_message, tag), sizeof(int)},
    {MPI_COUNT, offsetof(struct queued_message, bytes), sizeof(MPI_Count)},
};

static const MPI_T_cb_safety safeties[SAFETY_COUNT] = {MPI_T_CB_REQUIRE_NONE, MPI_T_CB_REQUIRE_MPI_RESTRICTED,
                                                       MPI_T_CB_REQUIRE_THREAD_SAFE,
                                                       MPI_T_CB_REQUIRE_ASYNC_SIGNAL_SAFE};

struct mpit_event {
    enum queue_event type;
    int64_t time;
    struct queued_message message;
};

struct callback {
    MPI_T_event_cb_function *function;
    void *state;
};

struct registration {
    struct list node;
    enum queue_event type;
    int64_t since; /* it hears of nothing earlier */
    struct callback callbacks[SAFETY_COUNT];
    MPI_T_event_dropped_cb_function *dropped_handler;
    MPI_Count dropped;
    bool is_freed; /* by the user; whoever delivers frees the memory, and calls: */
    MPI_T_event_free_cb_function *freed;
    void *freed_state;
};

/* Guards all below. It is taken under a lane's lock, so it cannot be the lock of the rest of MPI_T. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct list registrations = LIST_INITIALIZER(registrations);
static struct mpit_event *queue;
static uint64_t queued, delivered;
static bool task_is_posted, is_delivering;

static _Thread_local const struct mpit_event *event_in_callback;

/* Progress may run on any thread once there are several. */
static int level_required(void) {
    return threads_enabled() ? THREAD_SAFE_LEVEL : THREAD_SAFE_LEVEL - 1;
}

static struct callback callback_for(const struct registration *registration, int level) {
    while (level + 1 < SAFETY_COUNT && !registration->callbacks[level].function)
        level++;
    return registration->callbacks[level];
}

static void count_dropped(struct registration *registration) {
    registration->dropped += registration->dropped_handler != NULL;
}

/* This and the next two give up the lock while the user's code runs. */
static void report_dropped(struct registration *registration) {
    struct registration copy = *registration;
    if (!copy.dropped || !copy.dropped_handler)
        return;
    registration->dropped = 0;
    pthread_mutex_unlock(&lock);
    copy.dropped_handler(copy.dropped, (MPI_T_event_registration)registration, 0, safeties[level_required()],
                         callback_for(&copy, level_required()).state);
    pthread_mutex_lock(&lock);
}

static void deliver_to(struct registration *registration, struct mpit_event *event) {
    struct callback callback = callback_for(registration, level_required());
    if (!callback.function) {
        count_dropped(registration);
        return;
    }
    pthread_mutex_unlock(&lock);
    event_in_callback = event;
    callback.function((MPI_T_event_instance)event, (MPI_T_event_registration)registration,
                      safeties[level_required()], callback.state);
    event_in_callback = NULL;
    pthread_mutex_lock(&lock);
}

static void registration_destroy(struct registration *registration) {
    report_dropped(registration);
    list_remove(&registration->node);
    if (list_is_empty(&registrations))
        store_relaxed(&queue_watcher, NULL);
    pthread_mutex_unlock(&lock);
    if (registration->freed)
        registration->freed((MPI_T_event_registration)registration, safeties[level_required()],
                            registration->freed_state);
    free(registration);
    pthread_mutex_lock(&lock);
}

static struct registration *first_freed(void) {
    list_each (node, &registrations)
        if (((struct registration *)node)->is_freed)
            return (struct registration *)node;
    return NULL;
}

static void deliver_oldest(void) {
    struct mpit_event event = queue[delivered++ % QUEUE_CAPACITY];
    list_each (node, &registrations) {
        struct registration *registration = (struct registration *)node;
        if (registration->type == event.type && registration->since <= event.time && !registration->is_freed)
            deliver_to(registration, &event);
        if (delivered == queued)
            report_dropped(registration);
    }
}

static void deliver_all(void) {
    if (is_delivering)
        return;
    is_delivering = true;
    while (delivered < queued || first_freed())
        if (delivered < queued)
            deliver_oldest();
        else
            registration_destroy(first_freed());
    is_delivering = false;
}

static enum task_result run_delivery(struct task *task) {
    (void)task;
    pthread_mutex_lock(&lock);
    task_is_posted = false;
    deliver_all();
    pthread_mutex_unlock(&lock);
    return TASK_DONE;
}

static struct task *enqueue_event(enum queue_event type, struct queued_message message) {
    static struct task delivery = {.run = run_delivery};
    pthread_mutex_lock(&lock);
    if (queued - delivered < QUEUE_CAPACITY)
        queue[queued++ % QUEUE_CAPACITY] = (struct mpit_event){type, clock_nanoseconds(), message};
    else
        list_each (node, &registrations)
            if (((struct registration *)node)->type == type)
                count_dropped((struct registration *)node);
    bool needs_task = !task_is_posted;
    task_is_posted = true;
    pthread_mutex_unlock(&lock);
    return needs_task ? &delivery : NULL;
}

static void give_no_hints(MPI_Info *hints) {
    GIVE(hints, handle_as(MPI_Info, object_give_to_user(&info_new()->object)));
}

int event_source_get_info(int index, char *name, int *name_length, char *help, int *help_length,
                          MPI_T_source_order *order, MPI_Count *ticks_per_second, MPI_Count *most_ticks,
                          MPI_Info *hints) {
    TRY(mpit_check_index(index, 1));
    mpit_give_text("matching", name, name_length);
    mpit_give_text("The matching of messages with receives, timed by the monotonic clock.", help,
                   help_length);
    GIVE(order, MPI_T_SOURCE_ORDERED);
    GIVE(ticks_per_second, 1000000000);
    GIVE(most_ticks, INT64_MAX);
    give_no_hints(hints);
    return MPI_SUCCESS;
}

int event_source_get_timestamp(int index, MPI_Count *time) {
    TRY(mpit_check_index(index, 1));
    TRY(mpit_check_pointers(time, time));
    *time = clock_nanoseconds();
    return MPI_SUCCESS;
}

int event_get_num(int *count) {
    return mpit_give_count(count, QUEUE_EVENT_COUNT);
}

int event_get_index(const char *name, int *index) {
    TRY(mpit_check_pointers(name, index));
    for (int i = 0; i < QUEUE_EVENT_COUNT; i++)
        if (strcmp(event_types[i].name, name) == 0)
            return mpit_give_count(index, i);
    return MPI_T_ERR_INVALID_NAME;
}

int event_get_info(int index, char *name, int *name_length, int *verbosity, MPI_Datatype *types,
                   MPI_Aint *displacements, int *element_count, MPI_T_enum *enumeration, MPI_Info *hints,
                   char *help, int *help_length, int *binding) {
    TRY(mpit_check_index(index, QUEUE_EVENT_COUNT));
    mpit_give_text(event_types[index].name, name, name_length);
    mpit_give_text(event_types[index].help, help, help_length);
    for (int i = 0; element_count && i < min64(*element_count, ELEMENT_COUNT); i++) {
        if (types)
            types[i] = elements[i].type;
        if (displacements)
            displacements[i] = (MPI_Aint)elements[i].offset;
    }
    GIVE(element_count, ELEMENT_COUNT);
    GIVE(verbosity, MPI_T_VERBOSITY_TUNER_BASIC);
    GIVE(enumeration, mpit_enumeration("message", "source tag bytes"));
    GIVE(binding, MPI_T_BIND_NO_OBJECT);
    give_no_hints(hints);
    return MPI_SUCCESS;
}

int event_handle_alloc(int index, MPI_T_event_registration *handle) {
    TRY(mpit_check_index(index, QUEUE_EVENT_COUNT));
    TRY(mpit_check_pointers(handle, handle));
    struct registration *made = memory_zeroed(1, sizeof *made);
    made->type = (enum queue_event)index;
    made->since = clock_nanoseconds();
    pthread_mutex_lock(&lock);
    if (!queue)
        queue = memory_zeroed(QUEUE_CAPACITY, sizeof *queue);
    list_append(&registrations, &made->node);
    store_relaxed(&queue_watcher, enqueue_event);
    pthread_mutex_unlock(&lock);
    *handle = (MPI_T_event_registration)made;
    return MPI_SUCCESS;
}

/* On success the lock is held. */
static int lock_registration(MPI_T_event_registration handle, struct registration **found) {
    TRY(mpit_check_started());
    pthread_mutex_lock(&lock);
    *found = mpit_find(&registrations, handle);
    if (*found && !(*found)->is_freed)
        return MPI_SUCCESS;
    pthread_mutex_unlock(&lock);
    return MPI_T_ERR_INVALID_HANDLE;
}

int event_handle_free(MPI_T_event_registration handle, void *state, MPI_T_event_free_cb_function *freed) {
    struct registration *found;
    TRY(lock_registration(handle, &found));
    deliver_all();
    if (mpit_find(&registrations, handle)) { /* unless one of its callbacks has just freed it */
        found->is_freed = true;
        found->freed = freed;
        found->freed_state = state;
        deliver_all();
    }
    pthread_mutex_unlock(&lock);
    return MPI_SUCCESS;
}

void event_free_registrations(void) {
    pthread_mutex_lock(&lock);
    deliver_all();
    list_each (node, &registrations)
        ((struct registration *)node)->is_freed = true;
    deliver_all();
    pthread_mutex_unlock(&lock);
}

static int level_of(MPI_T_cb_safety safety) {
    int level = SAFETY_COUNT - 1;
    while (level >= 0 && safeties[level] != safety)
        level--;
    return level;
}

int event_set_hints(MPI_T_event_registration handle, MPI_T_cb_safety safety, MPI_Info hints) {
    struct registration *found;
    TRY(lock_registration(handle, &found));
    pthread_mutex_unlock(&lock);
    bool hints_are_valid = hints == MPI_INFO_NULL || info_from_handle(hints);
    return hints_are_valid && level_of(safety) >= 0 ? MPI_SUCCESS : MPI_T_ERR_INVALID;
}

int event_get_hints(MPI_T_event_registration handle, MPI_T_cb_safety safety, MPI_Info *hints) {
    TRY(event_set_hints(handle, safety, MPI_INFO_NULL));
    TRY(mpit_check_pointers(hints, hints));
    give_no_hints(hints);
    return MPI_SUCCESS;
}

int event_register_callback(MPI_T_event_registration handle, MPI_T_cb_safety safety, MPI_Info hints,
                            void *state, MPI_T_event_cb_function *callback) {
    struct registration *found;
    TRY(event_set_hints(handle, safety, hints));
    TRY(lock_registration(handle, &found));
    found->callbacks[level_of(safety)] = (struct callback){callback, state};
    pthread_mutex_unlock(&lock);
    return MPI_SUCCESS;
}

int event_set_dropped_handler(MPI_T_event_registration handle, MPI_T_event_dropped_cb_function *handler) {
    struct registration *found;
    TRY(lock_registration(handle, &found));
    found->dropped_handler = handler;
    pthread_mutex_unlock(&lock);
    return MPI_SUCCESS;
}

/* An instance is valid only inside the callback that got it. */
static int check_instance(MPI_T_event_instance instance, const void *output) {
    TRY(mpit_check_pointers(output, output));
    return instance && (const void *)instance == event_in_callback ? MPI_SUCCESS : MPI_T_ERR_INVALID_HANDLE;
}

int event_read(MPI_T_event_instance instance, int element, void *value) {
    TRY(check_instance(instance, value));
    TRY(mpit_check_index(element, ELEMENT_COUNT));
    memcpy(value, (const char *)&event_in_callback->message + elements[element].offset,
           elements[element].bytes);
    return MPI_SUCCESS;
}

int event_copy(MPI_T_event_instance instance, void *all) {
    TRY(check_instance(instance, all));
    memcpy(all, &event_in_callback->message, sizeof event_in_callback->message);
    return MPI_SUCCESS;
}

int event_get_timestamp(MPI_T_event_instance instance, MPI_Count *time) {
    TRY(check_instance(instance, time));
    *time = event_in_callback->time;
    return MPI_SUCCESS;
}

int event_get_source(MPI_T_event_instance instance, int *source) {
    TRY(check_instance(instance, source));
    *source = 0;
    return MPI_SUCCESS;
}
