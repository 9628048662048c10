/* Finding, through /proc, a memfd that a process in another network namespace holds. */
#pragma once

/* Returns a new descriptor for this user's memfd of that name, or -1. */
int proc_search_other_networks(const char *name);

/* Keeps other processes that name the same pid from taking a turn, if /proc allows. */
int proc_search_take_turn(int pid);
void proc_search_end_turn(int turn);
