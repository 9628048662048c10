/* What the two ends of a new connection say, to prove that they know the callee's secret without showing it.
 *
 * The callee sends a challenge, the caller a greeting, and the callee a verdict. Each of the last two carries
 * a keyed hash over itself and the other side's random nonce, so neither can be replayed. */
#pragma once

#include "boot/boot.h"
#include "transport/name.h"

enum { NONCE_BYTES = 16 };

/* Changes with the protocol. */
#define PROOF_MAGIC UINT64_C(0x3330544e6e726554)

struct challenge {
    uint64_t magic;
    uint8_t nonce[NONCE_BYTES];
};

struct greeting {
    struct challenge challenge; /* the caller's own */
    struct process_name caller, callee;
    uint32_t caller_lane, callee_lane;
    uint64_t proof;
};

enum verdict_kind {
    VERDICT_ACCEPTED = 1,
    VERDICT_DUPLICATE, /* another connection serves, or will serve, the channel */
    VERDICT_REFUSED,   /* comes with no proof */
};

struct verdict {
    uint64_t kind, proof;
};

struct challenge challenge_new(void);

uint64_t greeting_proof(const struct greeting *greeting, const struct challenge *challenge,
                        const uint8_t secret[BOOT_SECRET_BYTES]);
uint64_t verdict_proof(const struct verdict *verdict, const struct greeting *greeting,
                       const uint8_t secret[BOOT_SECRET_BYTES]);

/* SipHash-2-4. */
uint64_t keyed_hash(const uint8_t key[BOOT_SECRET_BYTES], const void *message, size_t bytes);
