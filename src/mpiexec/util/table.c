#include "mpiexec/util/table.h"

#include "base/memory.h"
#include "base/text.h"
#include "mpiexec/util/fatal.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

struct table_entry {
    char *value;
    const char *key; /* follows the entry */
};

static int compare_keys(const void *a, const void *b) {
    return strcmp(((const struct table_entry *)a)->key, ((const struct table_entry *)b)->key);
}

static void free_entry(void *entry) {
    free(((struct table_entry *)entry)->value);
    free(entry);
}

const char *table_get(const struct table *table, const char *key) {
    struct table_entry **found = tfind(&(struct table_entry){.key = key}, &table->root, compare_keys);
    return found ? (*found)->value : NULL;
}

void table_set(struct table *table, const char *key, const char *value) {
    struct table_entry *entry = memory_alloc(sizeof *entry + strlen(key) + 1);
    *entry = (struct table_entry){text_copy_if_set(value), memcpy(entry + 1, key, strlen(key) + 1)};
    struct table_entry **place = tsearch(entry, &table->root, compare_keys);
    if (!place)
        fatal("out of memory");
    if (*place != entry)
        free_entry(*place);
    *place = entry;
}

void table_free(struct table *table) {
    tdestroy(table->root, free_entry);
    table->root = NULL;
}
