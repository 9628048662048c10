#include "soak.h"

enum { GUARD_BYTES = 16, GUARD = 0xa5 };

int random_size(struct random *random, int most) {
    int limit = random_below(random, 16) == 0 ? most : 1 << random_below(random, 15);
    return random_below(random, (limit < most ? limit : most) + 1);
}

uint64_t key_for(uint64_t key, int first, int second) {
    return random_next(&(struct random){key ^ ((uint64_t)first << 32) ^ (uint64_t)second});
}

void *buffer_new(size_t bytes) {
    void *buffer = malloc(bytes + GUARD_BYTES);
    CHECK(buffer);
    return memset(buffer, GUARD, bytes + GUARD_BYTES);
}

void buffer_free(void *buffer, size_t bytes) {
    for (size_t i = 0; i < GUARD_BYTES; i++)
        CHECK_EQUAL(((unsigned char *)buffer)[bytes + i], GUARD);
    free(buffer);
}

static uint64_t word_at(uint64_t key, size_t index) {
    return (key + index) * (key | 1);
}

void data_fill(void *buffer, size_t bytes, uint64_t key) {
    size_t whole = bytes / 8;
    for (size_t i = 0; i < whole; i++)
        memcpy((char *)buffer + 8 * i, &(uint64_t){word_at(key, i)}, 8);
    memcpy((char *)buffer + 8 * whole, &(uint64_t){word_at(key, whole)}, bytes % 8);
}

static void expect_word(const struct worker *worker, const void *buffer, size_t index, size_t bytes,
                        uint64_t word) {
    uint64_t found = word;
    memcpy(&found, (const char *)buffer + 8 * index, bytes);
    if (found != word)
        FAIL("thread %d, step %lld: word %zu is %llx, not %llx", worker->number,
             (long long)worker->step_count, index, (unsigned long long)found, (unsigned long long)word);
}

void data_check(struct worker *worker, const void *buffer, size_t bytes, uint64_t key) {
    for (size_t i = 0; i < bytes / 8; i++)
        expect_word(worker, buffer, i, 8, word_at(key, i));
    expect_word(worker, buffer, bytes / 8, bytes % 8, word_at(key, bytes / 8));
    worker->bytes_checked += (int64_t)bytes;
}

/* Words grow evenly with their index, so their sums do too. */
void data_check_sum(struct worker *worker, const void *buffer, int words, uint64_t key, int ranks, int part) {
    uint64_t first = 0, second = 0;
    for (int rank = 0; rank < ranks; rank++) {
        first += word_at(key_for(key, rank, part), 0);
        second += word_at(key_for(key, rank, part), 1);
    }
    for (size_t i = 0; i < (size_t)words; i++)
        expect_word(worker, buffer, i, 8, first + i * (second - first));
    worker->bytes_checked += 8 * (int64_t)words;
}
