/* Random nested datatypes, each beside its type map, spelled out entry by entry as the standard defines
 * it. */
#pragma once

#include "check.h"

/* Padding counts for the bounds: it stands at the end of a structure, and for its empty members. */
enum entry_kind { ENTRY_DATA, ENTRY_LB, ENTRY_UB, ENTRY_PADDING };

struct entry {
    /* Padding counts for the bounds: it stands at the end of a structure, and for its empty members. */
    enum entry_kind kind;
    int size;
    MPI_Aint at;
};

struct model {
    MPI_Datatype type;
    bool derived;
    struct entry *entries;
    int length;
    MPI_Aint size, lb, extent, true_lb, true_extent;
};

/* Committed. All its basic types have the same size in external32, and are aligned to their size. */
struct model model_random(struct random *random);
void model_free(struct model *model);

/* Memory for `count` elements, full of random bytes, with a margin on both sides. */
struct arena {
    unsigned char *memory, *buffer;
    size_t bytes;
    MPI_Aint packed_bytes;
    MPI_Aint *offsets; /* from `buffer`, of each packed byte */
    bool overlaps;     /* so that it may not be received into */
};

struct arena arena_new(const struct model *model, int count, struct random *random);
void arena_free(struct arena *arena);

unsigned char *bytes_random(MPI_Aint bytes, struct random *random);

/* The right answers, for free(): the packed bytes, and all of the memory after unpacking the first
 * `bytes`. */
unsigned char *arena_packed(const struct arena *arena);
unsigned char *arena_after_unpack(const struct arena *arena, const unsigned char *packed, MPI_Aint bytes);

/* `count` packed elements with the bytes of each number reversed, for free(). */
unsigned char *model_external(const struct model *model, int count, const unsigned char *packed);

#define CHECK_BYTES(got, expected, bytes) CHECK(memcmp(got, expected, (size_t)(bytes)) == 0)

/* Runs the check on `rounds` random types, times TEST_ROUNDS_FACTOR if set. A failure names its seed. */
void for_random_models(int rounds, void (*check)(const struct model *, struct random *));
