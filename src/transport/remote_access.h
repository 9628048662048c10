/* Reading and writing memory that a process on another node has registered, where a fabric offers that. */
#pragma once

#include "base/basics.h"

/* Registered memory, as its owner holds it. */
struct network_region;

/* How others reach it. It crosses the wire as it is. */
struct remote_key {
    uint64_t is_valid;
    uint64_t start;        /* what the fabric calls its first byte */
    uint64_t library[126]; /* the fabric library's own key, and then zeros */
};

struct remote_access {
    const struct remote_key *key;
    int64_t offset, bytes;
    void *buffer;
    bool writes;
};
