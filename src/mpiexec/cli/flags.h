/* The tables of mpiexec's flags and variables, and how each reads its value. */
#pragma once

#include "mpiexec/cli/options.h"

struct parser {
    struct options *options;
    struct app_section section; /* the one being read */
    struct words words;
    int next, config_files;
    const char *text;   /* that of the flag being read */
    const char *flag;   /* as typed, for messages */
    char *joined_value; /* what followed its '=', until that is taken */
};

struct flag {
    const char *names; /* separated by spaces */
    void (*read)(struct parser *parser, void *field);
    size_t offset;
    bool in_section;
    const char *text; /* what the flag stands for, where `read` serves several */
};

/* Reads the words of a -configfile: separated by blanks, with quotes and backslashes as in a shell but
 * nothing expanded, and comments from '#'. CONFIG_LINE_END stands for the end of a line. */
#define CONFIG_LINE_END "\n\001"
void config_file_read(const char *path, struct words *words);

/* Each ends with one that has no names. Variables are read before the flags, which therefore win. */
extern const struct flag flags[], flag_variables[];
