/* Bandwidth and message rate from one rank to another, with a window of messages in flight, each in a buffer
 * of its own. */
#include "sweep.h"

static unsigned char *slot(const struct sweep *sweep, unsigned char *buffers, long position) {
    return buffers + position * sweep->bytes;
}

static void send_window(struct sweep *sweep, MPI_Request *requests, long round) {
    for (long i = 0; i < sweep->window; i++) {
        sweep_produce(sweep, slot(sweep, sweep->outgoing, i), round);
        MPI_Isend(slot(sweep, sweep->outgoing, i), sweep->bytes, MPI_BYTE, 1, 0, MPI_COMM_WORLD,
                  &requests[i]);
    }
    MPI_Waitall((int)sweep->window, requests, MPI_STATUSES_IGNORE);
    MPI_Recv(NULL, 0, MPI_BYTE, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

static void receive_window(struct sweep *sweep, MPI_Request *requests) {
    for (long i = 0; i < sweep->window; i++)
        MPI_Irecv(slot(sweep, sweep->incoming, i), sweep->bytes, MPI_BYTE, 0, 0, MPI_COMM_WORLD,
                  &requests[i]);
    MPI_Waitall((int)sweep->window, requests, MPI_STATUSES_IGNORE);
    for (long i = 0; i < sweep->window; i++)
        sweep_consume(sweep, slot(sweep, sweep->incoming, i));
    MPI_Send(NULL, 0, MPI_BYTE, 0, 1, MPI_COMM_WORLD);
}

static void windows(void *state, long rounds) {
    struct sweep *sweep = state;
    MPI_Request *requests = timing_buffer((size_t)sweep->window * sizeof(MPI_Request));
    for (long round = 0; round < rounds; round++)
        if (sweep->rank == 0)
            send_window(sweep, requests, round);
        else
            receive_window(sweep, requests);
    free(requests);
}

static void report(const struct sweep *sweep, double seconds) {
    double rate = (double)sweep->window / seconds;
    printf("%10d %12.1f %14.0f\n", sweep->bytes, rate * sweep->bytes / 1e6, rate);
}

int main(int argc, char **argv) {
    const struct benchmark bandwidth = {.usage = "p2p_bw [--min SIZE] [--max SIZE] [--window N] [--rewrite]",
                                        .heading = "     bytes         MB/s     messages/s",
                                        .window = 64,
                                        .loop = windows,
                                        .report = report};
    return sweep_main(argc, argv, &bandwidth);
}
