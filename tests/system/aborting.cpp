// Rank 0 writes to buffered streams, and ends the job in the way that the argument names. Rank 1 waits in a
// barrier.
#include <mpi.h>

#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iostream>
#include <string>
#include <thread>
#include <unistd.h>

static std::ofstream log_file;
static std::string way;

static void abort_job() {
    MPI_Abort(MPI_COMM_WORLD, 7);
}

// It runs before the streams are flushed.
static void exit_handler() {
    int rank = -1;
    if (way == "handler_aborts" || way == "handler_aborts_again")
        MPI_Abort(MPI_COMM_WORLD, way == "handler_aborts" ? 7 : 9);
    if (way == "handler_communicates")
        MPI_Barrier(MPI_COMM_WORLD);
    if (way == "handler_crashes")
        raise(SIGSEGV);
    if (way == "handler_exits")
        exit(0);
    while (way == "handler_blocks")
        pause();
    if (way == "handler_finalizes") {
        MPI_Comm_rank(MPI_COMM_WORLD, &rank);
        MPI_Finalize();
        log_file << " of rank " << rank;
    }
}

__attribute__((destructor)) static void destructor() {
    if (way == "destructor_communicates")
        MPI_Barrier(MPI_COMM_WORLD);
}

int main(int argc, char **argv) {
    int rank, provided;
    std::ios::sync_with_stdio(false);
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1) {
        MPI_Barrier(MPI_COMM_WORLD);
        std::cout << "released" << std::endl;
        return MPI_Finalize();
    }
    way = argv[1];
    atexit(exit_handler);
    log_file.open("log");
    log_file << "the reason";
    std::cout << "last words\n";
    if (way == "much_output") {
        static char room[1 << 20];
        setvbuf(stdout, room, _IOFBF, sizeof room);
        fputs(std::string(500000, 'x').c_str(), stdout);
    }
    if (way == "error")
        MPI_Send(&rank, 1, MPI_INT, 99, 0, MPI_COMM_WORLD);
    if (way == "thread")
        std::thread(abort_job).join();
    if (way == "stdout_is_held")
        std::thread([] { flockfile(stdout); }).join();
    if (way != "handler_aborts")
        abort_job();
    return 0;
}
