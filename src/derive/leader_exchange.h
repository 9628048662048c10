/* Two groups on their way to an intercommunicator, which can talk only through their leaders. Private to this
 * folder. Lists of both groups' members have the local ones first. */
#pragma once

#include "derive/derive.h"

struct leader_exchange {
    const struct party *bootstrap;
    int leader;
    const struct leader_conn *conn;
    int our_count, their_count;
    int *peers; /* of both groups, each with a use of its job */
};

/* Every member gives `bytes`, and gets those of both groups. On success `*all` is for free(). */
int leader_exchange_allgather(const struct leader_exchange *exchange, const void *mine, size_t bytes,
                              void **all);

/* Makes every member able to reach every other, whichever jobs they belong to. */
int leader_exchange_connect(const struct leader_exchange *exchange);
