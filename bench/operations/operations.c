/* Times messages, collectives and one-sided calls, with whichever MPI it is built against, and checks their
 * data. */
#include "../link.h"
#include "p2p/restrictions.h"
#include "point.h"

#include <limits.h>
#include <sys/mman.h>
#include <time.h>

static const char usage[] =
    "usage: mpiexec -n 2 operations [--threads] [--deny-cma] [--milliseconds N] POINT...\n"
    "A point is NAME[+VARIANT...][:BYTES[:LARGEST]], as in allreduce+nonblocking:8:1M. Sizes double.\n"
    "The variants are rewrite, nonblocking, persistent, created, strided, alloc_mem and busy. The names "
    "are:\n";

static const char *const variant_names[] = {"rewrite", "nonblocking", "persistent", "created",
                                            "strided", "alloc_mem",   "busy",       NULL};
static const struct operation *const tables[] = {message_operations, collective_operations, window_operations,
                                                 NULL};

void point_fail(const struct point *point, const char *problem) {
    (void)fprintf(stderr, "%s of %d bytes: %s\n", point->operation->name, point->bytes, problem);
    MPI_Abort(MPI_COMM_WORLD, 1);
    exit(1);
}

static double cpu_seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void point_compute(double seconds) {
    for (double end = cpu_seconds() + seconds; cpu_seconds() < end;)
        for (volatile int i = 0; i < 10000; i++) {
        }
}

static unsigned char *from_mpi;

static void reserve_from_mpi(struct point *point, size_t bytes) {
    static size_t each;
    if (bytes > each) {
        if (from_mpi)
            MPI_Free_mem(from_mpi);
        each = (bytes + 4095) / 4096 * 4096;
        MPI_Alloc_mem(2 * (MPI_Aint)each, MPI_INFO_NULL, &from_mpi);
        memset(from_mpi, 1, 2 * each);
    }
    point->out = from_mpi;
    point->in = from_mpi + each;
}

/* The buffers never move, so no library pays for registering them twice. */
void point_reserve(struct point *point, size_t bytes) {
    const size_t most = (size_t)INT_MAX + 1;
    static unsigned char *memory;
    static size_t touched;
    if (point->variants & ALLOC_MEM) {
        reserve_from_mpi(point, bytes);
        return;
    }
    if (!memory)
        memory =
            mmap(NULL, 2 * most, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED || bytes >= most)
        point_fail(point, "its buffers are too large; each must stay under 2 GiB");
    point->out = memory;
    point->in = memory + most;
    if (bytes > touched) {
        memset(point->out + touched, 1, bytes - touched);
        memset(point->in + touched, 1, bytes - touched);
        touched = bytes;
    }
}

static const struct operation *find_operation(const char *name) {
    for (const struct operation *const *table = tables; *table; table++)
        for (const struct operation *operation = *table; operation->name; operation++)
            if (strcmp(operation->name, name) == 0)
                return operation;
    return NULL;
}

static unsigned find_variant(const char *name) {
    int index = 0;
    while (variant_names[index] && strcmp(variant_names[index], name) != 0)
        index++;
    return 1U << index;
}

/* Returns what is wrong with it, or NULL. */
static const char *parse_point(const char *text, struct point *point, long *largest) {
    char copy[128], *rest = copy;
    (void)snprintf(copy, sizeof copy, "%s", text);
    char *words = strsep(&rest, ":"), *first = strsep(&rest, ":");
    *point = (struct point){find_operation(strsep(&words, "+")), .repeats = 1};
    MPI_Comm_rank(MPI_COMM_WORLD, &point->rank);
    MPI_Comm_size(MPI_COMM_WORLD, &point->size);
    if (!point->operation)
        return "there is no such operation";
    while (words)
        point->variants |= find_variant(strsep(&words, "+"));
    if (point->variants & ~(point->operation->variants | ALLOC_MEM))
        return "the operation has no such variant";
    if (point->operation->needs_two_ranks && point->size != 2)
        return "the operation needs two ranks";
    if (!point->operation->is_sized && first)
        return "the operation has no size";
    point->bytes = first ? (int)timing_parse_count(first) : 8;
    *largest = rest ? timing_parse_count(rest) : point->bytes;
    return point->bytes < 1 || *largest < point->bytes ? "sizes go up from 1 to 1024M" : NULL;
}

static double measure(struct point point, double budget) {
    if (point.operation->prepare)
        point.operation->prepare(&point);
    return timing_median_within(point.operation->loop, &point, budget) / point.repeats;
}

static int refuse(const char *text, const char *problem) {
    int rank;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank != 0)
        return 2;
    (void)fprintf(stderr, "operations: %s: %s\n%s", text, problem, usage);
    for (const struct operation *const *table = tables; *table; table++)
        for (const struct operation *operation = *table; operation->name; operation++)
            (void)fprintf(stderr, " %s%s", operation->name, operation[1].name ? "" : "\n");
    return 2;
}

/* Without a link it prints the nanoseconds of one operation. */
static int run_point(const char *text, double budget, int link) {
    struct point point;
    long largest;
    const char *problem = parse_point(text, &point, &largest);
    if (problem)
        return refuse(text, problem);
    for (long bytes = point.bytes; bytes <= largest; bytes *= 2) {
        point.bytes = (int)bytes;
        double seconds = measure(point, budget);
        if (link >= 0)
            link_answer(link, seconds);
        else if (point.rank == 0)
            printf("%-32.*s %10ld B %14.1f ns\n", (int)strcspn(text, ":"), text,
                   point.operation->is_sized ? bytes : 0, seconds * 1e9);
        (void)fflush(stdout);
    }
    return 0;
}

static int run_points(char **points, double budget) {
    int status = 0, link = link_open();
    for (char line[128]; link >= 0 && !status && link_next(link, line, sizeof line);)
        status = run_point(line, budget, link);
    for (; *points && !status; points++)
        status = run_point(*points, budget, -1);
    return status;
}

int main(int argc, char **argv) {
    int level = MPI_THREAD_SINGLE, provided, next = 1;
    long milliseconds = 35;
    for (; next < argc; next++) {
        if (strcmp(argv[next], "--threads") == 0)
            level = MPI_THREAD_MULTIPLE;
        else if (strcmp(argv[next], "--deny-cma") == 0)
            restrict_process("deny-cma");
        else if (strcmp(argv[next], "--milliseconds") == 0 && next + 1 < argc)
            milliseconds = timing_parse_count(argv[++next]);
        else
            break;
    }
    MPI_Init_thread(NULL, NULL, level, &provided);
    int status = provided < level   ? refuse("--threads", "this library has no MPI_THREAD_MULTIPLE")
                 : milliseconds < 1 ? refuse("--milliseconds", "it takes a number from 1 up")
                                    : run_points(argv + next, (double)milliseconds / 1000);
    messages_finish();
    collectives_finish();
    windows_finish();
    if (from_mpi)
        MPI_Free_mem(from_mpi);
    MPI_Barrier(MPI_COMM_WORLD);
    MPI_Finalize();
    return status;
}
