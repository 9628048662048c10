/* Setting up each channel's TCP connection. The network thread does all of it, so no call waits. */
#pragma once

#include "transport/tcp/stream.h"

/* Opens the listeners, and makes network_address out of them and the transport's name. */
void connect_prepare(const char *transport);
void connect_start_answering(void);

/* Starts to take the addresses of this job's ranks, and word of their failures. */
void connect_hear_launcher(void);

/* Starts to connect, unless the peer has called first. */
void connect_dial(struct channel *channel);

/* The keeper's: ends any attempt, and starts none later. */
void dial_end(struct channel *channel);

/* The rest is for this folder. */

struct introduction {
    struct process_name peer;
    char address[NETWORK_ADDRESS_BYTES];
    uint8_t secret[BOOT_SECRET_BYTES];
    struct introduction *next;
};

/* For the caller to free; NULL if the peer is unknown. */
struct introduction *introduction_copy(struct process_name peer);

/* Hands over an authenticated socket. */
void channel_connect(struct channel *channel, int fd);

/* For a peer whose failure the launcher reports. What it has sent is still delivered. */
void channel_mourn(struct channel *channel);

/* Whether this side's call is to serve the channel, should the peer call too. */
bool dial_has_priority(const struct channel *channel);

/* Gives the channel its connection, and ends any other attempt. */
void dial_succeed(struct channel *channel, int fd);

/* Reads on until `bytes` have come. Returns 0 then, EAGAIN before, or the errno that ended the connection. */
int connect_read(int fd, void *message, size_t bytes, size_t *present);

/* A new connection always has room for a message of the handshake. */
bool connect_write(int fd, const void *message, size_t bytes);
