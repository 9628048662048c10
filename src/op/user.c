#include "op/user.h"

#include "base/memory.h"
#include "object/error.h"
#include "object/tolerate.h"

#include <limits.h>
#include <stdlib.h>

enum { SCRATCH_BYTES = 64 * KIB };

/* One of the three functions is set. */
struct user_op {
    struct op op;
    MPI_User_function *plain;
    MPI_User_function_c *large;
    MPIX_User_function_x *with_state;
    MPIX_Destructor_function *destructor;
    void *state;
};

static void user_op_destroy(struct object *object) {
    struct user_op *user = container_of(object, struct user_op, op.object);
    object_retire(object);
    if (user->destructor)
        user->destructor(user->state);
    free(user);
}

static const struct object_class user_op_class = {.kind = KIND_OP, .destroy = user_op_destroy};

static int user_op_new(struct user_op model, int commute, struct op **op) {
    struct user_op *user = memory_copy(&model, sizeof model);
    user->op.code = OP_USER;
    user->op.commutative = commute != 0;
    object_init(&user->op.object, &user_op_class);
    *op = &user->op;
    return MPI_SUCCESS;
}

int op_create(MPI_User_function *plain, MPI_User_function_c *large, int commute, struct op **op) {
    return user_op_new((struct user_op){.plain = plain, .large = large}, commute, op);
}

int op_create_with_state(MPIX_User_function_x *function, MPIX_Destructor_function *destructor, int commute,
                         void *state, struct op **op) {
    return user_op_new((struct user_op){.with_state = function, .destructor = destructor, .state = state},
                       commute, op);
}

int op_commutative(struct op *op, int *commute) {
    *commute = op->commutative;
    return MPI_SUCCESS;
}

int op_reduce_local(const void *in, void *inout, int64_t count, struct datatype *type, struct op *op) {
    if (in == MPI_IN_PLACE || inout == MPI_IN_PLACE) /* the entry point has refused it if there is data */
        tolerate("an empty buffer is MPI_IN_PLACE");
    TRY(op_check(op, type));
    if (!count || !type->size)
        return MPI_SUCCESS;
    if (in == inout)
        return error_new(MPI_ERR_BUFFER, "inbuf and inoutbuf are the same buffer");
    op_reduce(op, in, inout, count, type);
    return MPI_SUCCESS;
}

static void user_call(const struct user_op *user, const void *in, void *inout, int64_t count,
                      const struct datatype *type) {
    MPI_Datatype handle = handle_as(MPI_Datatype, object_handle(&type->object));
    if (user->with_state) {
        user->with_state((void *)in, inout, count, handle, user->state);
    } else if (user->large) {
        user->large((void *)in, inout, &(MPI_Count){count}, &handle);
    } else {
        for (int64_t done = 0; done < count; done += INT_MAX)
            user->plain(address_add(in, done * type->extent), address_add(inout, done * type->extent),
                        &(int){(int)min64(count - done, INT_MAX)}, &(MPI_Datatype){handle});
    }
}

static void elements_copy(void *to, const void *from, int64_t count, struct datatype *type) {
    struct cursor target = cursor_of(to, count, type), source = cursor_of(from, count, type);
    cursor_copy(&target, &source, source.bytes);
}

/* The user's function overwrites its right operand, so that one goes through scratch memory. Swapping the
 * operands of a commutative operation instead could give two ranks different bits. */
static void reduce_onto_left(const struct user_op *user, void *left, const void *right, int64_t count,
                             struct datatype *type) {
    int64_t step = min64(count, max64(SCRATCH_BYTES / max64(labs(type->extent), 1), 1));
    struct span span = datatype_span(type, step);
    /* Functions that assign whole structures also touch the padding. */
    int64_t margin = round_up(labs(type->extent) < SCRATCH_BYTES ? labs(type->extent) : 0, CACHE_LINE);
    char *memory = memory_alloc((size_t)span.bytes + 2 * (size_t)margin + CACHE_LINE);
    void *scratch = address_add(memory, margin - (span.low & -(int64_t)CACHE_LINE));
    for (int64_t done = 0; done < count; done += step) {
        int64_t elements = min64(step, count - done), offset = done * type->extent;
        elements_copy(scratch, address_add(right, offset), elements, type);
        user_call(user, address_add(left, offset), scratch, elements, type);
        elements_copy(address_add(left, offset), scratch, elements, type);
    }
    free(memory);
}

void op_reduce_user(struct op *op, const void *left, const void *right, void *out, int64_t count,
                    struct datatype *type) {
    const struct user_op *user = container_of(op, struct user_op, op);
    if (!count)
        return;
    if (out == left) {
        reduce_onto_left(user, out, right, count, type);
        return;
    }
    if (out != right)
        elements_copy(out, right, count, type);
    user_call(user, left, out, count, type);
}
