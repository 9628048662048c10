/* Moving bytes between memory and a region of a file, independently or collectively. No method writes a byte
 * that it was not given, so only atomic mode needs a lock. */
#pragma once

#include "io/file.h"

/* Both cursors have as many bytes left. `memory.position` ends at what is known to have been moved. */
struct move {
    struct file *file;
    bool writes;
    struct file_region region;
    struct cursor memory;
};

/* On one node the page cache is the other end of each copy, and a buffer is fastest while it fits in the
 * processor's. */
static inline int64_t file_buffer_bytes(const struct file *file, int64_t allowed) {
    return file->spans_nodes ? allowed : min64(allowed, 512 * KIB);
}

int move_independent(struct move *move);

/* Collective. Chooses between the other two. */
int move_collective(struct move *move);

/* Whether move_collective would ask the ranks about an exchange. All ranks get the same answer. */
bool move_may_exchange(const struct move *move);

/* Stands for such a move_collective, on a rank that cannot wait: all ranks then move their bytes
 * independently. `done` is called as by coll_allgather_then. */
void move_decline_exchange(struct file *file, void (*done)(void *argument, int error), void *argument);

/* Collective, for regions that ascend and lie from `low` to `high`. An error of one rank is that of all. */
int move_two_phase(struct move *move, int64_t low, int64_t high);

/* The ranks that do the two phases' reading and writing. Returns how many; the list goes to free(). */
int aggregators_choose(const struct file *file, int **ranks);
