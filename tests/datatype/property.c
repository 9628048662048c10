/* Random nested types, through the public calls, against their type maps. */
#include "model.h"

static void check_bounds(const struct model *model, struct random *random) {
    (void)random;
    MPI_Count size, lb, extent;
    MPI_Type_size_c(model->type, &size);
    CHECK_EQUAL(size, model->size);
    MPI_Type_get_extent_c(model->type, &lb, &extent);
    CHECK_EQUAL(lb, model->lb);
    CHECK_EQUAL(extent, model->extent);
    MPI_Type_get_true_extent_c(model->type, &lb, &extent);
    CHECK_EQUAL(lb, model->true_lb);
    CHECK_EQUAL(extent, model->true_extent);
}

static void check_packing(const struct model *model, struct random *random) {
    int count = random_below(random, 7), position = 0;
    struct arena arena = arena_new(model, count, random);
    int bytes = (int)arena.packed_bytes;
    unsigned char *expected = arena_packed(&arena), *packed = bytes_random(bytes, random);
    unsigned char *fresh = bytes_random(bytes, random), *after = arena_after_unpack(&arena, fresh, bytes);
    MPI_Pack(arena.buffer, count, model->type, packed, bytes, &position, MPI_COMM_SELF);
    CHECK_EQUAL(position, bytes);
    CHECK_BYTES(packed, expected, bytes);
    if (!arena.overlaps) {
        position = 0;
        MPI_Unpack(fresh, bytes, &position, arena.buffer, count, model->type, MPI_COMM_SELF);
        CHECK_EQUAL(position, bytes);
        CHECK_BYTES(arena.memory, after, arena.bytes);
    }
    free(expected), free(packed), free(fresh), free(after);
    arena_free(&arena);
}

static void check_external(const struct model *model, struct random *random) {
    int count = random_below(random, 4);
    struct arena arena = arena_new(model, count, random);
    MPI_Aint bytes, position = 0;
    MPI_Pack_external_size("external32", count, model->type, &bytes);
    CHECK_EQUAL(bytes, arena.packed_bytes);
    unsigned char *native = arena_packed(&arena), *expected = model_external(model, count, native);
    unsigned char *external = bytes_random(bytes, random);
    MPI_Pack_external("external32", arena.buffer, count, model->type, external, bytes, &position);
    CHECK_EQUAL(position, bytes);
    CHECK_BYTES(external, expected, bytes);
    unsigned char *after = arena_after_unpack(&arena, external, bytes);
    if (!arena.overlaps) {
        position = 0;
        MPI_Unpack_external("external32", native, bytes, &position, arena.buffer, count, model->type);
        CHECK_EQUAL(position, bytes);
        CHECK_BYTES(arena.memory, after, arena.bytes);
    }
    free(native), free(expected), free(external), free(after);
    arena_free(&arena);
}

static void check_element_counts(const struct model *model, struct random *random) {
    int elements = 0, bytes = 0, got, wanted = random_below(random, 3 * model->length + 1);
    for (int i = 0; i < wanted; i++) {
        elements += model->entries[i % model->length].kind == ENTRY_DATA;
        bytes += model->entries[i % model->length].size;
    }
    MPI_Status status = {0};
    MPI_Status_set_elements(&status, model->type, elements);
    MPI_Get_count(&status, MPI_BYTE, &got);
    CHECK_EQUAL(got, bytes);
    MPI_Get_elements(&status, model->type, &got);
    CHECK_EQUAL(got, elements);
    MPI_Get_count(&status, model->type, &got);
    CHECK_EQUAL(got, !bytes ? 0 : bytes % model->size ? MPI_UNDEFINED : bytes / model->size);
}

static void check_segments(const struct model *model, struct random *random) {
    struct arena arena = arena_new(model, 1, random);
    MPI_Count total, bytes, seen = 0, position = 0, length, within, within_bytes;
    MPIX_Type_iov_len(model->type, -1, &total, &bytes);
    CHECK_EQUAL(bytes, model->size);
    MPIX_Iov segments[9];
    do {
        MPIX_Type_iov(model->type, seen, segments, 1 + random_below(random, 9), &length);
        for (int i = 0; i < length; i++) {
            MPIX_Type_iov_len(model->type, position + segments[i].iov_len - 1, &within, &within_bytes);
            CHECK_EQUAL(within, seen++);
            CHECK_EQUAL(within_bytes, position);
            for (MPI_Aint byte = 0; byte < segments[i].iov_len; byte++)
                CHECK_EQUAL((MPI_Aint)segments[i].iov_base + byte, arena.offsets[position++]);
        }
    } while (length);
    CHECK_EQUAL(seen, total);
    CHECK_EQUAL(position, model->size);
    arena_free(&arena);
}

/* Every rank has the same random numbers, so it knows what its neighbour sends. */
static void check_transfer(const struct model *model, struct random *random) {
    int rank, ranks, count = 1 + random_below(random, 4), received;
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &ranks);
    if (!random_below(random, 8))
        count += (int)(150000 / (1 + model->size + labs(model->extent)));
    struct arena source = arena_new(model, count, random), target = arena_new(model, count, random);
    int sent = random_below(random, 4) ? count : random_below(random, count + 1),
        bytes = sent * (int)model->size;
    unsigned char *packed = arena_packed(&source), *after = arena_after_unpack(&target, packed, bytes);
    unsigned char *flat = bytes_random(bytes, random);
    bool send_packed = !random_below(random, 4), receive_packed = !random_below(random, 4) || target.overlaps;
    MPI_Datatype doomed;
    MPI_Request requests[2];
    MPI_Status statuses[2];
    MPI_Type_dup(model->type, &doomed);
    MPI_Isend(send_packed ? packed : source.buffer, send_packed ? bytes : sent,
              send_packed ? MPI_PACKED : doomed, (rank + 1) % ranks, 0, MPI_COMM_WORLD, &requests[0]);
    MPI_Irecv(receive_packed ? flat : target.buffer, receive_packed ? bytes : count,
              receive_packed ? MPI_PACKED : doomed, (rank + ranks - 1) % ranks, 0, MPI_COMM_WORLD,
              &requests[1]);
    MPI_Type_free(&doomed);
    MPI_Waitall(2, requests, statuses);
    MPI_Get_count(&statuses[1], model->type, &received);
    CHECK_EQUAL(received, model->size ? sent : 0);
    if (receive_packed)
        CHECK_BYTES(flat, packed, bytes);
    else
        CHECK_BYTES(target.memory, after, target.bytes);
    free(packed), free(after), free(flat);
    arena_free(&source);
    arena_free(&target);
}

static void bounds(void) {
    for_random_models(3000, check_bounds);
}

static void packing(void) {
    for_random_models(2000, check_packing);
}

static void external32(void) {
    for_random_models(600, check_external);
}

static void element_counts(void) {
    for_random_models(1000, check_element_counts);
}

static void segments(void) {
    for_random_models(600, check_segments);
}

static void transfer(void) {
    for_random_models(500, check_transfer);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(bounds),         CASE(packing),  CASE(external32),
                                             CASE(element_counts), CASE(segments), CASE(transfer)};
    MPI_Init(&argc, &argv);
    RUN_CASES(cases, argc, argv);
    return MPI_Finalize();
}
