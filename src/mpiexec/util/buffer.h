/* A queue of bytes, and a list of texts. Zeroed memory is an empty one. */
#pragma once

#include "base/basics.h"

#include <sys/types.h>

struct buffer {
    char *bytes; /* followed by a zero byte, once anything was added */
    size_t length;
    char *memory;
    size_t capacity;
};

void buffer_add(struct buffer *buffer, const void *bytes, size_t length);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_format(struct buffer *buffer, const char *format, ...) PRINTF_LIKE(2, 3);
void buffer_drop(struct buffer *buffer, size_t length); /* from the front */
void buffer_free(struct buffer *buffer);

/* One read(), whose result it returns. */
ssize_t buffer_read(struct buffer *buffer, int fd, size_t most);

/* Reads a whole text file, without its byte order mark and with every kind of line end turned into '\n'.
 * Returns NULL, or the cause of failure. */
enum { TEXT_FILE_MEBIBYTES = 16 };
const char *buffer_read_text_file(struct buffer *buffer, const char *path);

struct words {
    char **items; /* owned, and followed by NULL, once anything was added */
    int count;
};

void words_add(struct words *words, const char *text);
void words_take(struct words *words, char *text);
void words_add_all(struct words *words, const struct words *more);
void words_add_split(struct words *words, const char *text, const char *separators); /* drops empty ones */

/* The same from a file, if that can be read. Takes `path`. */
void words_add_file(struct words *words, char *path, const char *separators);

void words_free(struct words *words);
