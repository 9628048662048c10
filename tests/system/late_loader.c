/* Uses up the static TLS that dlopen has spare with copies of the library argv[1], then loads the plug-ins
 * that follow and runs the last one's `run`. It is not linked to MPI. */
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sendfile.h>
#include <unistd.h>

static void *load_copy(const char *library) {
    char path[64];
    int from = open(library, O_RDONLY), copy = memfd_create("filler", 0);
    while (sendfile(copy, from, NULL, 1 << 20) > 0) {
    }
    close(from);
    (void)snprintf(path, sizeof path, "/proc/self/fd/%d", copy);
    return dlopen(path, RTLD_NOW);
}

static int fail(const char *why) {
    (void)fprintf(stderr, "%s\n", why);
    return 1;
}

int main(int argc, char **argv) {
    while (load_copy(argv[1])) {
    }
    const char *why = dlerror();
    if (!strstr(why, "static TLS"))
        return fail(why);
    void *plugin = NULL;
    for (int i = 2; i < argc; i++)
        if (!(plugin = dlopen(argv[i], RTLD_NOW)))
            return fail(dlerror());
    int (*run)(void);
    *(void **)&run = dlsym(plugin, "run");
    return run();
}
