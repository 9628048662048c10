/* The tables of mpiexec's flags and variables, and how each reads its value. */
#pragma once

#include "mpiexec/cli/options.h"

struct parser {
    struct options *options;
    struct section section; /* the one being read */
    struct words words;
    int next, config_files;
    const char *flag;   /* as typed, for messages */
    char *joined_value; /* what followed its '=', until that is taken */
};

struct flag {
    const char *names; /* separated by spaces */
    void (*read)(struct parser *parser, void *field);
    size_t offset;
    bool in_section;
};

/* Each ends with one that has no names. Variables are read before the flags, which therefore win. */
extern const struct flag flags[], flag_variables[];
