#include "op/on_device.h"

#include "base/memory.h"
#include "datatype/device_copy.h"

#include <stdlib.h>

enum { LEFT, RIGHT, OUT, OPERAND_COUNT };
enum { HOST_PIECE_BYTES = 2 * 1024 * 1024, DEVICE_PIECE_BYTES = 16 * 1024 * 1024 };

_Static_assert((int)KERNEL_SUM == OP_SUM && (int)KERNEL_LAND == OP_LAND && (int)KERNEL_BXOR == OP_BXOR,
               "an operation's code names its kernel");

/* Its size is 0 if there is none. */
static struct device_kernel kernel_of(const struct op *op, const struct datatype *element) {
    if (op->code > OP_BXOR || (element->family == FAMILY_COMPLEX && op->code != OP_SUM))
        return (struct device_kernel){0};
    enum primitive primitive = element->primitive;
    bool is_real = primitive == PRIMITIVE_FLOAT32 || primitive == PRIMITIVE_FLOAT64;
    bool is_signed = primitive <= PRIMITIVE_INT64;
    bool is_unsigned = primitive >= PRIMITIVE_UINT8 && primitive <= PRIMITIVE_UINT64;
    bool orders = op->code == OP_MIN || op->code == OP_MAX;
    return (struct device_kernel){(uint8_t)op->code,
                                  is_real               ? 'f'
                                  : is_signed && orders ? 's'
                                                        : 'u',
                                  is_real || is_signed || is_unsigned ? (uint8_t)primitive_size(primitive)
                                                                      : 0};
}

struct device *op_device(const struct op *op, const struct datatype *type) {
    return type->original && kernel_of(op, type->element).size ? device_type_of(type)->device : NULL;
}

static void advance_all(struct device_cursor *operands, int64_t bytes) {
    for (int i = 0; i < OPERAND_COUNT; i++)
        operands[i].cursor.position += bytes;
}

static bool kernel_reaches(const struct device_cursor *operand, const struct device *device, int size) {
    return operand->device == device && !operand->cursor.type &&
           (uintptr_t)device_cursor_address(operand) % (unsigned)size == 0;
}

/* An operand that the kernel cannot take where it is passes through the device's scratch memory. */
static int reduce_on_device(struct device *device, struct device_kernel kernel,
                            struct device_cursor *operands, int64_t bytes) {
    struct device_work work;
    struct device_cursor scratch[OPERAND_COUNT] = {0};
    int64_t most = bytes;
    device_work_begin(&work, device);
    for (int i = 0; i < OPERAND_COUNT; i++) {
        if (kernel_reaches(&operands[i], device, kernel.size))
            continue;
        most = min64(bytes, DEVICE_PIECE_BYTES);
        scratch[i] = (struct device_cursor){
            cursor_of_bytes(device_work_memory(&work, MEMORY_ON_DEVICE, most), most), device};
    }
    for (int64_t piece; !work.error && (piece = min64(bytes, most)) > 0; bytes -= piece) {
        char *at[OPERAND_COUNT];
        for (int i = 0; i < OPERAND_COUNT; i++) {
            at[i] = device_cursor_address(scratch[i].device ? &scratch[i] : &operands[i]);
            if (scratch[i].device && i != OUT && !work.error)
                work.error = device_cursor_copy(scratch[i], operands[i], piece);
        }
        device_work_reduce(&work, kernel, at[LEFT], at[RIGHT], at[OUT], piece);
        device_work_wait(&work);
        if (scratch[OUT].device && !work.error)
            work.error = device_cursor_copy(operands[OUT], scratch[OUT], piece);
        advance_all(operands, piece);
    }
    return device_work_end(&work);
}

static int reduce_on_host(const struct op *op, const struct datatype *element, struct device_cursor *operands,
                          int64_t bytes) {
    int64_t most = min64(bytes, HOST_PIECE_BYTES / element->size * element->size);
    char *memory = memory_alloc(2 * (size_t)most);
    struct device_cursor left = {cursor_of_bytes(memory, most), NULL},
                         right = {cursor_of_bytes(memory + most, most), NULL};
    int error = MPI_SUCCESS;
    for (int64_t piece; !error && (piece = min64(bytes, most)) > 0; bytes -= piece) {
        error = device_cursor_copy(left, operands[LEFT], piece);
        if (error || (error = device_cursor_copy(right, operands[RIGHT], piece)))
            break;
        op_accumulate(op, memory, &(struct cursor){memory + most, NULL, 0, piece}, piece, element);
        error = device_cursor_copy(operands[OUT], right, piece);
        advance_all(operands, piece);
    }
    free(memory);
    return error;
}

static struct device *device_among(const struct device_cursor *operands) {
    return operands[OUT].device     ? operands[OUT].device
           : operands[RIGHT].device ? operands[RIGHT].device
                                    : operands[LEFT].device;
}

static int reduce_predefined(const struct op *op, const struct datatype *element,
                             struct device_cursor *operands, int64_t bytes) {
    struct device *device = device_among(operands);
    struct device_kernel kernel = kernel_of(op, element);
    if (device && kernel.size && device_has_kernel(device, kernel))
        return reduce_on_device(device, kernel, operands, bytes);
    return reduce_on_host(op, element, operands, bytes);
}

static int reduce_staged(struct op *op, const void *left, const void *right, void *out, int64_t count,
                         struct datatype *type) {
    struct staging_buffer staged[OPERAND_COUNT] = {0};
    const void *buffers[] = {left, right, out};
    int result = out == right ? RIGHT : out == left ? LEFT : OUT, error = MPI_SUCCESS;
    for (int i = 0; !error && i < (result == OUT ? OPERAND_COUNT : OUT); i++)
        error = staging_buffer_open(&staged[i], buffers[i], count, type);
    if (!error) {
        op_reduce_into(op, staged[LEFT].buffer, staged[RIGHT].buffer, staged[result].buffer, count,
                       type->original);
        error = staging_buffer_write_back(&staged[result]);
    }
    for (int i = 0; i < OPERAND_COUNT; i++)
        staging_buffer_close(&staged[i]);
    return error;
}

void op_reduce_on_device(struct op *op, const void *left, const void *right, void *out, int64_t count,
                         struct datatype *type) {
    struct device_cursor operands[] = {cursor_locate(cursor_of(left, count, type)),
                                       cursor_locate(cursor_of(right, count, type)),
                                       cursor_locate(cursor_of(out, count, type))};
    if (!device_among(operands))
        op_reduce_into(op, left, right, out, count, type->original);
    else if (op->code == OP_USER)
        device_note_failure(reduce_staged(op, left, right, out, count, type));
    else
        device_note_failure(reduce_predefined(op, type->element, operands, count * type->size));
}

void op_accumulate_on_device(const struct op *op, const void *packed, struct cursor *target, int64_t bytes,
                             const struct datatype *element) {
    struct device_cursor values = cursor_locate(*target);
    struct device_cursor operands[] = {{cursor_of_bytes(packed, bytes), NULL}, values, values};
    device_note_failure(reduce_predefined(op, element, operands, bytes));
    target->position += bytes;
}
