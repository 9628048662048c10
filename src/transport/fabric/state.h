/* The state behind fabric.h, and what the files of this folder share. */
#pragma once

#include "transport/fabric/fabric.h"
#include "transport/fabric/plugin.h"

#define LARGEST_MESSAGE (1024 * MIB)

struct label {
    uint32_t path, number;
};

struct contents {
    struct label label;
    char packets[HEADER + PACKET_LARGEST_PAYLOAD];
};

/* An operation as these files see it. A parcel is followed by its contents, and a remote read or write by its
 * key. */
struct errand {
    struct operation operation;
    struct fabric *fabric;
    struct path *path;      /* NULL for a parcel that comes in */
    struct list in_queue;   /* waiting, finished or spare; else linked to itself */
    struct list in_path;    /* for a bulk */
    struct list in_parcels; /* for a parcel */
    struct bulk *bulk;
    uint32_t piece;
    size_t received;
    int failures; /* in a row; a few may come from peers that died as they sent */
};

/* Of one that cannot be delivered yet. */
struct parcel_copy {
    struct list in_queue;
    size_t bytes;
    char contents[];
};

struct path {
    struct channel *channel;
    struct endpoint_frame to;
    uint64_t peer;
    bool is_connected, has_switched, is_abandoned, is_refused;

    struct errand *open_parcel;
    int parcels_in_flight, waiting_count;
    struct list bulks, early_parcels;
    uint32_t parcels_sent, parcels_delivered;

    /* These count tagged messages. A library may call a send finished that an exit would still lose. */
    uint32_t sent, asked, confirmed;
    uint32_t received, to_confirm, told;
    bool owes_confirmation, has_told, has_heard;
    int checks; /* that found the first parcel unconfirmed */
};

/* A port's endpoint. */
struct fabric {
    struct port *port;
    struct endpoint *endpoint; /* NULL once it is closed */
    struct endpoint_facts facts;
    /* Mixed into the tags of all that comes here, so that a stranger's messages match nothing. */
    uint64_t salt;
    struct list waiting, arrived, spare;
    struct list parcels; /* all of them, also those that only the library knows of */
    int sends;           /* and remote reads and writes */
    int silent_work;     /* bulks and exposures, which may need progress and show no sign of it */
    int64_t idle_since;
    bool has_finished_any, is_armed;
    struct path **paths;
    uint32_t path_count;
    void (*on_malformed)(struct channel *);

    /* For background.c */
    struct chore deputy;
    int sockets;       /* the port's epoll set once more, since the keeper has one chore for a descriptor */
    _Atomic int debts; /* paths that owe a confirmation */
    uint32_t polls_seen;
    int64_t pause;     /* 0 while it only watches */
    struct list shelf; /* copies of the parcels that it took */
    int64_t shelved_bytes;
};

static inline struct errand *errand_of(const struct list *node) {
    return container_of(node, struct errand, in_queue);
}

struct fabric *fabric_new(struct port *port);
void deputize(struct chore *chore);

/* The lane's, with no lock. Returns false if one is malformed. */
bool path_deliver_early_parcels(struct path *path);

/* The rest needs the set's lock. */

void errand_post(struct errand *errand);
void errand_post_later(struct errand *errand); /* for use inside a call of the driver */
void post_waiting(struct fabric *fabric);

struct errand *parcel_new(struct fabric *fabric, bool is_send);
void keep_copy(struct list *queue, const void *contents, size_t bytes);

void path_fail(struct path *path, const char *failure);
void path_confirm(struct path *path);
void await_first_parcel(struct channel *channel);
