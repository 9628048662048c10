/* The keyed hash, and the texts that name a listener. */
#include "check.h"
#include "transport/tcp/proof.h"
#include "transport/tcp/socket.h"

/* The example in the paper that defines SipHash. */
static void the_hash_is_siphash(void) {
    uint8_t counting[BOOT_SECRET_BYTES];
    for (size_t i = 0; i < sizeof counting; i++)
        counting[i] = (uint8_t)i;
    CHECK_EQUAL(keyed_hash(counting, counting, 15), UINT64_C(0xa129ca6149be45e5));
}

static void a_proof_covers_every_byte(void) {
    uint8_t secret[BOOT_SECRET_BYTES] = {1};
    struct challenge challenge = challenge_new();
    struct greeting greeting = {.challenge = challenge_new()};
    struct verdict verdict = {.kind = VERDICT_ACCEPTED};
    uint64_t greeted = greeting_proof(&greeting, &challenge, secret);
    uint64_t judged = verdict_proof(&verdict, &greeting, secret);
    for (size_t i = 0; i < offsetof(struct greeting, proof); i++) {
        struct greeting other = greeting;
        ((uint8_t *)&other)[i] ^= 1;
        CHECK(greeting_proof(&other, &challenge, secret) != greeted);
        CHECK(verdict_proof(&verdict, &other, secret) != judged);
    }
    struct challenge later = challenge_new();
    CHECK(greeting_proof(&greeting, &later, secret) != greeted);
    CHECK(verdict_proof(&(struct verdict){.kind = VERDICT_DUPLICATE}, &greeting, secret) != judged);
    secret[BOOT_SECRET_BYTES - 1] ^= 1;
    CHECK(greeting_proof(&greeting, &challenge, secret) != greeted);
}

static void addresses_are_read_strictly(void) {
    union socket_address addresses[MOST_ADDRESSES];
    char name[SOCKET_NAME_BYTES];
    CHECK_EQUAL(socket_parse_list("192.0.2.1:80,[2001:db8::1]:65535", addresses), 2);
    socket_format(&addresses[0], name);
    CHECK_TEXT(name, "192.0.2.1:80");
    socket_format(&addresses[1], name);
    CHECK_TEXT(name, "[2001:db8::1]:65535");
    static const char *const bad[] = {"",
                                      "192.0.2.1",
                                      "192.0.2.1:0",
                                      "192.0.2.1:65536",
                                      "192.0.2.1:80,",
                                      "192.0.2.1:80x",
                                      "[::1:80",
                                      "host:80",
                                      "[1111:2222:3333:4444:5555:6666:7777:8888:9999:aaaa:bbbb]:80",
                                      "[::]:1,[::]:2,[::]:3,[::]:4,[::]:5,[::]:6,[::]:7,[::]:8,[::]:9"};
    for (size_t i = 0; i < count_of(bad); i++)
        CHECK_EQUAL(socket_parse_list(bad[i], addresses), 0);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(the_hash_is_siphash), CASE(a_proof_covers_every_byte),
                                             CASE(addresses_are_read_strictly)};
    RUN_CASES(cases, argc, argv);
    return 0;
}
