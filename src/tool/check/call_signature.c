#include "tool/check/call_signature.h"

#include "op/op.h"

#include <inttypes.h>
#include <stdio.h>

static struct block block_of(const struct datatype *type, int64_t count) {
    int64_t bytes;
    if (!type || count < 0 || __builtin_mul_overflow(count, type->size, &bytes))
        return BLOCK_UNKNOWN;
    return (struct block){bytes, fingerprint_of_elements(type, count), element_of(type)};
}

struct block block_at(const struct call_data *data, int index) {
    if (data->buffer == MPI_IN_PLACE)
        return BLOCK_UNKNOWN;
    return block_of(data->types ? data->types[index] : data->type,
                    data->counts ? data->counts[index] : data->count);
}

struct phrase block_phrase(struct block block) {
    struct phrase phrase;
    if (block.element != ELEMENT_LIST)
        return data_phrase((int)block.element, block.bytes);
    (void)snprintf(phrase.text, sizeof phrase.text, "counts that come to %" PRId64 " bytes (checksum %04x)",
                   block.bytes, (unsigned)(block.fingerprint >> 48));
    return phrase;
}

/* Unsigned, since the counts have not been checked yet. */
static struct block list_block(const struct call_data *data) {
    if (!data->type)
        return BLOCK_UNKNOWN;
    uint64_t total = 0, sizes = 0;
    for (int i = 0; i < data->blocks; i++) {
        uint64_t bytes = (uint64_t)data->counts[i] * (uint64_t)data->type->size;
        total += bytes;
        sizes = (sizes + bytes + 1) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return (struct block){(int64_t)total, sizes | 1, ELEMENT_LIST};
}

/* Both groups of an intercommunicator reduce vectors of one length, which each divides in its own way. */
static struct block whole_vector(const struct call_facts *facts) {
    const struct call_data *data = &facts->receive;
    uint64_t count = 0;
    for (int i = 0; i < facts->comm->size; i++)
        count += (uint64_t)(data->counts ? data->counts[i] : data->count);
    return block_of(data->type, (int64_t)count);
}

static void compare_own_blocks(const struct intent *intent, const struct block *sent,
                               const struct block *received, const char *whom) {
    if (blocks_differ(sent, received))
        finding_report(FINDING_FATAL, intent->site, "%s sends %s for %s, but receives %s", intent->name,
                       block_phrase(*sent).text, whom, block_phrase(*received).text);
}

static bool has_one_count(const struct call_facts *facts) {
    return facts->send.type == facts->receive.type && facts->send.count == facts->receive.count;
}

/* The block that is the same on all ranks of this group, if the collective has one. */
static struct block common_block(const struct intent *intent, const struct call_facts *facts) {
    bool is_inter = comm_is_inter(facts->comm);
    if (facts->flow == FLOW_NEIGHBORS || facts->shape == SHAPE_PAIRS)
        return BLOCK_UNKNOWN;
    if (is_inter && facts->scatters_result)
        return whole_vector(facts);
    if (facts->shape == SHAPE_SAME_LIST) {
        struct block sent = block_at(&facts->send, facts->comm->rank);
        struct block received = is_inter ? BLOCK_UNKNOWN : block_at(&facts->receive, facts->comm->rank);
        compare_own_blocks(intent, &sent, &received, "itself");
        return list_block(&facts->receive);
    }
    struct block sent = collective_sends(facts) ? block_at(&facts->send, 0) : BLOCK_UNKNOWN;
    if (sent.bytes != UNKNOWN && (is_inter || has_one_count(facts)))
        return sent;
    bool receives = collective_receives(facts) || facts->has_no_first_result;
    struct block received = receives ? block_at(&facts->receive, 0) : BLOCK_UNKNOWN;
    compare_own_blocks(intent, &sent, &received, "each rank");
    return sent.bytes != UNKNOWN ? sent : received;
}

static int root_of(const struct call_facts *facts) {
    if (facts->flow != FLOW_TO_ROOT && facts->flow != FLOW_FROM_ROOT)
        return NO_ROOT;
    return facts->root >= 0 ? facts->root : facts->root == MPI_ROOT ? ROOT_IS_HERE : ROOT_IS_BESIDE;
}

void intent_describe(struct intent *intent, const char *name, uint64_t site, const struct call_facts *facts) {
    memcpy(intent->name, name, COLLECTIVE_NAME_BYTES);
    intent->site = site;
    intent->root = root_of(facts);
    intent->op = facts->op && intent->root != ROOT_IS_BESIDE ? (int)facts->op->code : UNKNOWN;
    intent->block = common_block(intent, facts);
}

static struct phrase call_with(const struct intent *intent, const char *argument) {
    struct phrase phrase;
    (void)snprintf(phrase.text, sizeof phrase.text, "calls %.*s%s%.140s", COLLECTIVE_NAME_BYTES, intent->name,
                   argument ? " with " : "", argument ? argument : "");
    return phrase;
}

struct phrase root_phrase(const struct intent *intent) {
    char root[32];
    (void)snprintf(root, sizeof root, "root %d", intent->root);
    return call_with(intent, intent->root >= 0              ? root
                             : intent->root == ROOT_IS_HERE ? "root MPI_ROOT"
                                                            : "root MPI_PROC_NULL");
}

static struct phrase op_phrase(const struct intent *intent) {
    bool is_predefined = intent->op >= 0 && intent->op < OP_USER;
    return call_with(intent, is_predefined ? op_describe(op_predefined((enum op_code)intent->op))
                                           : "a user's operation");
}

static struct phrase data_argument_phrase(const struct intent *intent) {
    return call_with(intent, block_phrase(intent->block).text);
}

static struct phrase name_phrase(const struct intent *intent) {
    return call_with(intent, NULL);
}

/* Between groups, a rooted call has ranks on one side that name the root, and none on the other. */
static bool roots_differ(const struct intent *own, const struct intent *theirs, bool is_remote) {
    bool is_rooted = own->root != NO_ROOT;
    if (is_remote)
        return is_rooted && (own->root < 0) == (theirs->root < 0);
    return own->root != theirs->root && (own->root >= 0 || theirs->root >= 0);
}

void intents_compare(struct comm *comm, const struct intent *own, const struct intent *theirs, int other,
                     bool is_remote) {
    /* Only in a reduction do two groups have the same block; other sizes are compared in pairs. */
    bool shares_block = !is_remote || (own->op != UNKNOWN && theirs->op != UNKNOWN);
    struct phrase (*describe)(const struct intent *) = NULL;
    if (memcmp(own->name, theirs->name, COLLECTIVE_NAME_BYTES) != 0)
        describe = name_phrase;
    else if (roots_differ(own, theirs, is_remote))
        describe = root_phrase;
    else if (own->op != theirs->op && own->op != UNKNOWN && theirs->op != UNKNOWN)
        describe = op_phrase;
    else if (shares_block && blocks_differ(&own->block, &theirs->block))
        describe = data_argument_phrase;
    if (describe)
        intents_report(comm, own, describe(own).text, theirs, describe(theirs).text, other, is_remote);
}

void intents_report(struct comm *comm, const struct intent *own, const char *own_deed,
                    const struct intent *theirs, const char *their_deed, int other, bool is_remote) {
    finding_report(FINDING_FATAL, own->site,
                   "the collectives on %s disagree: rank %d %s here, but %srank %d %s at %s",
                   comm_phrase(comm).text, comm->rank, own_deed, is_remote ? "remote " : "", other,
                   their_deed, site_describe(theirs->site).text);
}
