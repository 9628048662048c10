/* An MPI program that behaves as its arguments say: rank ACTION [RANK [VALUE]]. The named rank acts, and the
 * others wait for it outside MPI, so that only the launcher can end them. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int rank, size;

static int attribute(int key) {
    int *value, found;
    MPI_Comm_get_attr(MPI_COMM_WORLD, key, &value, &found);
    return found ? *value : -1;
}

static void sum(void) {
    int total;
    MPI_Allreduce(&rank, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("rank %d of %d: sum %d\n", rank, size, total);
}

/* Right only if every rank of this world runs a program with the same `value`. */
static void agree(int value) {
    int total, next = -1;
    MPI_Sendrecv(&value, 1, MPI_INT, (rank + 1) % size, 0, &next, 1, MPI_INT, (rank + size - 1) % size, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Allreduce(&value, &total, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("%d: %d and %d\n", value, next, total);
}

static void ring(int bytes) {
    char *buffer = calloc((size_t)bytes, 1);
    MPI_Sendrecv_replace(buffer, bytes, MPI_BYTE, (rank + 1) % size, 0, (rank + size - 1) % size, 0,
                         MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    free(buffer);
    sum();
}

static void describe(void) {
    MPI_Errhandler handler;
    MPI_Info info;
    char kinds[256] = "";
    int length = sizeof kinds, found;
    MPI_Comm_get_errhandler(MPI_COMM_WORLD, &handler);
    MPI_Comm_get_info(MPI_COMM_WORLD, &info);
    MPI_Info_get_string(info, "mpi_memory_alloc_kinds", &length, kinds, &found);
    printf("%d: appnum %d, universe %d, errors %s, kinds %s\n", rank, attribute(MPI_APPNUM),
           attribute(MPI_UNIVERSE_SIZE), handler == MPI_ERRORS_RETURN ? "return" : "fatal", kinds);
    MPI_Errhandler_free(&handler);
    MPI_Info_free(&info);
}

/* `environment` may be a copy from before MPI_Init. */
static void run_child(char *self, char **environment) {
    if (fork() == 0) {
        execve(self, (char *[]){self, "sum", NULL}, environment);
        _exit(127);
    }
    wait(NULL);
    if (fork() == 0)
        exit(0);
    wait(NULL);
    sum();
}

static void outlive(int victim) {
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == victim)
        raise(SIGKILL);
    int error = MPI_Recv(NULL, 0, MPI_INT, victim, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    printf("rank %d goes on after %s\n", rank, error ? "an error" : "a message");
}

static void exit_at_once(void) {
    _exit(23);
}

static _Noreturn void fail(const char *action, int actor, int value) {
    printf("rank %d is process %d\n", rank, getpid());
    MPI_Barrier(MPI_COMM_WORLD);
    if (rank == actor && strcmp(action, "abort") == 0) {
        printf("last words");
        MPI_Abort(MPI_COMM_WORLD, value);
    }
    if (rank == actor && strcmp(action, "abort-and-exit") == 0) {
        atexit(exit_at_once);
        MPI_Abort(MPI_COMM_WORLD, value);
    }
    if (rank == actor && strcmp(action, "signal") == 0) {
        signal(value, SIG_DFL);
        raise(value);
    }
    if (rank == actor && strcmp(action, "leave") == 0)
        _exit(value);
    for (;;)
        pause();
}

static void finalize(void) {
    MPI_Finalize();
}

int main(int argc, char **argv) {
    const char *action = argv[1];
    int actor = argc > 2 ? (int)strtol(argv[2], NULL, 10) : -1;
    int value = argc > 3 ? (int)strtol(argv[3], NULL, 10) : 0;
    static char *early_environment[1024];
    for (int i = 0; environ[i] && i < 1023; i++)
        early_environment[i] = environ[i];

    if (strcmp(action, "session") == 0) { /* unlike MPI_Finalize, this waits for no other rank */
        MPI_Session session;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
        return MPI_Session_finalize(&session);
    }
    if (strcmp(action, "late") == 0) /* before MPI_Init, so that it runs after any handler of the library */
        atexit(finalize);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (strcmp(action, "late") == 0)
        return 0;
    if (strcmp(action, "sum") == 0 || strcmp(action, "finish") == 0) {
        sum();
    } else if (strcmp(action, "agree") == 0) {
        agree(actor);
    } else if (strcmp(action, "stuck") == 0) {
        if (rank == actor)
            MPI_Recv(NULL, 0, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    } else if (strcmp(action, "exec") == 0) {
        MPI_Finalize();
        return execv(argv[0], (char *[]){argv[0], "agree", "7", NULL});
    } else if (strcmp(action, "ring") == 0) {
        ring(value);
    } else if (strcmp(action, "describe") == 0) {
        describe();
    } else if (strcmp(action, "child") == 0) {
        run_child(argv[0], actor == 1 ? early_environment : environ);
    } else if (strcmp(action, "outlive") == 0) {
        outlive(actor);
    } else if (strcmp(action, "ask") == 0) {
        printf("Number? ");
        printf("got %c\n", getchar());
    } else {
        fail(action, actor, value);
    }
    MPI_Finalize();
    return rank == actor && strcmp(action, "finish") == 0 ? value : 0;
}
