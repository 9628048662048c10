/* Finds a program's file on this host. */
#include "base/memory.h"
#include "base/text.h"
#include "mpiexec/agent/environment.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* Returns 0 and sets the path if the file can be run, or else an errno. Takes `path`. */
static int try_path(struct runnable *runnable, char *path) {
    if (path[0] != '/' && runnable->directory) {
        char *whole = text_format("%s/%s", runnable->directory, path);
        free(path);
        path = whole;
    }
    struct stat status;
    int error = stat(path, &status) != 0 || access(path, X_OK) != 0 ? errno
                : S_ISDIR(status.st_mode)                           ? EISDIR
                                                                    : 0;
    if (error)
        free(path);
    else
        runnable->path = path;
    return error;
}

int runnable_find(struct runnable *runnable, const struct program *program) {
    const char *name = program->arguments.items[0], *path = environment_get(&runnable->environment, "PATH");
    if (strchr(name, '/'))
        return try_path(runnable, memory_copy_text(name));
    path = path ? path : getenv("PATH");
    struct words folders = {0};
    words_add_split(&folders, program->search_path ? program->search_path : "", ":");
    words_add_split(&folders, path ? path : "/usr/bin:/bin", ":");
    words_add(&folders, ".");
    int error = ENOENT;
    for (int i = 0; i < folders.count && error; i++) {
        char *candidate = text_format("%s/%s", folders.items[i], name);
        bool exists = folders.items[i][0] != '/' || access(candidate, F_OK) == 0;
        int result = try_path(runnable, candidate);
        if (result == 0 || (result == EACCES && exists))
            error = result;
    }
    words_free(&folders);
    return error;
}
