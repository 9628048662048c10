/* Strings between Fortran, which pads them with blanks and passes their lengths last, and C. What these
 * return lasts until the call ends. */
#pragma once

#include "fortran/call.h"

/* Without its trailing blanks; and without the leading ones too. */
char *text_to_c(struct fortran_call *call, const char *text, size_t length);
char *word_to_c(struct fortran_call *call, const char *text, size_t length);

/* An array of `count` strings. */
char **words_to_c(struct fortran_call *call, const char *texts, size_t length, int count);

/* The arguments of one command, which end at a blank one; and those of `count` commands, a row for each. */
char **arguments_to_c(struct fortran_call *call, const char *texts, size_t length);
char ***argument_lists_to_c(struct fortran_call *call, const char *texts, size_t length, int count);

/* The lesser of the length that the program states, and the one that its variable has. */
static inline int text_limit(int stated, size_t length) {
    return stated > 0 && (size_t)stated > length ? (int)length : stated;
}

/* Cuts or pads. */
void text_to_fortran(char *text, size_t length, const char *from);
