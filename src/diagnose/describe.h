/* Puts waits into words. */
#pragma once

#include "engine/progress/monitor.h"

enum { DESCRIPTION_BYTES = 200 };

/* "tag 5 from " + rank 0 + " on MPI_COMM_WORLD". With no peer, which is -1, the two texts follow each other.
 */
struct wait_text {
    int peer;
    char before[DESCRIPTION_BYTES], after[DESCRIPTION_BYTES];
};

struct describer {
    void (*wait)(const struct wait_text *, void *);
    void (*note)(const char *, void *);
    void *argument;
};

/* What the thread waits for, and as notes the unreceived messages that nearly match it. */
void describe_wait(const struct wait *wait, const struct describer *describer);

/* Every send and receive of the user's that is pending on its lane. */
void describe_pending(const struct wait *wait, const struct describer *describer);
