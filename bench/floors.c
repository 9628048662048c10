/* What this machine allows with no MPI at all, on the first two CPUs that the process may use. Prints a line
 * for each floor: nanoseconds, then what was timed. */
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

enum { MIB = 1 << 20, ARENA = 64 * MIB };

static int cpus[2], sockets[2];
static _Atomic long *turn;
static char *from, *to;

static void require(bool worked, const char *what) {
    if (!worked) {
        perror(what);
        exit(1);
    }
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

static void move_to(int cpu) {
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET((size_t)cpu, &set);
    require(sched_setaffinity(0, sizeof set, &set) == 0, "sched_setaffinity");
}

/* Each of these makes one move. Two processes make them in turn, or else one makes all. */
static void pass_line(long move) {
    while (atomic_load_explicit(turn, memory_order_acquire) != move)
        continue;
    atomic_store_explicit(turn, move + 1, memory_order_release);
}

static void pass_cpu(long move) {
    while (atomic_load(turn) != move)
        sched_yield();
    atomic_store(turn, move + 1);
}

static void pass_word(long move) {
    int own = sockets[move % 2];
    long word;
    while (move > 0 && recv(own, &word, sizeof word, MSG_DONTWAIT) < 0)
        continue;
    require(send(own, &move, sizeof move, 0) == sizeof move, "send");
}

static void copy_in_cache(long move) {
    memcpy(to, from, MIB);
    to[0] = (char)move;
}

static void copy_from_memory(long move) {
    memcpy(to + move * MIB % ARENA, from + move * MIB % ARENA, MIB);
}

static void copy_by_kernel(long move) {
    struct iovec local = {to + move * MIB % ARENA, MIB}, remote = {from + move * MIB % ARENA, MIB};
    require(process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == MIB, "process_vm_readv");
}

static void start_program(long move) {
    (void)move;
    pid_t child = fork();
    if (child == 0)
        _exit(execlp("true", "true", (char *)NULL));
    require(waitpid(child, NULL, 0) == child, "fork");
}

static const struct floor {
    const char *name;
    void (*move)(long move);
    long moves;
    int partner; /* its CPU, or -1 for none */
} floors[] = {
    {"a cache line from one core to the other", pass_line, 200000, 1},
    {"a switch between two processes by sched_yield", pass_cpu, 20000, 0},
    {"8 bytes over loopback TCP, one way, polling", pass_word, 5000, 1},
    {"memcpy of 1 MiB that is in the cache, one core", copy_in_cache, 512, -1},
    {"memcpy of 1 MiB that is not, one core", copy_from_memory, 256, -1},
    {"cross-memory attach of 1 MiB that is not, one core", copy_by_kernel, 256, -1},
    {"starting an empty program", start_program, 32, -1},
};

/* The first moves wait for the partner to start, so they are not timed. */
static double time_moves(const struct floor *floor) {
    enum { UNTIMED = 4 };
    *turn = 0;
    pid_t child = floor->partner < 0 ? 1 : fork();
    require(child >= 0, "fork");
    move_to(cpus[child ? 0 : floor->partner]);
    double start = 0;
    for (long move = !child; move < UNTIMED + floor->moves; move += floor->partner < 0 ? 1 : 2) {
        start = move == UNTIMED ? now() : start;
        floor->move(move);
    }
    if (!child)
        _exit(0);
    double took = now() - start;
    wait(NULL);
    return took / (double)floor->moves;
}

static void connect_sockets(void) {
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    struct sockaddr *any = (struct sockaddr *)&address;
    int listener = socket(AF_INET, SOCK_STREAM, 0);
    sockets[0] = socket(AF_INET, SOCK_STREAM, 0);
    require(listener >= 0 && sockets[0] >= 0 && !bind(listener, any, sizeof address) &&
                !listen(listener, 1) && !getsockname(listener, any, &(socklen_t){sizeof address}) &&
                !connect(sockets[0], any, sizeof address) && (sockets[1] = accept(listener, NULL, NULL)) >= 0,
            "a connection over loopback");
    for (int i = 0; i < 2; i++)
        setsockopt(sockets[i], IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
}

/* A child does not inherit private memory, which would make each fork slow and each first write a fault. */
static void *map(size_t bytes, int sharing) {
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);
    require(memory != MAP_FAILED && (sharing == MAP_SHARED || !madvise(memory, bytes, MADV_DONTFORK)),
            "mmap");
    return memset(memory, 1, bytes);
}

int main(void) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) || CPU_COUNT(&allowed) < 2) {
        (void)fputs("floors: two CPUs are needed\n", stderr);
        return 1;
    }
    for (int cpu = 0, found = 0; found < 2; cpu++)
        if (CPU_ISSET((size_t)cpu, &allowed))
            cpus[found++] = cpu;
    turn = map(sizeof *turn, MAP_SHARED);
    from = map(ARENA, MAP_PRIVATE);
    to = map(ARENA, MAP_PRIVATE);
    connect_sockets();
    for (size_t i = 0; i < sizeof floors / sizeof floors[0]; i++) {
        printf("%.1f %s\n", time_moves(&floors[i]), floors[i].name);
        (void)fflush(stdout);
    }
    return 0;
}
