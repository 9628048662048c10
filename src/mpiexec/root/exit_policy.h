/* When the job must end, why, and with which exit status. The first cause is the one that is reported. */
#pragma once

#include "mpiexec/root/pmi_server.h"

enum { STATUS_TIMED_OUT = 124 };

/* Kills every rank after a moment, in which they can still say what they were about to. Takes `message`,
 * which may be NULL. */
void fate_end_job(int status, char *message);

/* The same, and does not wait long for anybody to read the output. */
void fate_end_job_now(int status, char *message);

/* Kills a world that could not start. Nothing that it does from now on counts. */
void fate_discard_world(struct world *world);

bool fate_is_ending(void);

void fate_rank_said(struct rank *rank, struct pmi_event event);
void fate_rank_exited(struct rank *rank);

/* Its next program has begun to wait for those of the other ranks. */
void fate_rank_waits(struct rank *rank);

/* These end the rank's world. */
void fate_programs_overlap(struct rank *rank);
void fate_rank_runs_open_mpi(struct rank *rank);

/* Whether a world whose ranks have all exited did so in good order, whatever their statuses. */
bool fate_has_ended_by_itself(const struct world *world);

/* Call when the last rank has exited. */
void fate_all_exited(void);

/* A signal that mpiexec got. */
void fate_signal(int number);

/* What a shell would make of a status from wait. */
int fate_shell_status(int wait_status);

int fate_status(void);
const char *fate_message(void); /* or NULL */
