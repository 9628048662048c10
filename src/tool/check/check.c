/* Follows each call: which thread makes it, and what becomes of its requests. */
#include "base/memory.h"
#include "base/stack/call.h"
#include "process/world.h"
#include "tool/check/collective_log.h"

#include <stdlib.h>

/* Each session has a level of its own, so any session turns the checks of threads off. */
static _Atomic bool has_sessions, has_world;
static int thread_level;
static pthread_t main_thread;
static _Atomic int threads_inside;

void check_start(bool is_world) {
    if (is_world) {
        world_query_thread(&thread_level);
        main_thread = pthread_self();
    }
    *(is_world ? &has_world : &has_sessions) = true;
}

static bool is_exempt(const struct call_frame *frame) {
    return threads_own_is_librarys() || strcmp(frame->name, "MPI_Query_thread") == 0 ||
           strcmp(frame->name, "MPI_Is_thread_main") == 0;
}

/* Returns whether the call is counted among threads_inside. */
static bool check_thread(const struct call_frame *frame) {
    if (!has_world || has_sessions || thread_level == MPI_THREAD_MULTIPLE || !frame->is_outermost)
        return false;
    bool is_serialized = thread_level == MPI_THREAD_SERIALIZED;
    if ((!is_serialized && pthread_equal(pthread_self(), main_thread)) || is_exempt(frame))
        return false;
    if (is_serialized && threads_inside++ > 0)
        finding_report(FINDING_FATAL, site_of_call(frame->return_address),
                       "%s is called while another thread is in MPI, which MPI_THREAD_SERIALIZED forbids",
                       frame->name);
    if (!is_serialized && finding_is_new(WRONG_THREAD, site_of_call(frame->return_address)))
        finding_report(FINDING_ERROR, site_of_call(frame->return_address),
                       "%s is called by a thread that did not start MPI, which %s forbids", frame->name,
                       thread_level == MPI_THREAD_SINGLE ? "MPI_THREAD_SINGLE" : "MPI_THREAD_FUNNELED");
    return is_serialized;
}

/* Looked up beforehand, since another thread may get the same handles as soon as they are completed. */
static void find_awaited(struct call_frame *frame) {
    int count = frame->facts.request_count;
    frame->awaited =
        count <= FEW_REQUESTS ? frame->few_awaited : memory_resize(NULL, (size_t)count, sizeof(void *));
    for (int i = 0; i < count; i++) {
        struct tracked_operation *operation = operation_find(handle_from(frame->facts.requests[i]));
        bool is_taken = !operation || operation->is_awaited; /* it may stand in the array twice */
        frame->awaited[i] = is_taken ? NULL : operation;
        if (!is_taken)
            operation->is_awaited = true;
    }
}

static void settle_awaited(struct call_frame *frame) {
    for (int i = 0; i < frame->facts.request_count; i++) {
        struct tracked_operation *operation = frame->awaited[i];
        if (!operation)
            continue;
        MPI_Request handle = frame->facts.requests[i];
        const struct request *request = request_from_handle(handle);
        operation->is_awaited = false;
        if (!request || (operation->is_persistent && request->inactive)) {
            buffers_return(operation, !frame->facts.frees_request);
            operation_set_pending(operation, false);
        }
        if (!request)
            operation_free(operation);
    }
    if (frame->awaited != frame->few_awaited)
        free(frame->awaited);
}

void check_peek(MPI_Request request) {
    struct tracked_operation *operation = operation_find(handle_from(request));
    if (operation)
        buffers_return(operation, false);
}

/* The walk up the stack, to find a call that came through a binding, costs more than all else. */
static uint64_t find_site_of(const struct call_frame *frame) {
    uint64_t site = site_of_address(frame->return_address);
    if (site != SITE_IN_BINDING)
        return site;
    budget_spend(frame->budget, PRICE_OF_WALK);
    return site_of_call(frame->return_address);
}

void check_enter(struct call_frame *frame, const void *return_address, struct budget *budget) {
    const struct call_facts *facts = &frame->facts;
    frame->return_address = return_address;
    frame->budget = budget;
    frame->site = facts->role == ROLE_MESSAGE || facts->role == ROLE_COLLECTIVE ? find_site_of(frame) : 0;
    frame->is_counted = check_thread(frame);
    if (facts->role == ROLE_MESSAGE)
        frame->operation = operation_new(frame);
    if (facts->role == ROLE_MESSAGE && facts->form == FORM_BLOCKING)
        buffers_check_receive(frame->operation);
    if (facts->role == ROLE_COLLECTIVE) {
        budget_spend(budget, PRICE_OF_EXCHANGE);
        collective_check(frame->name, frame->site, facts);
    }
    if (facts->role == ROLE_COMPLETE)
        find_awaited(frame);
    for (int i = 0; facts->role == ROLE_PEEK && i < facts->request_count; i++)
        check_peek(facts->requests[i]);
}

static void follow_operation(const struct call_frame *frame, struct tracked_operation *operation) {
    buffers_take(operation, frame->budget);
    operation_set_pending(operation, true);
}

static void follow_request(struct call_frame *frame, const struct object *request) {
    struct tracked_operation *operation = frame->operation ? frame->operation : operation_new(frame);
    frame->operation = NULL;
    if (frame->facts.role == ROLE_COLLECTIVE) {
        operation_hold_inputs(operation, &frame->facts);
        buffers_take_arrays(operation, frame);
    }
    operation_bind(operation, object_handle(request));
    if (!operation->is_persistent)
        follow_operation(frame, operation);
}

void check_leave(struct call_frame *frame, struct object *made, int error) {
    const struct call_facts *facts = &frame->facts;
    if (made && !frame->site)
        frame->site = site_of_call(frame->return_address);
    if (made && made->class->kind == KIND_REQUEST)
        follow_request(frame, made);
    else if (made)
        leaks_add_object(frame, made);
    struct tracked_operation *finished = frame->operation;
    frame->operation = NULL;
    operation_free(finished);
    if (facts->role == ROLE_COMPLETE)
        settle_awaited(frame);
    for (int i = 0; facts->role == ROLE_START && !error && i < facts->request_count; i++) {
        struct tracked_operation *started = operation_find(handle_from(facts->requests[i]));
        if (started)
            follow_operation(frame, started);
    }
    if (frame->is_counted)
        threads_inside--;
}

void check_world_closing(void) {
    static const char name[COLLECTIVE_NAME_BYTES] = "MPI_Finalize";
    collective_check(name, site_of_call(own_call.return_address), &(struct call_facts){.comm = &comm_world});
    collective_logs_flush_all();
    collective_log_flush(collective_log_of(&comm_world), true);
}
