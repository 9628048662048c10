/* What the root of a spawn asks for: its arguments and hints, checked and put in the launcher's terms. */
#pragma once

#include "boot/spawn.h"
#include "object/info.h"

struct spawn_count {
    int32_t asked, started;
};

struct spawn_args {
    int32_t command_count;
    struct spawn_count *counts; /* one for each command */
    int program_count;
    struct spawn_program *programs; /* the commands that get any process */
    bool names_hosts;
};

/* `args` starts as zeros, and goes to spawn_args_free whatever the result. `arguments` may be NULL. */
int spawn_args_parse(struct spawn_args *args, int count, char **commands, char ***arguments, const int *most,
                     struct info *const *infos);
void spawn_args_free(struct spawn_args *args);
