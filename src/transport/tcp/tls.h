/* TLS 1.3 with a pre-shared key on a socket. No call blocks, and one thread may send while another receives.
 * The errno for bytes that fail authentication is EBADMSG. */
#pragma once

#include "boot/wire/secret.h"

#include <sys/uio.h>

/* What each end of a connection tells the other. An end that requires TLS never goes on without it. */
enum tls_policy {
    TLS_OFF,      /* by TERN_ENCRYPT=0 */
    TLS_OPTIONAL, /* the connection seems to stay within the host */
    TLS_REQUIRED,
};

enum tls_policy tls_policy_for(int fd);

enum tls_choice { TLS_UNUSED, TLS_USED, TLS_DISPUTED };

enum tls_choice tls_choose(enum tls_policy one, enum tls_policy other);

#define TLS_DISPUTE_TEXT "only one of the two sides has TERN_ENCRYPT=0; give both the same value"

/* Loads OpenSSL if it is there. Another thread could not, while this one is in a library's constructor. */
void tls_preload(void);

struct tls;

/* Both ends must give the same `identity`, which ties the session to what they have exchanged before. */
struct tls *tls_new(int fd, bool is_server, const uint8_t key[BOOT_SECRET_BYTES], uint64_t identity);

/* Takes NULL, and leaves the socket open. */
void tls_free(struct tls *tls);

/* Returns 0 when it is done, EAGAIN to be called again once the socket is readable, or another errno. It ends
 * the job if there is no OpenSSL, and needs more stack than an MPI call may take. */
int tls_handshake(struct tls *tls);

/* Saves system calls, where nothing but TLS will follow on the socket. */
void tls_read_ahead(struct tls *tls);

/* As writev. Bytes count as sent once the kernel has all of their records, so after a failure the next call
 * must begin with the same bytes. A short count does not mean that the socket is full. */
ssize_t tls_send(struct tls *tls, const struct iovec *parts, size_t count);

/* How many bytes the latest send put on the wire, if it was of `bytes` bytes; else 0. */
int tls_wire_bytes_of_last(const struct tls *tls, size_t bytes);

/* As readv. */
ssize_t tls_receive(struct tls *tls, const struct iovec *parts, size_t count);

/* Whether input has left the socket and is yet to be received. No poll of the socket shows that. */
bool tls_has_input(const struct tls *tls);
