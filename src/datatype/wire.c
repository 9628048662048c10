/* The wire form is 64-bit words: the element's identity, lb and extent, and then lists, each after those that
 * it refers to. The last list is the type.
 *
 *   list    length, then that many entries
 *   entry   bytes of a run, offset                            one run
 *           0, offset, count, stride, what                    a loop; `what` is the bytes of a run if it is
 *                                                             positive, else minus the number of a list
 */
#include "datatype/wire.h"

#include "base/log.h"
#include "base/memory.h"
#include "datatype/build.h"
#include "object/error.h"

#include <search.h>
#include <stdlib.h>

struct wire_writer {
    int64_t *words;
    int64_t length, capacity, lists;
    void *written; /* a search tree, so that a layout that is shared is written once */
};

struct written_layout {
    const struct layout *layout;
    int64_t number;
};

static void put(struct wire_writer *writer, int64_t word) {
    if (writer->length == writer->capacity) {
        writer->capacity = max64(2 * writer->capacity, 32);
        writer->words = memory_resize(writer->words, (size_t)writer->capacity, sizeof word);
    }
    writer->words[writer->length++] = word;
}

/* NULL if it has not been written. */
static const struct written_layout *find_written(struct wire_writer *writer, const struct layout *layout) {
    struct written_layout key = {layout, 0}, **found = tfind(&key, &writer->written, compare_first_pointers);
    return found ? *found : NULL;
}

static void put_entry(struct wire_writer *writer, struct loop loop) {
    put(writer, loop_is_run(&loop) ? loop.block : 0);
    put(writer, loop.offset);
    if (loop_is_run(&loop))
        return;
    put(writer, loop.count);
    put(writer, loop.stride);
    put(writer, loop.inner ? -find_written(writer, loop.inner)->number : loop.block);
}

static void put_list(struct wire_writer *writer, const struct layout *layout) {
    put(writer, layout->length);
    for (int64_t i = 0; i < layout->length; i++)
        put_entry(writer, layout_entry(layout, i));
    struct written_layout written = {layout, writer->lists++};
    if (!tsearch(memory_copy(&written, sizeof written), &writer->written, compare_first_pointers))
        log_fatal("out of memory while encoding a datatype");
}

/* Writes each layout after those below it, without recursing. */
static void put_layouts(struct wire_writer *writer, const struct layout *outermost) {
    struct unwritten {
        const struct layout *layout;
        int64_t next_entry;
    } *path = memory_resize(NULL, (size_t)outermost->depth + 1, sizeof *path);
    path[0] = (struct unwritten){outermost, 0};
    for (int top = 0; top >= 0;) {
        const struct layout *layout = path[top].layout;
        if (!layout->loops || path[top].next_entry == layout->length) {
            put_list(writer, layout);
            top--;
            continue;
        }
        const struct layout *inner = layout->loops[path[top].next_entry++].inner;
        if (inner && !find_written(writer, inner))
            path[++top] = (struct unwritten){inner, 0};
    }
    free(path);
}

void *datatype_encode(const struct datatype *type, int64_t *bytes) {
    struct wire_writer writer = {0};
    put(&writer, (type->element ? type->element : datatype_byte)->identity);
    put(&writer, type->lb);
    put(&writer, type->extent);
    if (type->loop.inner)
        put_layouts(&writer, type->loop.inner);
    put(&writer, type->size ? 1 : 0);
    if (type->size)
        put_entry(&writer, type->loop);
    tdestroy(writer.written, free);
    *bytes = writer.length * (int64_t)sizeof(int64_t);
    return writer.words;
}

struct wire_reader {
    const char *next;
    int64_t left; /* bytes */
    bool malformed;
    struct build_errors errors;
    struct loop *lists;
    int64_t list_count, capacity;
};

static int64_t take(struct wire_reader *reader) {
    int64_t word = 0;
    if (reader->left < (int64_t)sizeof word) {
        reader->malformed = true;
        return word;
    }
    memcpy(&word, reader->next, sizeof word);
    reader->next += sizeof word;
    reader->left -= (int64_t)sizeof word;
    return word;
}

/* Everything is rebuilt by the constructors' own functions, which check for overflow. */
static struct loop take_entry(struct wire_reader *reader) {
    int64_t what = take(reader), offset = take(reader), count = 1, stride = 0;
    reader->malformed |= what < 0;
    if (!what) {
        count = take(reader);
        stride = take(reader);
        what = take(reader);
    }
    reader->malformed |= count < 1 || what <= -reader->list_count;
    if (reader->malformed)
        return (struct loop){0};
    if (what > 0)
        return loop_repeat(loop_of_run(0, what), offset, count, stride, &reader->errors);
    return loop_repeat(loop_share(&reader->lists[-what]), offset, count, stride, &reader->errors);
}

static void take_list(struct wire_reader *reader) {
    struct loop_list entries = {0};
    int64_t length = take(reader);
    for (int64_t i = 0; i < length && !reader->malformed; i++)
        loop_list_add(&entries, take_entry(reader), &reader->errors);
    reader->malformed |= length < 0;
    if (reader->list_count == reader->capacity) {
        reader->capacity = max64(2 * reader->capacity, 4);
        reader->lists = memory_resize(reader->lists, (size_t)reader->capacity, sizeof *reader->lists);
    }
    reader->lists[reader->list_count++] = loop_list_finish(&entries, &reader->errors);
}

static int take_type(struct wire_reader *reader, struct datatype *type) {
    int64_t identity = take(reader);
    type->lb = take(reader);
    type->extent = take(reader);
    checked_add(type->lb, type->extent, &reader->errors);
    do
        take_list(reader);
    while (reader->left && !reader->malformed);
    datatype_set_loop(type, loop_share(&reader->lists[reader->list_count - 1]), &reader->errors);
    if (reader->errors.no_memory)
        return error_new(MPI_ERR_NO_MEM, "there is no memory for a datatype from another process");
    struct datatype *element = identity == (int)identity ? datatype_from_identity((int)identity) : NULL;
    if (reader->malformed || reader->errors.overflow || !element ||
        (type->size && (!element->size || type->size % element->size)))
        return error_new(MPI_ERR_TYPE, "the description of a datatype from another process is malformed");
    type->element = type->size ? element : NULL;
    type->signature = type->size ? element->signature : NULL;
    type->alignment = element->alignment;
    type->committed = true;
    return MPI_SUCCESS;
}

int datatype_decode(const void *encoded, int64_t bytes, struct datatype **type) {
    struct wire_reader reader = {.next = encoded, .left = bytes};
    struct datatype *made = datatype_new();
    int error = take_type(&reader, made);
    while (reader.list_count)
        loop_release(reader.lists[--reader.list_count]);
    free(reader.lists);
    return datatype_deliver(made, error, type);
}
