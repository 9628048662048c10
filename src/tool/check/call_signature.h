/* What a rank is about to do in a collective, as plain data that it can show to others. */
#pragma once

#include "tool/check/parts.h"

enum {
    UNKNOWN = -1,
    ELEMENT_LIST = ELEMENT_MIXED - 1, /* the block stands for several, and its fingerprint for their sizes */
    ROOT_IS_HERE = -1,                /* MPI_ROOT and MPI_PROC_NULL, whose values differ between ABIs */
    ROOT_IS_BESIDE = -2,
    NO_ROOT = -3,
};

/* The data that goes from one rank to another. */
struct block {
    int64_t bytes; /* or UNKNOWN */
    uint64_t fingerprint;
    int64_t element;
};

struct intent {
    char name[COLLECTIVE_NAME_BYTES];
    int root, op;
    struct block block;
    uint64_t site;
};

#define BLOCK_UNKNOWN ((struct block){.bytes = UNKNOWN})

/* `index` matters only where the blocks have counts of their own. */
struct block block_at(const struct call_data *data, int index);

static inline bool blocks_differ(const struct block *first, const struct block *second) {
    return first->bytes != UNKNOWN && second->bytes != UNKNOWN &&
           (first->bytes != second->bytes || fingerprints_differ(first->fingerprint, second->fingerprint));
}

struct phrase block_phrase(struct block block);

/* Fills it in. Ends the job if what the rank sends cannot match what it receives. */
void intent_describe(struct intent *intent, const char *name, uint64_t site, const struct call_facts *facts);

static inline bool intents_are_alike(const struct intent *own, const struct intent *theirs) {
    return memcmp(own, theirs, offsetof(struct intent, site)) == 0;
}

/* Ends the job if they disagree. `other` is their rank, with `is_remote` in the remote group. */
void intents_compare(struct comm *comm, const struct intent *own, const struct intent *theirs, int other,
                     bool is_remote);

/* Ends the job with a finding that says what each of the two does. */
void intents_report(struct comm *comm, const struct intent *own, const char *own_deed,
                    const struct intent *theirs, const char *their_deed, int other, bool is_remote);

struct phrase root_phrase(const struct intent *intent);
