/* Turns what the ranks wait for into a few lines. */
#pragma once

#include "mpiexec/root/world.h"

struct reported_wait {
    int rank, peer; /* or -1 */
    char *call, *site, *before, *after;
};

struct hang_report {
    struct reported_wait *waits;
    size_t count, capacity;
    struct words notes;
};

/* Copies the texts. */
void hang_report_add_wait(struct hang_report *report, struct reported_wait wait);

void hang_report_print(struct hang_report *report, const struct world *world, const char *heading);
void hang_report_clear(struct hang_report *report);
