/* The world model, from MPI_Init to MPI_Finalize, and the calls about the process as a whole. */
#pragma once

/* Lets a tool act in MPI_Finalize: before the closing barrier, where it may communicate, and after it. */
struct world_observer {
    void (*closing)(void);
    void (*closed)(void);
};

extern const struct world_observer *world_observer;

/* `provided` may be NULL. */
int world_init(int required, int *provided);
int world_finalize(void);
int world_initialized(int *flag);
int world_finalized(int *flag);
int world_query_thread(int *provided);
int world_is_thread_main(int *flag);
int world_abort(int code);
