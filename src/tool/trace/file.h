/* The trace's file: one JSON array, which is complete at every moment. A process appends a chunk of blanks
 * before the closing bracket, maps it, and writes its events over the blanks. So they are in the file as soon
 * as they are written, however the process ends, and it holds no more memory than one chunk. */
#pragma once

#include "base/basics.h"

/* Gives the time of day at which the job's first process did this, in nanoseconds. Warns if it fails. */
bool trace_file_open(const char *path, int64_t *origin);

/* The text is an element of the array, with a comma before it. */
void trace_file_append(const char *text, size_t length);
