/* A lane talks to one lane of a peer, however differently the two have made communicators before. Each pair
 * of lanes shows as a connection. Two ranks, over TCP. */
#include "footprint.h"
#include "team.h"

enum { LANES = 8, ROUNDS = 24 };

enum way { DUP, IDUP, SPLIT, CREATE_GROUP, FROM_GROUP, INTERCOMM, MERGE, WAYS };

static MPI_Comm make(enum way way, MPI_Comm parent) {
    MPI_Comm made, inter;
    MPI_Group group;
    MPI_Request request;
    MPI_Comm_group(parent, &group);
    if (way == DUP) {
        MPI_Comm_dup(parent, &made);
    } else if (way == IDUP) {
        MPI_Comm_idup(parent, &made, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
    } else if (way == SPLIT) {
        MPI_Comm_split(parent, 0, 0, &made);
    } else if (way == CREATE_GROUP) {
        MPI_Comm_create_group(parent, group, 0, &made);
    } else if (way == FROM_GROUP) {
        MPI_Comm_create_from_group(group, "pairing", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &made);
    } else {
        MPI_Intercomm_create(MPI_COMM_SELF, 0, parent, partner, 0, &inter);
        if (way == MERGE)
            MPI_Intercomm_merge(inter, rank, &made);
        else
            MPI_Comm_dup(inter, &made);
        MPI_Barrier(inter);
        MPI_Comm_free(&inter);
    }
    MPI_Group_free(&group);
    return made;
}

static void make_alone(enum way way) {
    MPI_Comm alone = make(way, MPI_COMM_SELF);
    MPI_Comm_free(&alone);
}

static void connections_stay_at_one_for_each_lane(void) {
    MPI_Comm parents[] = {WORLD, make(SPLIT, WORLD)};
    for (int round = 0; round < ROUNDS * WAYS; round++) {
        if (rank == 0)
            make_alone(round % 2 ? SPLIT : CREATE_GROUP);
        MPI_Comm made = make((enum way)(round % WAYS), parents[round % 2]);
        MPI_Barrier(made);
        MPI_Comm_free(&made);
    }
    CHECK_EQUAL(footprint_descriptors().connections, LANES);
    MPI_Barrier(WORLD);
    MPI_Comm_free(&parents[1]);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(connections_stay_at_one_for_each_lane)};
    return run_at_level(MPI_THREAD_MULTIPLE, cases, COUNT_OF(cases), argc, argv);
}
