#include "model.h"

enum { MOST_BLOCKS = 20, MOST_DIMENSIONS = 3, MOST_ENTRIES = 1500, WIDEST = 20000, MARGIN = 64 };

static int between(struct random *random, int low, int high) {
    return low + random_below(random, high - low + 1);
}

static MPI_Aint least(MPI_Aint a, MPI_Aint b) {
    return a < b ? a : b;
}

static MPI_Aint most(MPI_Aint a, MPI_Aint b) {
    return a > b ? a : b;
}

static void add(struct model *model, enum entry_kind kind, int size, MPI_Aint at) {
    if ((model->length & (model->length + 1)) == 0)
        model->entries = realloc(model->entries, 2 * ((size_t)model->length + 1) * sizeof *model->entries);
    model->entries[model->length++] = (struct entry){kind, size, at};
}

static void add_copies(struct model *model, const struct model *old, MPI_Aint at, int copies,
                       bool only_data) {
    for (int copy = 0; copy < copies; copy++)
        for (const struct entry *entry = old->entries; entry < old->entries + old->length; entry++)
            if (!only_data || entry->kind == ENTRY_DATA)
                add(model, entry->kind, entry->size, at + copy * old->extent + entry->at);
}

static void add_markers(struct model *model, MPI_Aint lb, MPI_Aint extent) {
    add(model, ENTRY_LB, 0, lb);
    add(model, ENTRY_UB, 0, lb + extent);
}

static void measure(struct model *model, bool padded) {
    MPI_Aint low[4] = {INT64_MAX, INT64_MAX, INT64_MAX, INT64_MAX};
    MPI_Aint high[4] = {INT64_MIN, INT64_MIN, INT64_MIN, INT64_MIN}, alignment = 1;
    for (const struct entry *entry = model->entries; entry < model->entries + model->length; entry++) {
        low[entry->kind] = least(low[entry->kind], entry->at);
        high[entry->kind] = most(high[entry->kind], entry->at + entry->size);
        alignment = most(alignment, entry->size);
        model->size += entry->size;
    }
    if (model->size) {
        model->true_lb = low[ENTRY_DATA];
        model->true_extent = high[ENTRY_DATA] - low[ENTRY_DATA];
    }
    if (model->size || low[ENTRY_PADDING] != INT64_MAX) {
        model->lb = least(low[ENTRY_DATA], low[ENTRY_PADDING]);
        model->extent = most(high[ENTRY_DATA], high[ENTRY_PADDING]) - model->lb;
    }
    if (low[ENTRY_LB] != INT64_MAX) {
        model->lb = low[ENTRY_LB];
        model->extent = high[ENTRY_UB] - model->lb;
    } else if (padded && model->extent % alignment) {
        model->extent += alignment - model->extent % alignment;
        add(model, ENTRY_PADDING, 0, model->lb + model->extent);
    }
    if (!model->size && !model->lb && !model->extent && low[ENTRY_LB] == INT64_MAX)
        model->length = 0;
}

static struct model basic(struct random *random) {
    const struct {
        MPI_Datatype type;
        int size, index_at;
    } choices[] = {{MPI_CHAR, 1, 0},      {MPI_SHORT, 2, 0},      {MPI_INT, 4, 0},
                   {MPI_FLOAT, 4, 0},     {MPI_DOUBLE, 8, 0},     {MPI_INTEGER16, 16, 0},
                   {MPI_SHORT_INT, 2, 4}, {MPI_DOUBLE_INT, 8, 8}, {MPI_2INT, 4, 4}};
    int choice = random_below(random, sizeof choices / sizeof *choices);
    struct model model = {.type = choices[choice].type};
    add(&model, ENTRY_DATA, choices[choice].size, 0);
    if (choices[choice].index_at)
        add(&model, ENTRY_DATA, 4, choices[choice].index_at);
    measure(&model, true);
    return model;
}

/* Mostly small, sometimes zero, sometimes up to `limit`. */
static int some(struct random *random, int limit) {
    int roll = random_below(random, 16);
    return roll == 0 ? 0 : between(random, 1, roll < 4 ? limit : 3);
}

static void make_vector(struct model *model, const struct model *old, struct random *random) {
    int count = some(random, MOST_BLOCKS), length = some(random, 9), form = random_below(random, 3);
    int stride = random_below(random, 3) ? length + between(random, 0, 2) : between(random, -5, 5);
    MPI_Aint bytes = stride * old->extent + (form == 2 ? between(random, 0, 3) : 0);
    if (form == 0)
        MPI_Type_contiguous(length, old->type, &model->type);
    else if (form == 1)
        MPI_Type_vector(count, length, stride, old->type, &model->type);
    else
        MPI_Type_create_hvector(count, length, bytes, old->type, &model->type);
    for (int i = 0; i < (form ? count : 1); i++)
        add_copies(model, old, i * bytes, length, false);
}

static void make_indexed(struct model *model, const struct model *old, struct random *random) {
    int count = some(random, MOST_BLOCKS), lengths[MOST_BLOCKS] = {0}, places[MOST_BLOCKS] = {0};
    int same_length = some(random, 5), widest_gap = between(random, 0, 2), next = between(random, -9, 3);
    bool in_bytes = random_below(random, 2), alike = random_below(random, 2), wild = !random_below(random, 4);
    MPI_Aint offsets[MOST_BLOCKS] = {0};
    for (int i = 0; i < count; i++) {
        lengths[i] = alike ? same_length : some(random, 5);
        places[i] = wild ? between(random, -20, 20) : next;
        next += lengths[i] + between(random, widest_gap == 1, widest_gap);
        offsets[i] = places[i] * old->extent + (in_bytes ? i : 0);
        add_copies(model, old, offsets[i], lengths[i], false);
    }
    if (alike && in_bytes)
        MPI_Type_create_hindexed_block(count, same_length, offsets, old->type, &model->type);
    else if (alike)
        MPI_Type_create_indexed_block(count, same_length, places, old->type, &model->type);
    else if (in_bytes)
        MPI_Type_create_hindexed(count, lengths, offsets, old->type, &model->type);
    else
        MPI_Type_indexed(count, lengths, places, old->type, &model->type);
}

static void make_resized(struct model *model, const struct model *old, struct random *random) {
    MPI_Aint extents[] = {old->size, old->true_extent + 3, -old->true_extent, between(random, -8, 8)};
    MPI_Aint lb = between(random, -8, 8), extent = extents[random_below(random, 4)];
    MPI_Type_create_resized(old->type, lb, extent, &model->type);
    add_copies(model, old, 0, 1, true);
    add_markers(model, lb, extent);
}

struct array {
    int dimensions, order, sizes[MOST_DIMENSIONS];
    bool taken[MOST_DIMENSIONS][8];
};

static void array_add(struct model *model, const struct model *old, const struct array *array) {
    int cells = 1;
    for (int i = 0; i < array->dimensions; i++)
        cells *= array->sizes[i];
    for (int cell = 0; cell < cells; cell++) {
        bool taken = true;
        for (int step = 0, rest = cell; step < array->dimensions; step++) {
            int i = array->order == MPI_ORDER_C ? array->dimensions - 1 - step : step;
            taken &= array->taken[i][rest % array->sizes[i]];
            rest /= array->sizes[i];
        }
        add_copies(model, old, cell * old->extent, taken, true);
    }
    add_markers(model, 0, cells * old->extent);
}

static void make_subarray(struct model *model, const struct model *old, struct array *array,
                          struct random *random) {
    int subsizes[MOST_DIMENSIONS], starts[MOST_DIMENSIONS];
    for (int i = 0; i < array->dimensions; i++) {
        subsizes[i] = between(random, random_below(random, 16) > 0, array->sizes[i]);
        starts[i] = between(random, 0, array->sizes[i] - subsizes[i]);
        for (int k = 0; k < subsizes[i]; k++)
            array->taken[i][starts[i] + k] = true;
    }
    MPI_Type_create_subarray(array->dimensions, array->sizes, subsizes, starts, array->order, old->type,
                             &model->type);
}

static void make_darray(struct model *model, const struct model *old, struct array *array,
                        struct random *random) {
    const int kinds[] = {MPI_DISTRIBUTE_NONE, MPI_DISTRIBUTE_BLOCK, MPI_DISTRIBUTE_CYCLIC};
    int distributions[MOST_DIMENSIONS], arguments[MOST_DIMENSIONS], grid[MOST_DIMENSIONS], size = 1, rank = 0;
    for (int i = 0; i < array->dimensions; i++) {
        distributions[i] = kinds[random_below(random, 3)];
        grid[i] = distributions[i] == MPI_DISTRIBUTE_NONE ? 1 : between(random, 1, 3);
        int length =
            distributions[i] == MPI_DISTRIBUTE_CYCLIC ? 1 : (array->sizes[i] + grid[i] - 1) / grid[i];
        int place = random_below(random, grid[i]);
        arguments[i] = MPI_DISTRIBUTE_DFLT_DARG;
        if (random_below(random, 2))
            arguments[i] = length += between(random, 0, 2);
        size *= grid[i];
        rank = rank * grid[i] + place;
        for (int k = 0; k < array->sizes[i]; k++)
            array->taken[i][k] = k / length % grid[i] == place;
    }
    MPI_Type_create_darray(size, rank, array->dimensions, array->sizes, distributions, arguments, grid,
                           array->order, old->type, &model->type);
}

static void make_array(struct model *model, const struct model *old, struct random *random) {
    struct array array = {.dimensions = between(random, 1, MOST_DIMENSIONS)};
    array.order = random_below(random, 2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    for (int i = 0; i < array.dimensions; i++)
        array.sizes[i] = between(random, 1, 10 - 2 * array.dimensions);
    (random_below(random, 2) ? make_subarray : make_darray)(model, old, &array, random);
    array_add(model, old, &array);
}

static void make_dup(struct model *model, const struct model *old, struct random *random) {
    (void)random;
    MPI_Type_dup(old->type, &model->type);
    add_copies(model, old, 0, 1, false);
}

static struct model nested(struct random *random, int depth);

static void make_struct(struct model *model, int depth, struct random *random) {
    int count = some(random, 11), lengths[MOST_BLOCKS] = {0};
    MPI_Aint offsets[MOST_BLOCKS] = {0}, next = between(random, -16, 8);
    MPI_Datatype types[MOST_BLOCKS] = {0};
    struct model members[MOST_BLOCKS];
    for (int i = 0; i < count; i++) {
        members[i] = nested(random, random_below(random, depth));
        types[i] = members[i].type;
        lengths[i] = some(random, 5);
        offsets[i] = random_below(random, 12) ? next - members[i].true_lb : between(random, -60, 60);
        next +=
            lengths[i] * most(members[i].extent, members[i].true_extent) + most(between(random, -4, 5), 0);
        add_copies(model, &members[i], offsets[i], lengths[i], false);
        if (lengths[i] && !members[i].length)
            add(model, ENTRY_PADDING, 0, offsets[i]);
    }
    MPI_Type_create_struct(count, lengths, offsets, types, &model->type);
    for (int i = 0; i < count; i++)
        model_free(&members[i]);
}

static struct model nested(struct random *random, int depth) {
    static void (*const makers[])(struct model *, const struct model *, struct random *) = {
        make_vector, make_vector, make_indexed, make_indexed, make_resized, make_array, make_dup};
    if (!depth)
        return basic(random);
    struct model model = {.derived = true};
    int choice = random_below(random, sizeof makers / sizeof *makers + 2) - 2;
    if (choice < 0) {
        make_struct(&model, depth, random);
    } else {
        struct model old = nested(random, depth - 1);
        makers[choice](&model, &old, random);
        model_free(&old);
    }
    measure(&model, choice < 0);
    if (model.length <= MOST_ENTRIES && model.true_extent <= WIDEST && labs(model.extent) <= WIDEST)
        return model;
    model_free(&model);
    return nested(random, depth - 1);
}

struct model model_random(struct random *random) {
    struct model model = nested(random, between(random, 1, 4));
    MPI_Type_commit(&model.type);
    return model;
}

void model_free(struct model *model) {
    if (model->derived)
        MPI_Type_free(&model->type);
    free(model->entries);
}

unsigned char *bytes_random(MPI_Aint bytes, struct random *random) {
    uint64_t *words = malloc((size_t)bytes + sizeof *words);
    for (MPI_Aint i = 0; i <= bytes / 8; i++)
        words[i] = random_next(random);
    return (unsigned char *)words;
}

struct arena arena_new(const struct model *model, int count, struct random *random) {
    MPI_Aint reach = most(count - 1, 0) * model->extent,
             low = least(model->true_lb + least(reach, 0), 0) - MARGIN;
    MPI_Aint high = most(model->true_lb + model->true_extent + most(reach, 0), 0) + MARGIN;
    struct arena arena = {.memory = bytes_random(high - low, random), .bytes = (size_t)(high - low)};
    arena.buffer = arena.memory - low;
    arena.offsets = calloc((size_t)(count * model->size) + 1, sizeof *arena.offsets);
    bool *seen = calloc(arena.bytes, sizeof *seen);
    for (int i = 0; i < count; i++)
        for (const struct entry *entry = model->entries; entry < model->entries + model->length; entry++)
            for (int byte = 0; byte < entry->size; byte++) {
                MPI_Aint offset = i * model->extent + entry->at + byte;
                arena.offsets[arena.packed_bytes++] = offset;
                arena.overlaps |= seen[offset - low];
                seen[offset - low] = true;
            }
    free(seen);
    return arena;
}

void arena_free(struct arena *arena) {
    free(arena->memory);
    free(arena->offsets);
}

unsigned char *arena_packed(const struct arena *arena) {
    unsigned char *packed = malloc((size_t)arena->packed_bytes + 1);
    for (MPI_Aint i = 0; i < arena->packed_bytes; i++)
        packed[i] = arena->buffer[arena->offsets[i]];
    return packed;
}

unsigned char *arena_after_unpack(const struct arena *arena, const unsigned char *packed, MPI_Aint bytes) {
    unsigned char *memory = memcpy(malloc(arena->bytes), arena->memory, arena->bytes);
    for (MPI_Aint i = 0; i < bytes; i++)
        memory[arena->buffer - arena->memory + arena->offsets[i]] = packed[i];
    return memory;
}

unsigned char *model_external(const struct model *model, int count, const unsigned char *packed) {
    unsigned char *external = malloc((size_t)(count * model->size) + 1), *next = external;
    for (int i = 0; i < count; i++)
        for (const struct entry *entry = model->entries; entry < model->entries + model->length; entry++) {
            for (int byte = entry->size - 1; byte >= 0; byte--)
                *next++ = packed[byte];
            packed += entry->size;
        }
    return external;
}

void for_random_models(int rounds, void (*check)(const struct model *, struct random *)) {
    const char *name = check_current_case, *more = getenv("TEST_ROUNDS_FACTOR");
    static char label[100];
    for (long seed = 1; seed <= rounds * (more ? strtol(more, NULL, 10) : 1); seed++) {
        (void)snprintf(label, sizeof label, "%s, seed %ld", name, seed);
        check_current_case = label;
        struct random random = {(uint64_t)seed};
        struct model model = model_random(&random);
        check(&model, &random);
        model_free(&model);
    }
    check_current_case = name;
}
