/* Threads that make progress on a stream's lane while the user computes, and sleep when there is nothing to
 * do. A stream has at most one, which runs until it is stopped as often as it was started, or MPI ends. */
#pragma once

#include "comm/stream.h"

int progress_thread_start(struct stream *stream);
int progress_thread_stop(struct stream *stream);

/* For the runtime, as it starts: one for the null stream, under TERN_ASYNC_PROGRESS. */
void progress_thread_obey_setting(void);
