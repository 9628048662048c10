#include "mpiexec/wire/codec.h"

#include "base/memory.h"
#include "mpiexec/util/fatal.h"

#include <string.h>

void codec_fail(void) {
    fatal("what this agent got from mpiexec is garbled");
}

void codec_bytes(struct codec *codec, void *bytes, size_t length) {
    if (codec->output) {
        buffer_add(codec->output, bytes, length);
        return;
    }
    if (length > codec->left)
        codec_fail();
    memcpy(bytes, codec->input, length);
    codec->input += length;
    codec->left -= length;
}

void codec_int(struct codec *codec, int *number, int lowest, int highest) {
    codec_bytes(codec, number, sizeof *number);
    if (!codec->output && (*number < lowest || *number > highest))
        codec_fail();
}

void codec_bool(struct codec *codec, bool *flag) {
    int number = *flag;
    codec_int(codec, &number, 0, 1);
    *flag = number;
}

void *codec_array(struct codec *codec, void *array, int *count, size_t each) {
    codec_int(codec, count, 0,
              (int)min64((int64_t)codec->left, INT32_MAX)); /* an element takes a byte or more */
    return codec->output ? array : memory_zeroed((size_t)*count, each);
}

void codec_text(struct codec *codec, char **text) {
    int length = codec->output && *text ? (int)strlen(*text) : -1;
    codec_int(codec, &length, -1, (int)min64((int64_t)codec->left, INT32_MAX));
    if (!codec->output)
        *text = length < 0 ? NULL : memory_zeroed((size_t)length + 1, 1);
    if (*text)
        codec_bytes(codec, *text, (size_t)length);
}

void codec_words(struct codec *codec, struct words *words) {
    int count = words->count;
    codec_int(codec, &count, 0, INT32_MAX);
    for (int i = 0; i < count; i++) {
        char *text = codec->output ? words->items[i] : NULL;
        codec_text(codec, &text);
        if (!text)
            codec_fail();
        if (!codec->output)
            words_take(words, text);
    }
}
