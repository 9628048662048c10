/* Named in LD_AUDIT, this answers the dynamic loader's searches for an MPI library with the file of that name
 * in its own folder. See rtld-audit(7).
 *
 * Preloading cannot do that job. It would have to know the program's ABI, since both libraries define the
 * same names, and it would put MPI ahead of the profiling libraries that a program is linked to. */
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char *own_folder;
static int own_folder_length;

unsigned la_version(unsigned version) {
    Dl_info own;
    const char *slash = dladdr((void *)&own_folder, &own) ? strrchr(own.dli_fname, '/') : NULL;
    if (!slash)
        return 0;
    own_folder = own.dli_fname;
    own_folder_length = (int)(slash - own_folder);
    return version < LAV_CURRENT ? version : LAV_CURRENT;
}

/* The first number of a version tells MPICH's interface from Open MPI's. A name with none takes any. */
static const char *soname_for(const char *file) {
    static const char *const sonames[] = {"libmpi.so.12",     "libmpich.so.12",     "libmpi_abi.so.1",
                                          "libmpifort.so.12", "libmpichfort.so.12", "libmpifort_abi.so.1",
                                          "libmpicxx.so.12",  "libmpichcxx.so.12"};
    for (size_t i = 0; i < sizeof sonames / sizeof *sonames; i++) {
        size_t whole = strlen(sonames[i]), stem = (size_t)(strrchr(sonames[i], '.') - sonames[i]);
        if ((strncmp(file, sonames[i], stem) == 0 && !file[stem]) ||
            (strncmp(file, sonames[i], whole) == 0 && (!file[whole] || file[whole] == '.')))
            return sonames[i];
    }
    return NULL;
}

/* A path may be a link, which says less than the file that it leads to. */
static const char *soname_at(const char *name) {
    char resolved[PATH_MAX];
    if (!strchr(name, '/'))
        return soname_for(name);
    return soname_for(strrchr(realpath(name, resolved) ? resolved : name, '/') + 1);
}

/* The loader holds its lock until it has copied the answer. */
// NOLINTNEXTLINE(readability-non-const-parameter): link.h declares it so
char *la_objsearch(const char *name, uintptr_t *cookie, unsigned flag) {
    static char answer[PATH_MAX];
    (void)cookie;
    const char *soname = flag == LA_SER_ORIG && strstr(name, "libmpi") ? soname_at(name) : NULL;
    if (!soname)
        return (char *)name;
    int length = snprintf(answer, sizeof answer, "%.*s/%s", own_folder_length, own_folder, soname);
    return length < PATH_MAX && access(answer, R_OK) == 0 ? answer : (char *)name;
}
