/* How mpiexec tells the ranks of a node that one of them has died, when the job is to go on without it. */
#pragma once

/* `segment_fd` is the memfd that was handed to the ranks. Wakes every one of them. */
void segment_report_failure(int segment_fd, int local_size, int local_rank);
