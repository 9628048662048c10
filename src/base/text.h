/* Small helpers for C strings. */
#pragma once

#include "base/basics.h"

/* The result goes to free(). */
char *text_format(const char *format, ...) PRINTF_LIKE(1, 2) __attribute__((returns_nonnull));

/* NULL for NULL; else for free(). */
char *text_copy_if_set(const char *text);

/* Reads a decimal number within the bounds and moves the cursor past it. On failure nothing changes. */
bool text_scan_int(const char **cursor, int lowest, int highest, int *number);

/* The same for a whole text, which may be NULL. */
bool text_to_int(const char *text, int lowest, int highest, int *number);

/* Moves the cursor past `prefix`, if that is what comes next. */
bool text_skip(const char **cursor, const char *prefix);

/* Whether `word` is one of the space-separated `words`, ignoring case. */
bool text_is_among(const char *word, const char *words);

/* The start of a file in /proc or /sys. False if it is absent or empty. */
bool text_read_file(const char *path, char *text, size_t capacity);

uint64_t text_hash(const char *text);

/* Replaces control characters, so that a user's text stays on its line, and means nothing to a terminal. */
void text_make_printable(char *text);
