/* Giving a forked child its own copy of shared memory, from fork's handlers.
 *
 * The parent has to keep the shared pages, since its peers may be writing to them. And the copy has to be
 * made before the fork, since the parent's other threads go on after it. */
#pragma once

#include "base/basics.h"

/* Copies whole pages that map a file from `offset` on. It skips the file's holes, unless `fd` is -1. NULL if
 * there is no memory. */
void *snapshot_take(const void *memory, int64_t bytes, int fd, int64_t offset);

/* In the parent. */
void snapshot_discard(void *snapshot, int64_t bytes);

/* In the child. Without a snapshot it loses access to the memory, and can still exec. */
void snapshot_install(void *snapshot, void *memory, int64_t bytes);
