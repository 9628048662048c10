/* The trace: a timeline of calls and messages in the Trace Event format, in one file for all ranks. */
#pragma once

#include "tool/call/frame.h"

/* Warns, and returns false, if the file cannot be written. */
bool trace_start(const char *path);

void trace_enter(struct call_frame *frame);
void trace_leave(const struct call_frame *frame, int error);

/* The two ends of a message's arrow. `serial` numbers the messages of its sender. */
void trace_send(int receiver, uint32_t serial);
void trace_receive(int sender, uint32_t serial);
