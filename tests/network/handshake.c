/* The keyed hash, and the texts that name a listener. */
#include "transport/tcp/handshake.h"
#include "check.h"
#include "transport/tcp/socket.h"

/* The example in the paper that defines SipHash. */
static void the_hash_is_siphash(void) {
    uint8_t counting[BOOT_SECRET_BYTES];
    for (size_t i = 0; i < sizeof counting; i++)
        counting[i] = (uint8_t)i;
    CHECK_EQUAL(keyed_hash(counting, counting, 15), UINT64_C(0xa129ca6149be45e5));
}

static void a_mac_covers_every_byte(void) {
    uint8_t secret[BOOT_SECRET_BYTES] = {1};
    struct challenge challenge = challenge_new();
    struct handshake_request request = {.challenge = challenge_new()};
    struct handshake_reply reply = {.kind = HANDSHAKE_ACCEPTED};
    uint64_t of_request = handshake_request_mac(&request, &challenge, secret);
    uint64_t of_reply = handshake_reply_mac(&reply, &request, secret);
    for (size_t i = 0; i < offsetof(struct handshake_request, mac); i++) {
        struct handshake_request other = request;
        ((uint8_t *)&other)[i] ^= 1;
        CHECK(handshake_request_mac(&other, &challenge, secret) != of_request);
        CHECK(handshake_reply_mac(&reply, &other, secret) != of_reply);
    }
    struct challenge later = challenge_new();
    CHECK(handshake_request_mac(&request, &later, secret) != of_request);
    CHECK(handshake_reply_mac(&(struct handshake_reply){.kind = HANDSHAKE_DUPLICATE}, &request, secret) !=
          of_reply);
    secret[BOOT_SECRET_BYTES - 1] ^= 1;
    CHECK(handshake_request_mac(&request, &challenge, secret) != of_request);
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
    static const struct test_case cases[] = {CASE(the_hash_is_siphash), CASE(a_mac_covers_every_byte),
                                             CASE(addresses_are_read_strictly)};
    RUN_CASES(cases, argc, argv);
    return 0;
}
