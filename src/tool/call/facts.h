/* How an entry point describes its call to the built-in tools. tools/generator/hooks.py fills it in. */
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
    uint8_t array_count;                       /* see tool_add_array */
    int root, request_count;
    struct comm *comm;
    const struct op *op;
    const MPI_Request *requests;
    const int *found; /* of a poll: holds 0 afterwards if it found nothing */
    struct call_data send, receive;
    const int64_t *send_displacements; /* with `send.counts`; NULL if the blocks follow each other */
};
