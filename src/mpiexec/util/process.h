/* What /proc tells of other processes. */
#pragma once

/* Visits each thread of the process, and of every process below it. */
void process_each_thread(int pid, void (*visit)(int pid, int tid, void *argument), void *argument);
