/* What the parts of the checker share. */
#pragma once

#include "tool/check/check.h"

enum { PHRASE_BYTES = 200 };

/* A piece of a finding. It is returned by value, so that it can stand among printf's arguments. */
struct phrase {
    char text[PHRASE_BYTES];
};

/* site.c. A site is where a call was made, in a form that means the same in every process of the program. */

enum { SITE_IN_BINDING = 1 };

void sites_start(void);

/* The second looks past a binding, such as Fortran's. */
uint64_t site_of_address(const void *address);
uint64_t site_of_call(const void *return_address);

/* Counts a call. Waiting for another rank is what makes checks slow, so a site that has been called often
 * does it only now and then. */
bool site_should_wait(uint64_t site);

/* "file.c:12", or without debug information "program+0x1234". */
struct phrase site_describe(uint64_t site);

/* finding.c */

enum severity {
    FINDING_WARNING,
    FINDING_ERROR, /* the process will exit with a status that is not 0 */
    FINDING_FATAL, /* ends the job, which could not go on */
};

enum finding_kind {
    WRONG_TYPE,
    BUFFER_CHANGED,
    BUFFERS_OVERLAP,
    NEVER_RECEIVED,
    WRONG_THREAD,
    ARRAY_CHANGED,
    TOLERATED
};

/* True once for each kind and site. Ask first: putting a finding into words is slow. */
bool finding_is_new(enum finding_kind kind, uint64_t site);

void finding_report(enum severity severity, uint64_t site, const char *format, ...) PRINTF_LIKE(3, 4);

struct phrase comm_phrase(struct comm *comm);

/* fingerprint.c: type signatures, as numbers. */

enum { FINGERPRINT_ANY = 0, ELEMENT_MIXED = -1 };

/* Of the first `bytes` of data of that type. Data that may match anything gives FINGERPRINT_ANY. */
uint64_t fingerprint_of(const struct datatype *type, int64_t bytes);
uint64_t fingerprint_of_elements(const struct datatype *type, int64_t count);

static inline bool fingerprints_differ(uint64_t first, uint64_t second) {
    return first != second && first != FINGERPRINT_ANY && second != FINGERPRINT_ANY;
}

static inline int element_of(const struct datatype *type) {
    return type->element ? type->element->identity : ELEMENT_MIXED;
}

/* "3 MPI_INT", or "24 bytes of mixed types". */
struct phrase data_phrase(int element, int64_t bytes);

/* buffers.c */

/* From the start of a nonblocking operation until the user may know that it is done. With `is_checked`, the
 * user cannot have known so far. */
void buffers_take(struct tracked_operation *operation, struct budget *budget);
void buffers_return(struct tracked_operation *operation, bool is_checked);

/* The same for the array arguments of a collective, which buffers_return looks at too. */
void buffers_take_arrays(struct tracked_operation *operation, const struct call_frame *frame);

/* For a blocking one. */
void buffers_check_receive(const struct tracked_operation *operation);

/* collectives.c */

void collective_check(const char *name, uint64_t site, const struct call_facts *facts);

/* leaks.c */

/* For an object that its session releases. */
void leaks_add_leftover(const struct object *object);
void leaks_add_object(const struct call_frame *frame, const struct object *made);
void leaks_report(void);
