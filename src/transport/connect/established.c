/* Giving a channel its connection, and noticing when the peer is gone although the connection has not ended.
 */
#include "transport/connect/connect.h"

#include "base/memory.h"
#include "base/settings.h"
#include "transport/fabric/fabric.h"

#include <errno.h>

enum { CUT_CHECKS_PER_TIMEOUT = 4 };

static struct channel *take_cut_channel(struct port *port) {
    struct channel *cut = NULL;
    pthread_mutex_lock(&port->lock);
    for (struct list *node = port->channels.next; node != &port->channels && !cut; node = node->next) {
        struct channel *channel = container_of(node, struct channel, in_port);
        if (channel->fd >= 0 && !channel->failure && socket_is_cut(channel->fd)) {
            channel->failure = ETIMEDOUT;
            shutdown(channel->fd, SHUT_RDWR);
            cut = channel;
        }
    }
    pthread_mutex_unlock(&port->lock);
    return cut;
}

/* A lane that only sends would be slow to find out. */
static void look_for_cuts(struct port *port) {
    for (struct channel *cut; (cut = take_cut_channel(port));)
        channel_lose_link(cut, ETIMEDOUT);
}

static void check_connections(struct chore *chore) {
    ports_each(look_for_cuts);
    keeper_schedule(chore, settings.network_timeout * SECOND / CUT_CHECKS_PER_TIMEOUT);
}

void channel_connect(struct channel *channel, int fd) {
    static struct chore check = {.run = check_connections};
    struct port *port = channel->port;
    pthread_mutex_lock(&port->lock);
    channel->fd = fd;
    socket_name_peer(fd, channel->host);
    stream_flush(channel);
    channel_post_news(channel);
    if (port->fabric)
        fabric_call_deputy(port);
    pthread_mutex_unlock(&port->lock);
    keeper_schedule(&check, settings.network_timeout * SECOND / CUT_CHECKS_PER_TIMEOUT);
}

bool channel_is_dialling(struct channel *channel) {
    pthread_mutex_lock(&channel->port->lock);
    bool is_dialling = channel->fd < 0 && !channel->is_broken && !channel->loss;
    pthread_mutex_unlock(&channel->port->lock);
    return is_dialling;
}

/* A connection ends by itself, unless a child of the dead process holds it open. */
static void mourn(struct chore *chore) {
    struct channel *channel = container_of(chore, struct channel, mourning);
    pthread_mutex_lock(&channel->port->lock);
    if (channel->fd < 0) {
        channel_note_loss(channel, memory_copy_text("mpiexec has seen it end"));
        keeper_schedule(&channel->report, 0);
    } else if (socket_unread_bytes(channel->fd)) {
        keeper_schedule_timeout(chore, LOSS_GRACE);
    } else {
        shutdown(channel->fd, SHUT_RD);
    }
    pthread_mutex_unlock(&channel->port->lock);
}

void channel_mourn(struct channel *channel) {
    channel->peer_has_failed = true;
    channel->mourning.run = mourn;
    keeper_schedule_timeout(&channel->mourning, LOSS_GRACE);
}
