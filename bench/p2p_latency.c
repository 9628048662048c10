/* The time that one message takes: half of a round trip between two ranks, for each size. */
#include "sweep.h"

static void receive(struct sweep *sweep) {
    MPI_Recv(sweep->incoming, sweep->bytes, MPI_BYTE, 1 - sweep->rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    sweep_consume(sweep, sweep->incoming);
}

static void round_trips(void *state, long rounds) {
    struct sweep *sweep = state;
    for (long round = 0; round < rounds; round++) {
        if (sweep->rank == 1)
            receive(sweep);
        sweep_produce(sweep, sweep->outgoing, round);
        MPI_Send(sweep->outgoing, sweep->bytes, MPI_BYTE, 1 - sweep->rank, 0, MPI_COMM_WORLD);
        if (sweep->rank == 0)
            receive(sweep);
    }
}

static void report(const struct sweep *sweep, double seconds) {
    printf("%10d %14.3f\n", sweep->bytes, seconds / 2 * 1e6);
}

int main(int argc, char **argv) {
    const struct benchmark latency = {.usage = "p2p_latency [--min SIZE] [--max SIZE] [--rewrite]",
                                      .heading = "     bytes   microseconds",
                                      .window = 1,
                                      .loop = round_trips,
                                      .report = report};
    return sweep_main(argc, argv, &latency);
}
