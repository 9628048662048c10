/* Two processes meet as the first argument says, exchange a known text under a hail of signals, and print
 * whether OpenSSL is loaded. */
#include "check.h"

#include <dlfcn.h>
#include <mpi.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

static char out[1 << 20], in[sizeof out];

static void ignore(int number) {
    (void)number;
}

static void exchange(MPI_Comm comm, int other) {
    for (size_t i = 0; i < sizeof out; i++)
        out[i] = "private!"[i % 8];
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = ignore}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    for (int bytes = 16; bytes <= (int)sizeof out; bytes *= 4) {
        memset(in, 0, sizeof in);
        MPI_Sendrecv(out, bytes, MPI_BYTE, other, 0, in, bytes, MPI_BYTE, other, 0, comm, MPI_STATUS_IGNORE);
        CHECK(memcmp(in, out, (size_t)bytes) == 0);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

static MPI_Comm meet(const char *how, const char *where) {
    MPI_Comm comm;
    char port[MPI_MAX_PORT_NAME];
    if (strcmp(how, "accept") == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        puts(port);
        fflush(stdout);
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &comm);
    } else if (strcmp(how, "connect") == 0) {
        MPI_Comm_connect(where, MPI_INFO_NULL, 0, MPI_COMM_SELF, &comm);
    } else {
        int fd = (int)strtol(where, NULL, 10);
        char after = 0;
        MPI_Comm_join(fd, &comm);
        CHECK(write(fd, "x", 1) == 1 && read(fd, &after, 1) == 1 && after == 'x');
    }
    return comm;
}

int main(int argc, char **argv) {
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc == 1) {
        exchange(MPI_COMM_WORLD, rank ^ 1);
    } else {
        MPI_Comm comm = meet(argv[1], argv[2]);
        exchange(comm, 0);
        MPI_Comm_disconnect(&comm);
    }
    MPI_Finalize();
    puts(dlopen("libssl.so.3", RTLD_LAZY | RTLD_NOLOAD) ? "loaded" : "unloaded");
    return 0;
}
