/* A session is finalized inside an epoch. Nothing may be in flight afterwards, so every put has arrived. */
#include "check.h"

enum epoch_kind { LOCK_ALL, EXCLUSIVE_LOCK, FENCE, EPOCH_KINDS };
enum { BYTES = 1 << 20 };

static void finalize_inside(enum epoch_kind epoch) {
    static char memory[EPOCH_KINDS][BYTES], given[BYTES];
    MPI_Session session;
    MPI_Group group;
    MPI_Comm comm;
    MPI_Win win;
    int rank;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "unfinished", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
    MPI_Comm_rank(comm, &rank);
    MPI_Win_create(memory[epoch], BYTES, 1, MPI_INFO_NULL, comm, &win);
    if (epoch == LOCK_ALL)
        MPI_Win_lock_all(0, win);
    else if (epoch == EXCLUSIVE_LOCK)
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, win);
    else
        MPI_Win_fence(0, win);
    memset(given, 1, BYTES);
    if (rank == 1)
        MPI_Put(given, BYTES, MPI_CHAR, 0, 0, BYTES, MPI_CHAR, win);
    CHECK_SUCCESS(MPI_Session_finalize(&session));
    CHECK(rank || !memcmp(memory[epoch], given, BYTES));
    if (epoch != FENCE) /* as a destructor would */
        CHECK_SUCCESS(epoch == LOCK_ALL ? MPI_Win_unlock_all(win) : MPI_Win_unlock(0, win));
}

int main(void) {
    MPI_Session outer;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &outer);
    for (enum epoch_kind epoch = 0; epoch < EPOCH_KINDS; epoch++)
        finalize_inside(epoch);
    return MPI_Session_finalize(&outer);
}
