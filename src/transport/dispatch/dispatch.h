/* This folder implements network.h on top of TCP and the fabric, and chooses between them. */
#pragma once

#include "transport/fabric/fabric.h"
#include "transport/tcp/stream.h"

void send_in_background(struct chore *chore);

/* The lane's, with no lock. */

frame_dispatcher frame_dispatch;
void channel_stop_reading(struct channel *channel);
void channel_end(struct channel *channel, int failure); /* `failure` is as for stream_read */
void release_lingering(struct port *port);

/* With the set's lock. A flush writes what it can, arranges for the rest, and returns whether anything went.
 */

bool channel_flush(struct channel *channel);
bool port_flush(struct port *port);
void port_watch_full_sockets(struct port *port);
