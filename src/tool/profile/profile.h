/* The profile. Each thread counts its own calls; in MPI_Finalize rank 0 gathers the sums, and reports. */
#pragma once

#include "tool/call/frame.h"

void profile_start(void);

struct profile_counters *profile_counters_new(void);
void profile_count_call(struct profile_counters *counters, const struct call_frame *frame, int error);

/* Collective over MPI_COMM_WORLD. */
void profile_report_world(void);
