/* Views of the files that hold the mappable memory of a segment's members: the segment, and each member's
 * heap.
 *
 * A view maps its file from the start. When more is needed, one of at least twice the size joins it. So a
 * file takes a few mappings, addresses stay valid until segment_drop_views, and nothing needs a lock. */
#pragma once

#include "transport/shm/segment.h"

enum { VIEW_OF_SEGMENT = -1 };

/* `file` is a member or VIEW_OF_SEGMENT. NULL if the bytes cannot be mapped. */
void *segment_view(struct segment *segment, int file, int64_t offset, int64_t bytes);

/* A view keeps the heap of a process alive after its end. */
void segment_drop_views(struct segment *segment);
