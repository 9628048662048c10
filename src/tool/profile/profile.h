/* The profile. Each thread tallies its own calls; in MPI_Finalize rank 0 gathers the sums, and reports. */
#pragma once

#include "tool/call/frame.h"

void profile_start(void);

struct tally *tally_new(void);
void tally_call(struct tally *tally, const struct frame *frame, int error);

/* Collective over MPI_COMM_WORLD. */
void profile_report_world(void);
