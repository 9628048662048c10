#include "datatype/signature.h"

#include "base/memory.h"

#include <stdlib.h>

enum { LEVELS_ON_STACK = 8 };

struct signature_member {
    const struct datatype *type;
    int64_t start[MEASURE_LIMIT];
};

/* No member is empty. One more entry holds the totals. */
struct signature {
    int64_t length;
    int depth; /* how many levels of signatures lie below it */
    struct signature_member members[];
};

static int64_t basic_measure(const struct datatype *basic, enum measure measure) {
    return measure == MEASURE_BYTES ? basic->size : measure == MEASURE_ELEMENTS ? 1 : basic->external_size;
}

static const struct signature_member *member_at(const struct signature *signature, int64_t amount,
                                                enum measure measure) {
    const struct signature_member *first = signature->members;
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
        const struct signature_member *member = member_at(type->signature, amount, from);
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

/* What is left to visit of one signature: `bytes`, from `skip` bytes into `member` on. */
struct visit_level {
    const struct signature *signature;
    const struct signature_member *member;
    int64_t skip, bytes;
};

static struct visit_level level_at(const struct signature *signature, int64_t position, int64_t bytes) {
    position %= signature->members[signature->length].start[MEASURE_BYTES];
    const struct signature_member *member = member_at(signature, position, MEASURE_BYTES);
    return (struct visit_level){signature, member, position - member->start[MEASURE_BYTES], bytes};
}

static void visit_levels(struct visit_level *levels, signature_visitor *visit, void *context) {
    for (int top = 0; top >= 0;) {
        struct visit_level *level = &levels[top];
        if (!level->bytes) {
            top--;
            continue;
        }
        const struct signature_member *member = level->member, *first = level->signature->members;
        int64_t skip = level->skip;
        int64_t piece =
            min64(level->bytes, member[1].start[MEASURE_BYTES] - member->start[MEASURE_BYTES] - skip);
        level->member = member + 1 == first + level->signature->length ? first : member + 1;
        level->skip = 0;
        level->bytes -= piece;
        if (member->type->signature)
            levels[++top] = level_at(member->type->signature, skip, piece);
        else
            visit(context, member->type->element, piece / member->type->element->size);
    }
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
    struct visit_level few[LEVELS_ON_STACK], *levels = few;
    if (signature->depth >= LEVELS_ON_STACK)
        levels = memory_resize(NULL, (size_t)signature->depth + 1, sizeof *levels);
    levels[0] = level_at(signature, position, bytes);
    visit_levels(levels, visit, context);
    if (levels != few)
        free(levels);
}

struct signature *signature_new(int64_t length, const int64_t *counts, struct datatype *const *types) {
    struct signature *signature =
        calloc(1, sizeof *signature + ((size_t)length + 1) * sizeof(struct signature_member));
    if (!signature)
        return NULL;
    for (int64_t i = 0; i < length; i++) {
        if (!counts[i] || !types[i]->size)
            continue;
        struct signature_member *member = &signature->members[signature->length++];
        member->type = types[i];
        if (types[i]->signature && types[i]->signature->depth >= signature->depth)
            signature->depth = types[i]->signature->depth + 1;
        for (enum measure measure = 0; measure < MEASURE_LIMIT; measure++)
            member[1].start[measure] =
                member->start[measure] + counts[i] * signature_measure(types[i], measure);
    }
    return signature;
}
