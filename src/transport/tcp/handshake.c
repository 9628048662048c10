#include "transport/tcp/handshake.h"

#include "boot/wire/secret.h"

#include <string.h>

static void mix(uint64_t *sum, uint64_t *rotated, int bits) {
    *sum += *rotated;
    *rotated = (*rotated << bits | *rotated >> (64 - bits)) ^ *sum;
}

static void run_rounds(uint64_t state[4], int rounds) {
    while (rounds--) {
        mix(&state[0], &state[1], 13);
        mix(&state[2], &state[3], 16);
        state[0] = state[0] << 32 | state[0] >> 32;
        mix(&state[2], &state[1], 17);
        mix(&state[0], &state[3], 21);
        state[2] = state[2] << 32 | state[2] >> 32;
    }
}

uint64_t keyed_hash(const uint8_t key[BOOT_SECRET_BYTES], const void *message, size_t bytes) {
    uint64_t halves[2];
    memcpy(halves, key, sizeof halves);
    uint64_t state[4] = {halves[0] ^ UINT64_C(0x736f6d6570736575), halves[1] ^ UINT64_C(0x646f72616e646f6d),
                         halves[0] ^ UINT64_C(0x6c7967656e657261), halves[1] ^ UINT64_C(0x7465646279746573)};
    for (size_t at = 0; at <= bytes; at += sizeof(uint64_t)) {
        bool is_last = bytes - at < sizeof(uint64_t);
        uint64_t word = is_last ? (uint64_t)bytes << 56 : 0;
        memcpy(&word, (const char *)message + at, is_last ? bytes - at : sizeof word);
        state[3] ^= word;
        run_rounds(state, 2);
        state[0] ^= word;
    }
    state[2] ^= 0xff;
    run_rounds(state, 4);
    return state[0] ^ state[1] ^ state[2] ^ state[3];
}

struct challenge challenge_new(void) {
    struct challenge challenge = {.magic = HANDSHAKE_MAGIC};
    secret_random_bytes(challenge.nonce, sizeof challenge.nonce);
    return challenge;
}

/* The two inputs differ in length, so one MAC cannot stand in for the other. */

uint64_t handshake_request_mac(const struct handshake_request *request, const struct challenge *challenge,
                               const uint8_t secret[BOOT_SECRET_BYTES]) {
    struct {
        struct handshake_request request;
        struct challenge challenge;
    } text = {*request, *challenge};
    text.request.mac = 0;
    return keyed_hash(secret, &text, sizeof text);
}

uint64_t handshake_reply_mac(const struct handshake_reply *reply, const struct handshake_request *request,
                             const uint8_t secret[BOOT_SECRET_BYTES]) {
    struct {
        struct handshake_request request;
        uint64_t kind;
    } text = {*request, reply->kind};
    return keyed_hash(secret, &text, sizeof text);
}
