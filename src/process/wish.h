/* What the root of a spawn asks for: its arguments and hints, checked and put in the launcher's terms. */
#pragma once

#include "boot/spawn.h"
#include "object/info.h"

struct tally {
    int32_t asked, started;
};

struct wish {
    int32_t tally_count;
    struct tally *tallies; /* one for each command */
    int program_count;
    struct spawn_program *programs; /* the commands that get any process */
    bool names_hosts;
};

/* `wish` starts as zeros, and goes to wish_free whatever the result. `arguments` may be NULL. */
int wish_make(struct wish *wish, int count, char **commands, char ***arguments, const int *most,
              struct info *const *infos);
void wish_free(struct wish *wish);
