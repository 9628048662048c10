/* Sorts unevenly spread keys: each rank sorts its own, rank 0 picks splitters from samples, and an alltoallv
 * takes every key to its rank. The result must be in order across the ranks, and hold the same keys. */
#include "program.h"

enum { KEYS = 1 << 17, MOST_RANKS = 256, SAMPLES = 32 };

static uint32_t keys[KEYS], arrived[KEYS], spare[KEYS];

static uint64_t mixed(uint64_t bits) {
    bits = (bits ^ bits >> 31) * 0x9e3779b97f4a7c15U;
    return (bits ^ bits >> 29) * 0x9e3779b97f4a7c15U;
}

static void radix_sort(uint32_t *from, int count) {
    uint32_t *to = spare;
    for (int shift = 0; shift < 32; shift += 8) {
        int starts[257] = {0};
        for (int i = 0; i < count; i++)
            starts[(from[i] >> shift & 0xff) + 1]++;
        for (int digit = 0; digit < 256; digit++)
            starts[digit + 1] += starts[digit];
        for (int i = 0; i < count; i++)
            to[starts[from[i] >> shift & 0xff]++] = from[i];
        uint32_t *emptied = from;
        from = to;
        to = emptied;
    }
}

/* Rank r gets the keys below splitter r that no earlier rank gets. */
static void pick_splitters(int count, uint32_t *splitters) {
    static uint32_t all[MOST_RANKS * SAMPLES];
    uint32_t own[SAMPLES];
    for (int i = 0; i < SAMPLES; i++)
        own[i] = keys[i * count / SAMPLES];
    MPI_Gather(own, SAMPLES, MPI_UINT32_T, all, SAMPLES, MPI_UINT32_T, 0, MPI_COMM_WORLD);
    if (rank == 0) {
        radix_sort(all, size * SAMPLES);
        for (int i = 0, sample = SAMPLES; i + 1 < size; i++, sample += SAMPLES)
            splitters[i] = all[sample];
    }
    MPI_Bcast(splitters, size - 1, MPI_UINT32_T, 0, MPI_COMM_WORLD);
}

/* Returns how many keys have arrived. */
static int exchange(int count, const uint32_t *splitters) {
    int sent[MOST_RANKS], sent_from[MOST_RANKS], received[MOST_RANKS], received_at[MOST_RANKS], total = 0;
    for (int target = 0, next = 0; target < size; target++) {
        for (sent_from[target] = next;
             next < count && (target + 1 == size || keys[next] < splitters[target]);)
            next++;
        sent[target] = next - sent_from[target];
    }
    MPI_Alltoall(sent, 1, MPI_INT, received, 1, MPI_INT, MPI_COMM_WORLD);
    for (int source = 0; source < size; source++) {
        received_at[source] = total;
        total += received[source];
    }
    MPI_Alltoallv(keys, sent, sent_from, MPI_UINT32_T, arrived, received, received_at, MPI_UINT32_T,
                  MPI_COMM_WORLD);
    return total;
}

static bool sorts(long seed) {
    uint32_t splitters[MOST_RANKS] = {0}, highest_before = 0;
    uint64_t balance = 0;
    int count = KEYS / size;
    for (int i = 0; i < count; i++) {
        uint64_t bits = mixed((uint64_t)(seed * KEYS + (long)rank * count + i));
        keys[i] = (uint32_t)((bits >> 48) * (bits >> 32 & 0xffff));
        balance += mixed(keys[i]);
    }
    radix_sort(keys, count);
    pick_splitters(count, splitters);
    count = exchange(count, splitters);
    radix_sort(arrived, count);

    MPI_Exscan(&(uint32_t){count ? arrived[count - 1] : 0}, &highest_before, 1, MPI_UINT32_T, MPI_MAX,
               MPI_COMM_WORLD);
    bool in_order = rank == 0 || count == 0 || highest_before <= arrived[0];
    for (int i = 0; i < count; i++) {
        in_order &= i == 0 || arrived[i - 1] <= arrived[i];
        balance -= mixed(arrived[i]);
    }
    MPI_Allreduce(MPI_IN_PLACE, &balance, 1, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    return in_order && balance == 0;
}

int main(int argc, char **argv) {
    long rounds = program_begin(argc, argv, MOST_RANKS, 150);
    bool is_right = true;
    for (long round = 0; round < rounds; round++)
        is_right &= sorts(round);
    return program_end(is_right);
}
