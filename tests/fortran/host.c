/* Opens the plug-ins that its arguments name as Python does, and runs each. With none it is a spawned child.
 */
#include "check.h"

#include <dlfcn.h>

int main(int argc, char **argv) {
    MPI_Comm parent;
    MPI_Init(&argc, &argv);
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        CHECK_EQUAL(argc, 1);
        MPI_Comm_disconnect(&parent);
    }
    for (int i = 1; i < argc; i++) {
        void *plugin = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL | (strstr(argv[i], "deep") ? RTLD_DEEPBIND : 0));
        if (!plugin)
            FAIL("%s", dlerror());
        void (*run)(void);
        *(void **)&run = dlsym(plugin, "use_sentinels");
        run();
        dlclose(plugin);
    }
    return MPI_Finalize();
}
