#include "mpiexec/util/process.h"

#include "base/text.h"
#include "mpiexec/util/buffer.h"

#include <dirent.h>
#include <stdlib.h>

void process_each_thread(int pid, void (*visit)(int pid, int tid, void *argument), void *argument) {
    char *path = text_format("/proc/%d/task", pid);
    DIR *threads = opendir(path);
    struct words children = {0};
    int id;
    for (const struct dirent *entry; threads && (entry = readdir(threads));) {
        if (text_to_int(entry->d_name, 1, INT32_MAX, &id)) {
            visit(pid, id, argument);
            words_add_file(&children, text_format("%s/%d/children", path, id), " ");
        }
    }
    if (threads)
        closedir(threads);
    for (int i = 0; i < children.count; i++)
        if (text_to_int(children.items[i], 1, INT32_MAX, &id))
            process_each_thread(id, visit, argument);
    words_free(&children);
    free(path);
}
