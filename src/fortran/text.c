#include "fortran/text.h"

#include "fortran/sentinels.h"

#include <string.h>

static size_t trimmed_length(const char *text, size_t length) {
    while (length > 0 && text[length - 1] == ' ')
        length--;
    return length;
}

char *text_to_c(struct fortran_call *call, const char *text, size_t length) {
    length = trimmed_length(text, length);
    return memcpy(call_allocate(call, (int64_t)length + 1, 1), text, length);
}

char *word_to_c(struct fortran_call *call, const char *text, size_t length) {
    char *word = text_to_c(call, text, length);
    return word + strspn(word, " ");
}

/* A null pointer ends the list. */
static char **list_to_c(struct fortran_call *call, const char *texts, size_t length, size_t stride,
                        int count) {
    char **words = call_allocate(call, (int64_t)count + 1, sizeof *words);
    for (int i = 0; i < count; i++)
        words[i] = word_to_c(call, texts + (size_t)i * stride, length);
    return words;
}

char **words_to_c(struct fortran_call *call, const char *texts, size_t length, int count) {
    return list_to_c(call, texts, length, length, count);
}

static char **row_to_c(struct fortran_call *call, const char *texts, size_t length, size_t stride) {
    int count = 0;
    while (trimmed_length(texts + (size_t)count * stride, length) > 0)
        count++;
    return list_to_c(call, texts, length, stride, count);
}

char **arguments_to_c(struct fortran_call *call, const char *texts, size_t length) {
    return arguments_are_null(texts) ? MPI_ARGV_NULL : row_to_c(call, texts, length, length);
}

char ***argument_lists_to_c(struct fortran_call *call, const char *texts, size_t length, int count) {
    if (arguments_are_null(texts))
        return MPI_ARGVS_NULL;
    char ***lists = call_allocate(call, count, sizeof *lists);
    for (int i = 0; i < count; i++)
        lists[i] = row_to_c(call, texts + (size_t)i * length, length, (size_t)count * length);
    return lists;
}

void text_to_fortran(char *text, size_t length, const char *from) {
    size_t used = strnlen(from, length);
    memcpy(text, from, used);
    memset(text + used, ' ', length - used);
}
