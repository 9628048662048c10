/* Checks of the buffers of operations in flight: one that is being sent keeps its content, and no two
 * receives share memory. */
#include "base/settings.h"
#include "datatype/device_type.h"
#include "tool/check/parts.h"

#include <search.h>

/* When sampling cannot afford the checksum of a whole buffer, a few evenly spaced pieces are summed. */
enum { PIECE_BYTES = 1024, FEW_PIECES = 16, LANES_OF_SUM = 4 };

/* The receive buffers in use, which are disjoint. */
static struct mutex lock;
static void *receive_tree;

static uint64_t checksum_piece(struct cursor data, uint64_t sum) {
    uint64_t words[PIECE_BYTES / 8 + LANES_OF_SUM], sums[LANES_OF_SUM] = {sum};
    int64_t bytes = min64(PIECE_BYTES, cursor_left(&data));
    cursor_pack(&data, words, bytes);
    memset((char *)words + bytes, 0, sizeof sums);
    for (int64_t i = 0; i * 8 < bytes; i += LANES_OF_SUM)
        for (int lane = 0; lane < LANES_OF_SUM; lane++)
            sums[lane] =
                ((sums[lane] << 23 | sums[lane] >> 41) ^ words[i + lane]) * UINT64_C(0x9e3779b97f4a7c15);
    return sums[0] + 3 * sums[1] + 5 * sums[2] + 7 * sums[3];
}

/* What the operation reads, as a list. */
static const struct call_data *blocks_sent(const struct tracked_operation *operation, int *count) {
    bool is_replaced = operation->receive.type && operation->receive.buffer == operation->send.buffer;
    *count = operation->inputs ? operation->inputs->block_count : operation->send.type && !is_replaced;
    return operation->inputs ? operation->inputs->blocks : &operation->send;
}

static int64_t choose_step(const struct call_data *blocks, int count, struct budget *budget) {
    int64_t bytes = 0;
    for (int i = 0; i < count; i++)
        bytes += blocks[i].count * blocks[i].type->size;
    if (settings.check_every_call ||
        sampled(SAMPLED_CHECKSUM, bytes <= (int64_t)FEW_PIECES * PIECE_BYTES ||
                                      budget_affords(budget, bytes / BYTES_SUMMED_PER_UNIT)))
        return PIECE_BYTES;
    return bytes / FEW_PIECES;
}

static uint64_t checksum_block(const struct call_data *block, int64_t step, uint64_t sum) {
    struct device_types held;
    device_types_begin(&held);
    struct cursor data =
        cursor_of(block->buffer, block->count, device_types_add(&held, block->buffer, block->type));
    for (; data.position < data.bytes; data.position += step)
        sum = checksum_piece(data, sum);
    data.position = data.bytes - PIECE_BYTES;
    sum = step > PIECE_BYTES && data.position > 0 ? checksum_piece(data, sum) : sum;
    device_types_end(&held, MPI_SUCCESS); /* if the driver fails, the call itself says so */
    return sum;
}

static uint64_t checksum_of(const struct tracked_operation *operation) {
    int count;
    const struct call_data *blocks = blocks_sent(operation, &count);
    uint64_t sum = 0;
    for (int i = 0; i < count; i++)
        sum = checksum_block(&blocks[i], operation->checksum_step, sum);
    return sum;
}

static uint64_t checksum_arrays(const struct collective_inputs *inputs) {
    uint64_t sum = 0;
    for (const struct call_array *array = inputs->arrays; array < inputs->arrays + inputs->array_count;
         array++)
        for (struct cursor data = cursor_of_bytes(array->address, (int64_t)array->bytes);
             data.position < data.bytes; data.position += PIECE_BYTES)
            sum = checksum_piece(data, sum);
    return sum;
}

/* A binding may pass copies, which end with the call. */
void buffers_take_arrays(struct tracked_operation *operation, const struct call_frame *frame) {
    struct collective_inputs *inputs = operation->inputs;
    if (site_of_address(frame->return_address) == SITE_IN_BINDING)
        return;
    inputs->array_count = frame->facts.array_count;
    memcpy(inputs->arrays, frame->arrays, sizeof inputs->arrays);
    inputs->array_checksum = checksum_arrays(inputs);
}

/* 0 if they overlap. */
static int ranges_compare(struct address_range left, struct address_range right) {
    return left.end <= right.first ? -1 : left.first >= right.end;
}

static int by_place(const void *left, const void *right) {
    return ranges_compare(((const struct tracked_operation *)left)->range,
                          ((const struct tracked_operation *)right)->range);
}

/* Buffers with gaps may interleave, so only their first run of bytes stands for them. */
static struct address_range first_run(const struct call_data *data) {
    struct iovec run = {0};
    if (data->type) {
        struct cursor cursor = cursor_of(data->buffer, data->count, data->type);
        cursor_runs(&cursor, cursor.bytes, &run, 1);
    }
    return (struct address_range){(uintptr_t)run.iov_base, (uintptr_t)run.iov_base + run.iov_len};
}

/* Sets the operation's range, and returns false if it receives nothing. */
static bool find_receive_range(struct tracked_operation *operation) {
    struct address_range received = operation->range = first_run(&operation->receive);
    if (received.end <= received.first)
        return false;
    struct address_range sent = first_run(&operation->send);
    if (ranges_compare(sent, received) == 0 && !strstr(operation->name, "_replace") &&
        finding_is_new(TOLERATED, operation->site))
        finding_report(FINDING_WARNING, operation->site,
                       "%s is outside the standard: its send and receive buffers overlap", operation->name);
    return true;
}

/* Returns whether the buffer is free, and with `keeps` takes it if so. */
static bool claim_receive(struct tracked_operation *operation, bool keeps) {
    mutex_lock(&lock);
    struct tracked_operation **node =
        keeps ? tsearch(operation, &receive_tree, by_place) : tfind(operation, &receive_tree, by_place);
    const struct tracked_operation *other = node && *node != operation ? *node : NULL;
    const char *other_name = other ? other->name : NULL;
    uint64_t other_site = other ? other->site : 0;
    mutex_unlock(&lock);
    if (other_name && finding_is_new(BUFFERS_OVERLAP, operation->site))
        finding_report(FINDING_ERROR, operation->site,
                       "the buffer of this %s overlaps that of the %s at %s, which has not been completed",
                       operation->name, other_name, site_describe(other_site).text);
    return node && !other_name;
}

void buffers_check_receive(const struct tracked_operation *operation) {
    struct tracked_operation copy = *operation;
    if (find_receive_range(&copy))
        claim_receive(&copy, false);
}

void buffers_take(struct tracked_operation *operation, struct budget *budget) {
    int count;
    const struct call_data *blocks = blocks_sent(operation, &count);
    operation->has_checksum = count > 0 || operation->inputs;
    if (operation->has_checksum) {
        operation->checksum_step = choose_step(blocks, count, budget);
        operation->checksum = checksum_of(operation);
    }
    operation->is_in_tree = find_receive_range(operation) && claim_receive(operation, true);
}

void buffers_return(struct tracked_operation *operation, bool is_checked) {
    mutex_lock(&lock);
    bool has_checksum = operation->has_checksum;
    if (operation->is_in_tree)
        tdelete(operation, &receive_tree, by_place);
    operation->has_checksum = operation->is_in_tree = false;
    mutex_unlock(&lock);
    if (!is_checked || !has_checksum)
        return;
    if (checksum_of(operation) != operation->checksum && finding_is_new(BUFFER_CHANGED, operation->site))
        finding_report(FINDING_ERROR, operation->site,
                       "the buffer of this %s was changed before its request was completed", operation->name);
    if (operation->inputs && checksum_arrays(operation->inputs) != operation->inputs->array_checksum &&
        finding_is_new(ARRAY_CHANGED, operation->site))
        finding_report(FINDING_WARNING, operation->site,
                       "%s is outside the standard: an array of counts, displacements or types was changed "
                       "before its request was completed",
                       operation->name);
}
