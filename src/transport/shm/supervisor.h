/* What mpiexec does to the shared memory of its ranks. */
#pragma once

#include "base/basics.h"

struct segment;

/* Maps the header of the memfd that the ranks got, which may be closed afterwards. NULL on failure. */
struct segment *supervisor_begin(int segment_fd, int local_size);
void supervisor_end(struct segment *segment);

/* Tells the ranks that one of them has died, and wakes them all. */
void supervisor_report_failure(struct segment *segment, int local_rank);

/* Has the ranks that wait speak up (boot/wire/deadlock_lines.h). It rings no doorbell. */
void supervisor_request_snapshot(struct segment *segment, uint32_t snapshot);
