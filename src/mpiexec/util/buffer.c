#include "mpiexec/util/buffer.h"

#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void make_room(struct buffer *buffer, size_t more) {
    size_t needed = buffer->length + more + 1;
    if (buffer->memory && (size_t)(buffer->bytes - buffer->memory) + needed <= buffer->capacity)
        return;
    size_t capacity = needed + buffer->length; /* the slack pays for this copy */
    char *memory = memory_alloc(capacity);
    if (buffer->length)
        memcpy(memory, buffer->bytes, buffer->length);
    free(buffer->memory);
    buffer->bytes = buffer->memory = memory;
    buffer->capacity = capacity;
}

void buffer_add(struct buffer *buffer, const void *bytes, size_t length) {
    make_room(buffer, length);
    if (length)
        memcpy(buffer->bytes + buffer->length, bytes, length);
    buffer->length += length;
    buffer->bytes[buffer->length] = '\0';
}

void buffer_add_text(struct buffer *buffer, const char *text) {
    buffer_add(buffer, text, strlen(text));
}

void buffer_format(struct buffer *buffer, const char *format, ...) {
    va_list arguments, again;
    va_start(arguments, format);
    va_copy(again, arguments);
    size_t length = (size_t)vsnprintf(NULL, 0, format, arguments);
    make_room(buffer, length);
    buffer->length += (size_t)vsnprintf(buffer->bytes + buffer->length, length + 1, format, again);
    va_end(again);
    va_end(arguments);
}

void buffer_drop(struct buffer *buffer, size_t length) {
    if (length == 0)
        return;
    buffer->bytes += length;
    buffer->length -= length;
    if (buffer->length == 0) {
        buffer->bytes = buffer->memory;
        buffer->bytes[0] = '\0';
    }
}

void buffer_free(struct buffer *buffer) {
    free(buffer->memory);
    *buffer = (struct buffer){0};
}

ssize_t buffer_read(struct buffer *buffer, int fd, size_t most) {
    make_room(buffer, most);
    ssize_t length = read(fd, buffer->bytes + buffer->length, most);
    buffer->length += (size_t)max64(length, 0);
    buffer->bytes[buffer->length] = '\0';
    return length;
}

static void unify_line_ends(struct buffer *buffer) {
    char *to = buffer->bytes;
    for (const char *from = buffer->bytes; *from; from++) {
        if (*from != '\r')
            *to++ = *from;
        else if (from[1] != '\n')
            *to++ = '\n';
    }
    *to = '\0';
    buffer->length = (size_t)(to - buffer->bytes);
}

const char *buffer_read_text_file(struct buffer *buffer, const char *path) {
    _Static_assert(TEXT_FILE_MEBIBYTES == 16, "the message below states the limit");
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return strerror(errno);
    ssize_t length;
    while ((length = buffer_read(buffer, fd, 64 * KIB)) > 0 && buffer->length <= TEXT_FILE_MEBIBYTES * MIB) {
    }
    const char *cause = length < 0 ? strerror(errno) : length > 0 ? "it is larger than 16 MiB" : NULL;
    close(fd);
    if (cause)
        return cause;
    if (strlen(buffer->bytes) < buffer->length)
        return "it has zero bytes, as UTF-16 does; save it as plain text (UTF-8)";
    if (strncmp(buffer->bytes, "\xEF\xBB\xBF", 3) == 0)
        buffer_drop(buffer, 3);
    unify_line_ends(buffer);
    return NULL;
}

void words_take(struct words *words, char *text) {
    if ((words->count & (words->count - 1)) == 0) /* full at each power of two */
        words->items = memory_resize(words->items, 2 * (size_t)words->count + 2, sizeof *words->items);
    words->items[words->count++] = text;
    words->items[words->count] = NULL;
}

void words_add(struct words *words, const char *text) {
    words_take(words, memory_copy_text(text));
}

void words_add_all(struct words *words, const struct words *more) {
    for (int i = 0; i < more->count; i++)
        words_add(words, more->items[i]);
}

void words_add_split(struct words *words, const char *text, const char *separators) {
    while (*(text += strspn(text, separators))) {
        size_t length = strcspn(text, separators);
        char *word = memory_copy(text, length + 1);
        word[length] = '\0';
        words_take(words, word);
        text += length;
    }
}

void words_add_file(struct words *words, char *path, const char *separators) {
    struct buffer text = {0};
    if (!buffer_read_text_file(&text, path))
        words_add_split(words, text.bytes, separators);
    buffer_free(&text);
    free(path);
}

void words_free(struct words *words) {
    for (int i = 0; i < words->count; i++)
        free(words->items[i]);
    free(words->items);
    *words = (struct words){0};
}
