/* How entry points tell the built-in tools (check, profile and trace) of each call. tools/generator/hooks.py
 * writes their side. While the tools are off, an entry point pays one branch. */
#pragma once

#include "comm/comm.h"

enum call_role {
    ROLE_OTHER,
    ROLE_MESSAGE, /* sends, receives, or both */
    ROLE_COLLECTIVE,
    ROLE_ACCESS,   /* to a window or a file */
    ROLE_START,    /* of persistent requests */
    ROLE_COMPLETE, /* may complete or free its requests */
    ROLE_PEEK,     /* may tell that its requests are done */
};

enum call_form { FORM_BLOCKING, FORM_NONBLOCKING, FORM_PERSISTENT };
enum call_flow { FLOW_AMONG_ALL, FLOW_TO_ROOT, FLOW_FROM_ROOT, FLOW_NEIGHBORS };

/* What a call sends, or what it receives. Those of a collective have not been checked yet. */
struct call_data {
    const void *buffer;
    int64_t count;
    struct datatype *type; /* NULL if there is no such data */
    int rank;
    int blocks; /* of a collective, each with `count` and `type`, or with its own: */
    const int64_t *counts;
    struct datatype *const *types;
};

/* What a collective's ranks give each other, beyond its flow. */
enum call_shape {
    SHAPE_SAME_BLOCK, /* one block, the same on all ranks */
    SHAPE_SAME_LIST,  /* a list of blocks, one for each rank, the same on all ranks */
    SHAPE_PAIRS,      /* a block of its own for each pair */
};

/* The name of a collective is padded with zeros to this length. */
enum { COLLECTIVE_NAME_BYTES = 32 };

struct call_facts {
    uint8_t role, form, flow, shape;
    bool is_buffered, is_fetch, frees_request;
    bool makes_object;                         /* a collective that gives the user something to free later */
    bool scatters_result, has_no_first_result; /* of a reduction */
    uint8_t array_count;                       /* see tool_note_array */
    int root, request_count;
    struct comm *comm;
    const struct op *op;
    const MPI_Request *requests;
    const int *found; /* of a poll: holds 0 afterwards if it found nothing */
    struct call_data send, receive;
    const int64_t *send_displacements; /* with `send.counts`; NULL if the blocks follow each other */
};

/* Never switched off again. */
extern _Atomic int tools_in_use;

static inline int tools_are_on(void) {
    return load_relaxed(&tools_in_use);
}

/* After MPI_Init or MPI_Session_init: starts the tools that the settings ask for. */
void tool_start(bool is_world);

/* Whether the tools can do without this call, which then needs no tool_enter. */
bool tool_skips(const void *return_address);
bool tool_skips_completion(int count, const MPI_Request *requests);

/* Zeroed, for the next tool_enter of this thread. */
struct call_facts *tool_new_facts(void);

/* An array argument of a nonblocking collective, as the user gave it. */
void tool_note_array(struct call_facts *facts, const void *array, size_t bytes);

/* Around the implementation. `facts` may be NULL, and so may `made`: the request or object that the call
 * gives. tool_leave does nothing while the tools are off. */
void tool_enter(const char *name, const void *return_address, const struct call_facts *facts);
void tool_leave(int error, struct object *made);

/* The user may know from now on that the request is done. */
void tool_peek(MPI_Request request);
