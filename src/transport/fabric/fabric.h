/* Channels over a fabric: libfabric or UCX, behind driver.h.
 *
 * A channel keeps its TCP connection, which authenticates the peer, carries the endpoints' addresses and any
 * packets sent before those, and shows when the peer has stopped or died. Later packets travel in numbered
 * batches, and rendezvous payloads as tagged messages of their own. */
#pragma once

#include "transport/net/channel.h"

void fabric_close_at_exit(void);

/* For the lane, with no lock. */

/* Gives the channel its `path`, if the lane has an endpoint. It must come before the channel's first packet.
 */
void fabric_open_path(struct channel *channel, void (*on_malformed)(struct channel *));

frame_handler fabric_handle_endpoint, fabric_handle_switch, fabric_handle_ack_request, fabric_handle_ack;

/* Whether both ends are on the same fabric. It is settled before the channel's first packet is delivered. */
bool fabric_reaches(const struct channel *channel);

bool fabric_poll(struct channel_set *set);
void fabric_post_payload(struct channel *channel, struct rndv_payload *payload);

/* Call when a payload starts to come by TCP. */
void fabric_leave_payload_to_tcp(struct channel *channel, uint32_t receive);

/* With the set's lock. */

bool fabric_carries(const struct channel *channel);
void *fabric_reserve(struct channel *channel, uint32_t bytes);
uint32_t fabric_commit(struct channel *channel, struct packet packet);
bool fabric_flush(struct channel *channel);

/* Returns whether anything happened. */
bool fabric_progress(struct channel_set *set);

/* Whether something goes out only if the set's endpoint gets progress. */
bool fabric_is_sending(const struct channel_set *set);

/* Call when there is a new path or connection; see background.c. */
void fabric_schedule_background(struct channel_set *set);

void fabric_arm(struct channel_set *set);
void fabric_ack_if_due(struct channel *channel);
void fabric_abandon(struct channel *channel);

/* Frees an abandoned path, and returns true, once the library has finished with it. */
bool fabric_close_path(struct channel *channel);

/* Asks the peer to acknowledge what it has got, if it has not. */
bool fabric_is_drained(struct channel *channel);
