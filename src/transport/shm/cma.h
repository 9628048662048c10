/* Cross-memory attach: copying straight from or to another process's memory. */
#pragma once

#include "transport/shm/segment.h"

#include <sys/uio.h>

enum cma_access { CMA_UNTRIED, CMA_DENIED, CMA_READ, CMA_READ_AND_WRITE };

/* Lets the job's other ranks attach, and publishes what they probe. */
void cma_open(struct member *own, uint64_t cookie, int launcher_pid);

/* CMA_UNTRIED while the member has not started. */
enum cma_access cma_probe(struct member *other);

/* Valgrind does not see another process write, and would take the data for uninitialised. */
bool cma_may_be_written(void);

/* They return an errno. */
int cma_read(const struct member *other, void *to, uint64_t from, int64_t bytes);
int cma_write(const struct member *other, uint64_t to, const void *from, int64_t bytes);
int cma_copy_runs(const struct member *other, struct iovec here, const struct iovec *there, int64_t count,
                  bool writes);
