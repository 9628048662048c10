#include "mpiexec/agent/libraries.h"

#include "base/text.h"
#include "boot/wire/open_mpi.h"
#include "mpiexec/util/child.h"
#include "mpiexec/agent/environment.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#define INJECTOR "libtern-inject.so"

/* Under LD_AUDIT, glibc sizes the threads' static storage before it has seen the libraries that need some. */
#define ROOM_FOR_THREAD_STORAGE "glibc.rtld.optional_static_tls=8192"

enum { MOST_PROCESSES_OF_A_RANK = 64 };

/* A file in lib/ of mpiexec's own install, for free(). NULL if mpiexec cannot tell where it is. */
static char *own_library(const char *name) {
    char *prefix = realpath("/proc/self/exe", NULL);
    for (int level = 0; prefix && level < 2 && strrchr(prefix, '/'); level++)
        *strrchr(prefix, '/') = '\0';
    char *path = prefix ? text_format("%s/lib/%s", prefix, name) : NULL;
    free(prefix);
    return path;
}

/* The user's own items stay, after it. */
static void put_first(struct words *variables, const char *name, const char *item) {
    const char *users = environment_get(variables, name);
    if (!users || !users[0])
        environment_set(variables, text_format("%s=%s", name, item));
    else if (!strstr(users, item))
        environment_set(variables, text_format("%s=%s:%s", name, item, users));
}

char *libraries_inject(struct words *variables) {
    char *path = own_library(INJECTOR), *failure = NULL;
    if (!path)
        return text_format("cannot find mpiexec's own path: %m");
    if (access(path, R_OK) != 0) {
        failure = text_format("cannot read %s: %m", path);
    } else if (strchr(path, ':')) {
        failure = text_format("the loader takes no path with a colon in it, as %s has", path);
    } else {
        put_first(variables, "LD_AUDIT", path);
        put_first(variables, "GLIBC_TUNABLES", ROOM_FOR_THREAD_STORAGE);
    }
    free(path);
    return failure;
}

void libraries_stop_open_mpi(struct words *variables) {
    environment_set(variables, text_format(OPEN_MPI_VARIABLE "=" OPEN_MPI_COMPONENT));
}

bool libraries_open_mpi_has_stopped(const char *errors, size_t length) {
    static const char complaint[] = "Component: " OPEN_MPI_COMPONENT;
    return memmem(errors, length, complaint, strlen(complaint)) != NULL;
}

/* Such as libmpi.so.40, libmpich.so.12, libmpi_cray.so.12 or libmpi-1a2b3c.so.12, but not Fortran's. */
static bool is_mpi_library(const char *file) {
    if (!text_skip(&file, "libmpi"))
        return false;
    text_skip(&file, "ch");
    return file[0] && strchr(".-_", file[0]) && !strstr(file, "mpif") && !strstr(file, "usempi") &&
           !strstr(file, "cxx");
}

/* Any install of Tern counts. */
static bool is_terns(const char *path) {
    char *sibling = text_format("%.*s/" INJECTOR, (int)(strrchr(path, '/') - path), path);
    bool exists = access(sibling, F_OK) == 0;
    free(sibling);
    return exists;
}

/* Its lines are like "libmpi.so.12 => /opt/lib/libmpi.so.12 (0x7f00)". */
static bool lists_only_terns(FILE *listing) {
    char *line = NULL;
    int own_count = 0, other_count = 0;
    for (size_t capacity = 0; getline(&line, &capacity, listing) > 0;) {
        const char *path = strchr(line, '/');
        if (!is_mpi_library(line + strspn(line, "\t ")))
            continue;
        if (path && is_terns(path))
            own_count++;
        else
            other_count++;
    }
    free(line);
    return own_count > 0 && other_count == 0;
}

bool libraries_are_terns(const struct runnable *runnable) {
    FILE *listing = fdopen(memfd_create("ldd", MFD_CLOEXEC), "r");
    if (!listing)
        return false;
    pid_t pid = child_start(&(struct child){.path = "ldd",
                                            .arguments = (char *[]){"ldd", "--", runnable->path, NULL},
                                            .environment = runnable->environment.items,
                                            .directory = runnable->directory,
                                            .standard = {fileno(listing), fileno(listing), fileno(listing)}});
    bool are_terns = pid > 0 && waitpid(pid, NULL, 0) == pid && fseek(listing, 0, SEEK_SET) == 0 &&
                     lists_only_terns(listing);
    fclose(listing);
    return are_terns;
}

static FILE *open_and_free(char *path) {
    FILE *file = fopen(path, "re");
    free(path);
    return file;
}

static char *stranger_in(int pid) {
    FILE *maps = open_and_free(text_format("/proc/%d/maps", pid));
    char *line = NULL, *found = NULL;
    size_t capacity = 0;
    while (maps && !found && getline(&line, &capacity, maps) > 0) {
        line[strcspn(line, "\n")] = '\0';
        const char *path = strchr(line, '/');
        if (path && is_mpi_library(strrchr(path, '/') + 1) && !is_terns(path))
            found = text_copy_if_set(path);
    }
    free(line);
    if (maps)
        fclose(maps);
    return found;
}

/* Returns the new count. */
static int add_children(int pid, int pids[static MOST_PROCESSES_OF_A_RANK], int count) {
    FILE *children = open_and_free(text_format("/proc/%d/task/%d/children", pid, pid));
    char line[1024];
    if (!children)
        return count;
    const char *next = fgets(line, sizeof line, children);
    while (next && count < MOST_PROCESSES_OF_A_RANK && text_scan_int(&next, 1, INT32_MAX, &pids[count]) &&
           text_skip(&next, " "))
        count++;
    fclose(children);
    return count;
}

static char *stranger_from(int first_pid) {
    int pids[MOST_PROCESSES_OF_A_RANK] = {first_pid}, count = 1;
    char *found = NULL;
    for (int i = 0; i < count && !(found = stranger_in(pids[i])); i++)
        count = add_children(pids[i], pids, count);
    return found;
}

static bool tern_can_replace(const char *path) {
    const char *file = strrchr(path, '/') + 1, *version = strstr(file, ".so.");
    if (!version)
        return false;
    version += strlen(".so.");
    char *soname = text_format("%.*s", (int)(strchrnul(version, '.') - file), file),
         *own = own_library(soname);
    bool exists = own && access(own, R_OK) == 0;
    free(own);
    free(soname);
    return exists;
}

char *libraries_describe_stranger(const struct member *member, const char *host) {
    char *path = stranger_from(member->pid);
    if (!path)
        return NULL;
    const char *advice =
        tern_can_replace(path) ? "-inject puts Tern's in its place" : "rebuild the program with Tern's mpicc";
    text_make_printable(path);
    char *line = text_format("tern: rank %d on %s runs %s, which is another MPI's library; %s\n",
                             member->rank, host, path, advice);
    free(path);
    return line;
}
