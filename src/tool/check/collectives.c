/* Before each collective a rank tells the next one what it is about to do, and compares that with what the
 * one before it says. If all neighbours agree, all ranks do. */
#include "base/memory.h"
#include "comm/tags.h"
#include "op/op.h"
#include "tool/check/parts.h"

#include <stdio.h>
#include <stdlib.h>

enum { NAME_BYTES = 40, UNKNOWN = -1 };

/* The data of one rank. */
struct block {
    int64_t bytes; /* or UNKNOWN */
    uint64_t fingerprint;
    int64_t element;
};

struct intent {
    char name[NAME_BYTES];
    uint64_t site;
    int root, op;
    struct block block;
};

struct comparison {
    struct task task;
    struct latch latch;
    struct request *request; /* keeps the communicator */
    struct comm *comm;
    int previous;
    struct intent own, theirs;
};

static struct block block_of(const struct call_data *data, bool is_significant) {
    int64_t bytes;
    if (!is_significant || !data->type || data->counts || data->count < 0 ||
        __builtin_mul_overflow(data->count, data->type->size, &bytes))
        return (struct block){.bytes = UNKNOWN};
    return (struct block){bytes, fingerprint_of(data->type, bytes), element_of(data->type)};
}

static bool blocks_differ(struct block first, struct block second) {
    return first.bytes != UNKNOWN && second.bytes != UNKNOWN &&
           (first.bytes != second.bytes || fingerprints_differ(first.fingerprint, second.fingerprint));
}

static struct phrase block_phrase(struct block block) {
    return data_phrase((int)block.element, block.bytes);
}

/* The block that is the same on all ranks, if the collective has one. */
static struct block common_block(const char *name, uint64_t site, const struct call_facts *facts) {
    if (facts->has_own_counts || facts->flow == FLOW_NEIGHBORS)
        return (struct block){.bytes = UNKNOWN};
    bool receives = facts->flow != FLOW_TO_ROOT || facts->root == facts->comm->rank;
    struct block sent = block_of(&facts->send, collective_sends(facts) && facts->send.buffer != MPI_IN_PLACE);
    struct block received = block_of(&facts->receive, receives && facts->receive.buffer != MPI_IN_PLACE);
    if (blocks_differ(sent, received))
        finding_report(FINDING_FATAL, site, "%s sends %s for each rank, but receives %s", name,
                       block_phrase(sent).text, block_phrase(received).text);
    return sent.bytes != UNKNOWN ? sent : received;
}

static const char *op_name(int code) {
    return code >= 0 && code < OP_USER ? op_describe(op_predefined((enum op_code)code))
                                       : "a user's operation";
}

/* What sets `one` apart from `other`, or "". */
static struct phrase difference(const struct intent *one, const struct intent *other) {
    struct phrase phrase = {""};
    if (strncmp(one->name, other->name, NAME_BYTES) != 0)
        (void)snprintf(phrase.text, sizeof phrase.text, "%.*s", NAME_BYTES, one->name);
    else if (one->root != other->root)
        (void)snprintf(phrase.text, sizeof phrase.text, "%s with root %d", one->name, one->root);
    else if (one->op != other->op && one->op != UNKNOWN && other->op != UNKNOWN)
        (void)snprintf(phrase.text, sizeof phrase.text, "%s with %s", one->name, op_name(one->op));
    else if (blocks_differ(one->block, other->block))
        (void)snprintf(phrase.text, sizeof phrase.text, "%s with %.100s", one->name,
                       block_phrase(one->block).text);
    return phrase;
}

static enum task_result compare(struct task *task) {
    struct comparison *comparison = container_of(task, struct comparison, task);
    const struct intent *own = &comparison->own, *theirs = &comparison->theirs;
    if (!comparison->latch.error && difference(own, theirs).text[0])
        finding_report(FINDING_FATAL, own->site,
                       "the collectives on %s disagree: rank %d calls %s here, but rank %d calls %s at %s",
                       comm_phrase(comparison->comm).text, comparison->comm->rank,
                       difference(own, theirs).text, comparison->previous, difference(theirs, own).text,
                       site_describe(theirs->site).text);
    struct request *request = comparison->request;
    free(comparison);
    request_finish(request, MPI_SUCCESS);
    return TASK_DONE;
}

void collective_check(const char *name, uint64_t site, const struct call_facts *facts) {
    struct comm *comm = facts->comm;
    if (comm_is_inter(comm))
        return;
    struct intent own = {.site = site,
                         .root = facts->root,
                         .op = facts->op ? (int)facts->op->code : UNKNOWN,
                         .block = common_block(name, site, facts)};
    if (comm->size == 1)
        return;
    memcpy(own.name, name, strnlen(name, NAME_BYTES - 1));
    struct lane *lane = comm->context->lane;
    struct request *request = request_new(lane, comm->context, NULL, NULL);
    struct comparison *comparison = memory_alloc(sizeof *comparison);
    *comparison = (struct comparison){.task.run = compare,
                                      .request = request,
                                      .comm = comm,
                                      .previous = (comm->rank + comm->size - 1) % comm->size,
                                      .own = own};

    struct envelope envelope = comm_envelope(comm, (comm->rank + 1) % comm->size, tag_in(TAGS_CHECKER, 0));
    struct pattern pattern = comm_pattern(comm, comparison->previous, envelope.tag);
    latch_open(&comparison->latch, &comparison->task);
    latch_send(&comparison->latch, &envelope, cursor_of_bytes(&comparison->own, sizeof own));
    latch_receive(&comparison->latch, &pattern, cursor_of_bytes(&comparison->theirs, sizeof own));
    if (latch_seal(&comparison->latch, lane))
        compare(&comparison->task);
    /* A blocking collective may wait for every rank, so it can be stopped before it does harm. */
    if (facts->form == FORM_BLOCKING && facts->flow != FLOW_NEIGHBORS && site_should_wait(site))
        request_wait_and_free(request, NULL);
    else
        request_free(request);
}
