#include "datatype/signature.h"

#include <stdlib.h>

struct member {
    const struct datatype *type;
    int64_t start[MEASURE_LIMIT];
};

/* No member is empty. One more entry holds the totals. */
struct signature {
    int64_t length;
    struct member members[];
};

static int64_t basic_measure(const struct datatype *basic, enum measure measure) {
    return measure == MEASURE_BYTES ? basic->size : measure == MEASURE_ELEMENTS ? 1 : basic->external_size;
}

static const struct member *member_at(const struct signature *signature, int64_t amount,
                                      enum measure measure) {
    const struct member *first = signature->members;
    for (int64_t length = signature->length; length > 1; length -= length / 2)
        if (first[length / 2].start[measure] <= amount)
            first += length / 2;
    return first;
}

int64_t signature_convert(const struct datatype *type, int64_t amount, enum measure from, enum measure to,
                          bool *exact) {
    int64_t result = 0;
    while (amount && type->signature) {
        const int64_t *period = type->signature->members[type->signature->length].start;
        result += amount / period[from] * period[to];
        amount %= period[from];
        const struct member *member = member_at(type->signature, amount, from);
        result += member->start[to];
        amount -= member->start[from];
        type = member->type;
    }
    if (amount && type->size) {
        result += amount / basic_measure(type->element, from) * basic_measure(type->element, to);
        amount %= basic_measure(type->element, from);
    }
    if (exact)
        *exact = amount == 0;
    return result;
}

void signature_visit(const struct datatype *type, int64_t position, int64_t bytes, signature_visitor *visit,
                     void *context) {
    const struct signature *signature = type->signature;
    if (!bytes)
        return;
    if (!signature) {
        visit(context, type->element, bytes / type->element->size);
        return;
    }
    const struct member *end = &signature->members[signature->length];
    position %= end->start[MEASURE_BYTES];
    const struct member *member = member_at(signature, position, MEASURE_BYTES);
    for (int64_t skip = position - member->start[MEASURE_BYTES]; bytes; skip = 0) {
        int64_t piece = min64(bytes, member[1].start[MEASURE_BYTES] - member->start[MEASURE_BYTES] - skip);
        signature_visit(member->type, skip, piece, visit, context);
        bytes -= piece;
        if (++member == end)
            member = signature->members;
    }
}

struct signature *signature_new(int64_t length, const int64_t *counts, struct datatype *const *types) {
    struct signature *signature = calloc(1, sizeof *signature + ((size_t)length + 1) * sizeof(struct member));
    if (!signature)
        return NULL;
    for (int64_t i = 0; i < length; i++) {
        if (!counts[i] || !types[i]->size)
            continue;
        struct member *member = &signature->members[signature->length++];
        member->type = types[i];
        for (enum measure measure = 0; measure < MEASURE_LIMIT; measure++)
            member[1].start[measure] =
                member->start[measure] + counts[i] * signature_measure(types[i], measure);
    }
    return signature;
}
