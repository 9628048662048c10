/* Making connections (dial.c) and accepting them (answer.c). The keeper does both. */
#pragma once

#include "transport/channel.h"

/* Opens the listeners, and makes network_address out of them and the transport's name. */
void connect_prepare(const char *transport);
void connect_start_answering(void);

/* Starts to take the addresses of this job's ranks, and word of their failures. */
void connect_hear_launcher(void);

/* Starts to connect, unless the peer has called first. */
void connect_dial(struct channel *channel);

/* The keeper's: ends any attempt, and starts none later. */
void dial_end(struct channel *channel);

/* The rest is between the two files. */

/* Whether this side's call is to serve the channel, should the peer call too. */
bool dial_has_priority(const struct channel *channel);

/* Gives the channel its connection, and ends any other attempt. */
void dial_succeed(struct channel *channel, int fd);

/* Reads on until `bytes` have come. Returns 0 then, EAGAIN before, or the errno that ended the connection. */
int connect_read(int fd, void *message, size_t bytes, size_t *present);

/* A new connection always has room for a message of the handshake. */
bool connect_write(int fd, const void *message, size_t bytes);
