/* Channels that are made and closed again and again. */
#include "bare.h"

#include <fcntl.h>

enum { ROUNDS = 12, WARM_ROUNDS = 2, TURNS = 4, MOST_DESCRIPTORS = 512, STRAGGLERS = 6 };

/* With one turn, the caller hangs up while it is still connecting. */
static void meet(int turns) {
    call_from_rank_0();
    for (int turn = 0; turn + 1 < turns; turn++)
        there_and_back(turn);
    (job.rank == 0 ? say : hear)(turns - 1);
    part();
}

static int open_descriptors(void) {
    int count = 0;
    for (int fd = 0; fd < MOST_DESCRIPTORS; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

int main(void) {
    start_bare_network();
    for (int round = 0; round < WARM_ROUNDS; round++)
        meet(TURNS);
    int before = open_descriptors();
    for (int round = 0; round < ROUNDS; round++)
        meet(round % 4 ? TURNS : 1);
    CHECK(open_descriptors() <= before + STRAGGLERS);
    stop_bare_network();
    return 0;
}
