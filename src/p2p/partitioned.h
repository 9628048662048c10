/* Partitioned communication. Each partition of the sender is one message, which leaves when it is ready. */
#pragma once

#include "comm/comm.h"

int partitioned_send_init(const void *buffer, int partitions, int64_t count, struct datatype *type,
                          int destination, int tag, struct comm *comm, struct request **request);
int partitioned_receive_init(void *buffer, int partitions, int64_t count, struct datatype *type, int source,
                             int tag, struct comm *comm, struct request **request);

int partitioned_ready(int partition, struct request *request);
int partitioned_ready_range(int lowest, int highest, struct request *request);
int partitioned_ready_list(int length, const int *partitions, struct request *request);

/* `request` may be NULL. */
int partitioned_arrived(struct request *request, int partition, int *flag);
