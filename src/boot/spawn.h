/* Asking the launcher for new processes, and its table of published names. A process that has no launcher to
 * ask starts Tern's mpiexec as a helper when it first spawns. */
#pragma once

#include "base/basics.h"

enum { SPAWN_MOST_HINTS = 10 };

struct spawn_program {
    const char *command;
    char *const *arguments; /* after the command; ends with NULL, or is NULL */
    int count;              /* above 0 */
    int hint_count;
    struct spawn_hint {
        const char *key;
        char *value;
    } hints[SPAWN_MOST_HINTS];
};

/* The two return NULL, or the cause of failure for free(). */

/* Call first. Tells whether children may start on another host even if no hint asks for that. */
char *boot_prepare_to_spawn(bool *may_be_elsewhere);

/* Tells whether the children are known to be connecting to `port`; else they may not even have started yet.
 */
char *boot_spawn(const struct spawn_program *programs, int count, const char *port, bool *are_calling);

/* In a child: the port that its parent gave. */
bool boot_parent_port(char *port, size_t capacity);

/* Tells Tern's mpiexec whether this process's death would concern other jobs. */
void boot_set_connected(bool connected);

/* The table serves the job and its children. A launcher may have none, and the first call says so. */
enum name_result { NAME_DONE, NAME_REFUSED, NAME_TOO_LONG, NAME_HAS_NO_TABLE };
enum name_result boot_publish_name(const char *service, const char *port);
void boot_unpublish_name(const char *service);
char *boot_lookup_name(const char *service); /* NULL, or for free() */
