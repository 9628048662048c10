#include "boot/wire/layout.h"

#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"

#include <stdio.h>
#include <stdlib.h>

enum { DEEPEST_BRACKETS = 8, HIGHEST_HOST = 1 << 22 };

struct mapping_parser {
    const char *cursor;
    int *host_of;
    int size, filled;
};

static bool read_triple(struct mapping_parser *parser) {
    const char **cursor = &parser->cursor;
    int first, count, each;
    if (!text_scan_int(cursor, 0, HIGHEST_HOST, &first) || !text_skip(cursor, ",") ||
        !text_scan_int(cursor, 1, HIGHEST_HOST, &count) || !text_skip(cursor, ",") ||
        !text_scan_int(cursor, 1, INT32_MAX, &each) || !text_skip(cursor, ")"))
        return false;
    for (int64_t i = 0; i < (int64_t)count * each && parser->filled < parser->size; i++)
        parser->host_of[parser->filled++] = first + (int)(i / each);
    return true;
}

/* Repeats what was read from `start` on, until it stands there `times` times. */
static void repeat(struct mapping_parser *parser, int start, int times) {
    int period = parser->filled - start;
    for (int64_t end = min64(start + (int64_t)period * times, parser->size); parser->filled < end;
         parser->filled++)
        parser->host_of[parser->filled] = parser->host_of[parser->filled - period];
}

static bool read_items(struct mapping_parser *parser, int depth) {
    const char **cursor = &parser->cursor;
    do {
        int start = parser->filled, number;
        if (text_skip(cursor, "(")) {
            if (!read_triple(parser))
                return false;
        } else if (text_skip(cursor, "[")) {
            if (depth == DEEPEST_BRACKETS || !read_items(parser, depth + 1) || !text_skip(cursor, "]x") ||
                !text_scan_int(cursor, 1, INT32_MAX, &number))
                return false;
            repeat(parser, start, number);
        } else if (!text_scan_int(cursor, 0, HIGHEST_HOST, &number)) {
            return false;
        } else if (start < parser->size) {
            parser->host_of[parser->filled++] = number;
        }
    } while (text_skip(cursor, ","));
    return true;
}

bool layout_parse(const char *text, int size, int *host_of) { // NOLINT(readability-non-const-parameter)
    struct mapping_parser parser = {.cursor = text, .host_of = host_of, .size = size};
    bool wrapped = text_skip(&parser.cursor, "(vector,");
    if (!read_items(&parser, 0) || (wrapped && !text_skip(&parser.cursor, ")")) || *parser.cursor)
        return false;
    repeat(&parser, 0, size);
    return true;
}

/* The length of the shortest start that gives the whole when repeated, from the longest border. */
static int shortest_period(int size, const int *host_of) {
    int *border = memory_zeroed((size_t)size, sizeof *border);
    for (int i = 1, length = 0; i < size; i++) {
        while (length > 0 && host_of[i] != host_of[length])
            length = border[length - 1];
        length += host_of[i] == host_of[length];
        border[i] = length;
    }
    int period = size - border[size - 1];
    free(border);
    return period;
}

static int run_length(const int *host_of, int start, int end, int host) {
    int length = 0;
    while (start + length < end && host_of[start + length] == host)
        length++;
    return length;
}

char *layout_format(int size, const int *host_of) {
    enum { TRIPLE_BYTES = 40 };
    int end = shortest_period(size, host_of);
    char *text = memory_alloc((size_t)(end + 1) * TRIPLE_BYTES), *tail = text;
    tail += snprintf(tail, TRIPLE_BYTES, "(vector");
    for (int rank = 0; rank < end;) {
        int first = host_of[rank], each = run_length(host_of, rank, end, first), count = 0;
        for (; run_length(host_of, rank, end, first + count) == each; count++)
            rank += each;
        tail += snprintf(tail, TRIPLE_BYTES, ",(%d,%d,%d)", first, count, each);
    }
    snprintf(tail, TRIPLE_BYTES, ")");
    return text;
}

int layout_renumber(int size, int *host_of) {
    int64_t highest = 0;
    for (int rank = 0; rank < size; rank++)
        highest = max64(highest, host_of[rank]);
    int *number_plus_one = memory_zeroed((size_t)highest + 1, sizeof(int)), count = 0;
    for (int rank = 0; rank < size; rank++) {
        if (!number_plus_one[host_of[rank]])
            number_plus_one[host_of[rank]] = ++count;
        host_of[rank] = number_plus_one[host_of[rank]] - 1;
    }
    free(number_plus_one);
    return count;
}

int *layout_positions(int size, const int *group_of, int *position_of) {
    int *sizes = memory_zeroed((size_t)size, sizeof *sizes);
    for (int rank = 0; rank < size; rank++)
        position_of[rank] = sizes[group_of[rank]]++;
    return sizes;
}

int layout_divide(int size, int *host_of) {
    int *position_of = memory_zeroed((size_t)size, sizeof(int));
    int *sizes = layout_positions(size, host_of, position_of);
    int *first_node = memory_zeroed((size_t)size + 1, sizeof(int));
    for (int host = 0; host < size; host++)
        first_node[host + 1] = first_node[host] + sizes[host];
    for (int rank = 0; rank < size; rank++) {
        int host = host_of[rank];
        int64_t parts = settings.no_local ? sizes[host] : min64(settings.pretend_nodes, sizes[host]);
        host_of[rank] = first_node[host] + (int)(position_of[rank] * parts / sizes[host]);
    }
    free(first_node);
    free(sizes);
    free(position_of);
    return layout_renumber(size, host_of);
}
