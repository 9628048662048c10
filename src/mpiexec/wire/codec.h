/* Turns structures into bytes and back. One function describes a structure for both directions: each call
 * here either writes the field, or reads it. Bytes that run out or are out of range end the process. */
#pragma once

#include "mpiexec/util/buffer.h"

struct codec {
    struct buffer *output; /* NULL when reading */
    const char *input;
    size_t left;
};

void codec_bytes(struct codec *codec, void *bytes, size_t length);
void codec_int(struct codec *codec, int *number, int lowest, int highest);
void codec_bool(struct codec *codec, bool *flag);
void codec_text(struct codec *codec, char **text); /* may be NULL; what is read goes to free() */
void codec_words(struct codec *codec, struct words *words);

/* The count of an array, which reading also allocates, zeroed. Returns the array. */
void *codec_array(struct codec *codec, void *array, int *count, size_t each);

_Noreturn void codec_fail(void);
