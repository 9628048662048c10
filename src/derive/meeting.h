/* Two groups on their way to an intercommunicator, which can talk only through their leaders. Private to this
 * folder. Lists of both groups' members have the local ones first. */
#pragma once

#include "derive/derive.h"

struct meeting {
    const struct party *party;
    int leader;
    const struct bridge *bridge;
    int our_count, their_count;
    int *peers; /* of both groups, each with a use of its job */
};

/* Every member gives `bytes`, and gets those of both groups. On success `*all` is for free(). */
int meeting_gather(const struct meeting *meeting, const void *mine, size_t bytes, void **all);

/* Makes every member able to reach every other, whichever jobs they belong to. */
int meeting_acquaint(const struct meeting *meeting);
