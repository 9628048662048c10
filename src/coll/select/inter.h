/* Collectives between the two groups of an intercommunicator. Most pass through rank 0 of each group, and use
 * the ordinary algorithms within it. A root is MPI_ROOT, MPI_PROC_NULL or a rank of the other group. */
#pragma once

#include "coll/select/select.h"

void inter_barrier(struct schedule *schedule);
void inter_bcast(struct schedule *schedule, struct cursor data, int root);

/* `even` for gather and scatter, and not for their v forms. */
void inter_rooted(struct schedule *schedule, const struct rooted *args, bool even);
void inter_allgather(struct schedule *schedule, struct cursor mine, const struct blocks *all);
void inter_alltoall(struct schedule *schedule, const struct blocks *send, const struct blocks *receive);
void inter_reduce(struct schedule *schedule, struct vector vector, int root);
void inter_allreduce(struct schedule *schedule, struct vector vector);
void inter_reduce_scatter(struct schedule *schedule, struct vector vector, const struct blocks *shares);
