/* Named in LD_AUDIT, this answers the dynamic loader's searches for an MPI library with the file of that name
 * in its own folder. See rtld-audit(7).
 *
 * Preloading cannot do that job. It would have to know the program's ABI, since both libraries define the
 * same names, and it would put MPI ahead of the profiling libraries that a program is linked to.
 *
 * It uses no C library: the loader would give it a second copy, which Valgrind cannot tell from the first. */
#include <link.h>
#include <linux/limits.h>
#include <stdbool.h>
#include <stddef.h>

static const char *const sonames[] = {BUILT_SONAMES};

/* Its own folder, and then room for a file's name. The loader holds its lock until it has copied this. */
static char answer[PATH_MAX + NAME_MAX];
static size_t folder_length;

/* What follows `start` in the text, or NULL. */
static const char *after(const char *text, const char *start) {
    for (; *start; start++, text++)
        if (*text != *start)
            return NULL;
    return text;
}

static void note_own_folder(const char *auditors) {
    size_t length = 0;
    for (const char *next = auditors; *next && length < PATH_MAX; next++) {
        answer[length] = *next;
        length = *next == ':' ? 0 : length + 1;
        if (after(next, "/libtern-inject.so")) {
            folder_length = length;
            return;
        }
    }
}

/* glibc gives constructors the arguments of main. */
__attribute__((constructor)) static void start(int argument_count, char **arguments, char **environment) {
    (void)argument_count, (void)arguments;
    for (; environment && *environment && !folder_length; environment++)
        if (after(*environment, "LD_AUDIT="))
            note_own_folder(after(*environment, "LD_AUDIT="));
}

unsigned la_version(unsigned version) {
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

/* The first number of a version tells MPICH's interface from Open MPI's. A name with none takes any. */
static bool stands_for(const char *file, const char *soname) {
    const char *rest_of_file = after(file, soname), *rest_of_soname = after(soname, file);
    if (rest_of_file)
        return *rest_of_file == '\0' || *rest_of_file == '.';
    return rest_of_soname && after(rest_of_soname, ".1");
}

static char *in_own_folder(const char *file) {
    for (char *end = answer + folder_length; (*end = *file); end++)
        file++;
    return answer;
}

// NOLINTNEXTLINE(readability-non-const-parameter): link.h declares it so
char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag) {
    const char *file = name;
    (void)cookie;
    for (const char *next = name; *next; next++)
        file = *next == '/' ? next + 1 : file;
    for (size_t i = 0; folder_length && flag == LA_SER_ORIG && i < sizeof sonames / sizeof *sonames; i++)
        if (stands_for(file, sonames[i]))
            return in_own_folder(sonames[i]);
    return (char *)name;
}
