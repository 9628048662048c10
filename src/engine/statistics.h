/* What the engine has done and holds, for tools to read. */
#pragma once

#include "base/basics.h"

enum statistic {
    STATISTIC_POSTED_RECEIVES,
    STATISTIC_UNEXPECTED_MESSAGES,
    STATISTIC_UNEXPECTED_BYTES,
    STATISTIC_BYTES_SENT_ON_NODE,
    STATISTIC_BYTES_SENT_OFF_NODE,
    STATISTIC_BYTES_ACCESSED_REMOTELY,
    STATISTIC_SLEEPS,
    STATISTIC_LAUNCHER_REQUESTS,
    STATISTIC_LAUNCHER_BYTES,
};

/* Of all lanes together, whose locks it takes. Works before the engine has started too. */
int64_t statistic_read(enum statistic which);

extern _Atomic int64_t statistic_sleeps;

/* A user's message entered the queue of those that came before their receive, or a receive took it from
 * there. */
enum queue_event { QUEUE_ENTERED, QUEUE_LEFT, QUEUE_EVENT_COUNT };

struct queued_message {
    int source, tag;
    int64_t bytes;
};

/* NULL while nobody listens. It is called with the lane's lock held, and may return a task to be posted. */
typedef struct task *queue_listener(enum queue_event event, struct queued_message message);
extern queue_listener *_Atomic statistic_listener;
