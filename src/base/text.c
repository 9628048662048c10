#include "base/text.h"

#include "base/log.h"
#include "base/memory.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

char *text_format(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        log_fatal("out of memory: could not allocate a text");
    return text;
}

bool text_scan_int(const char **cursor, int lowest, int highest, int *number) {
    bool negative = **cursor == '-';
    const char *digits = *cursor + negative, *end = digits;
    int64_t value = 0;
    for (; *end >= '0' && *end <= '9' && value <= INT32_MAX; end++)
        value = value * 10 + (*end - '0');
    if (negative)
        value = -value;
    if (end == digits || value < lowest || value > highest)
        return false;
    *number = (int)value;
    *cursor = end;
    return true;
}

bool text_to_int(const char *text, int lowest, int highest, int *number) {
    int value;
    if (!text || !text_scan_int(&text, lowest, highest, &value) || *text)
        return false;
    *number = value;
    return true;
}

bool text_skip(const char **cursor, const char *prefix) {
    size_t length = strlen(prefix);
    if (strncmp(*cursor, prefix, length) != 0)
        return false;
    *cursor += length;
    return true;
}

bool text_is_among(const char *word, const char *words) {
    while (*words) {
        size_t length = strcspn(words, " ");
        if (strncasecmp(words, word, length) == 0 && word[length] == '\0')
            return true;
        words += length + (words[length] == ' ');
    }
    return false;
}

bool text_read_file(const char *path, char *text, size_t capacity) {
    int fd = (int)TEMP_FAILURE_RETRY(open(path, O_RDONLY | O_CLOEXEC));
    if (fd < 0)
        return false;
    ssize_t length = TEMP_FAILURE_RETRY(read(fd, text, capacity - 1));
    close(fd);
    text[max64(length, 0)] = '\0';
    return length > 0;
}

uint64_t text_hash(const char *text) {
    uint64_t hash = 14695981039346656037U; /* FNV-1a */
    for (; *text; text++)
        hash = (hash ^ (unsigned char)*text) * 1099511628211U;
    return hash;
}

void text_make_printable(char *text) {
    for (; *text; text++)
        if ((unsigned char)*text < ' ' || *text == '\x7f')
            *text = '?';
}

char *text_copy_if_set(const char *text) {
    return text ? memory_copy_text(text) : NULL;
}
