/* A channel's way over a fabric: libfabric or UCX, behind driver.h.
 *
 * The channel's TCP connection stays. It proves who the peer is, carries the endpoints' addresses and the
 * packets that are sent before those have crossed, and shows when the peer has stopped or died. After that,
 * packets travel in numbered parcels, and bulk payloads as tagged messages of their own. */
#pragma once

#include "transport/net/channel.h"

void fabric_close_at_exit(void);

/* The lane's, with no lock. */

/* Gives the channel its `path`. It must come before the channel's first packet. */
void fabric_open_path(struct channel *channel, void (*on_malformed)(struct channel *));

frame_handler fabric_handle_endpoint, fabric_handle_switch, fabric_handle_ack_request, fabric_handle_ack;

/* Whether both ends are on the same fabric. It is settled before the channel's first packet is delivered. */
bool fabric_reaches(const struct channel *channel);

bool fabric_poll(struct port *port);
void fabric_post_bulk(struct channel *channel, struct bulk *bulk);

/* With the port's lock. */

bool fabric_carries(const struct channel *channel);
void *fabric_reserve(struct channel *channel, uint32_t bytes);
uint32_t fabric_commit(struct channel *channel, struct packet packet);
bool fabric_flush(struct channel *channel);

/* Returns whether anything happened. */
bool fabric_progress(struct port *port);

/* Whether something goes out only if the port's endpoint gets progress. */
bool fabric_is_sending(const struct port *port);

/* Call when there is a new path or connection. The keeper then sees to it that a peer can finalize. */
void fabric_call_deputy(struct port *port);

void fabric_arm(struct port *port);
void fabric_confirm_if_due(struct channel *channel);
void fabric_abandon(struct channel *channel);

/* Frees an abandoned path, and returns true, once the library has finished with it. */
bool fabric_close_path(struct channel *channel);

/* Asks the peer to confirm what it has got, if it has not. */
bool fabric_is_drained(struct channel *channel);
