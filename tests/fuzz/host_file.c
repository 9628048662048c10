/* Host files, -hosts lists and Slurm's lists: whatever is accepted must be safe on ssh's command line. */
#include "base/text.h"
#include "mpiexec/cli/scheduler.h"

#include <stdlib.h>
#include <string.h>

static bool is_safe(const char *name) {
    return name[0] && name[0] != '-' && !strpbrk(name, " \t\n'\"`$;&|<>()\\/");
}

static void check(struct host_list *list, char *error) {
    for (int i = 0; i < list->count && !error; i++) {
        const struct host_entry *entry = &list->entries[i];
        if (!is_safe(entry->host.name) || (entry->host.user && !is_safe(entry->host.user)) ||
            entry->slots < 0)
            abort();
    }
    if (!error && list->count == 0)
        abort();
    free(error);
    hosts_free(list);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    char *text = text_format("%.*s", (int)size, size ? (const char *)data : "");
    struct host_list list = {0};
    check(&list, hosts_add_lines(&list, text, "file"));
    check(&list, hosts_add_list(&list, text));
    char *counts = strchr(text, '\n');
    if (counts)
        *counts++ = '\0';
    check(&list, scheduler_add_slurm_hosts(&list, text, counts));
    free(text);
    return 0;
}
