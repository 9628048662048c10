#include "mpiexec/util/table.h"

#include "base/memory.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

struct table_entry {
    char *key, *value;
};

/* The entry with that key, or the free one where it belongs. */
static struct table_entry *find(const struct table *table, const char *key) {
    for (size_t position = text_hash(key);; position++) {
        struct table_entry *entry = &table->entries[position & (table->capacity - 1)];
        if (!entry->key || strcmp(entry->key, key) == 0)
            return entry;
    }
}

static void grow(struct table *table) {
    struct table old = *table;
    table->capacity = old.capacity ? 2 * old.capacity : 16;
    table->entries = memory_zeroed(table->capacity, sizeof *table->entries);
    for (size_t i = 0; i < old.capacity; i++)
        if (old.entries[i].key)
            *find(table, old.entries[i].key) = old.entries[i];
    free(old.entries);
}

const char *table_get(const struct table *table, const char *key) {
    return table->count ? find(table, key)->value : NULL;
}

void table_set(struct table *table, const char *key, const char *value) {
    if (2 * table->count >= table->capacity)
        grow(table);
    struct table_entry *entry = find(table, key);
    if (!entry->key) {
        entry->key = memory_copy_text(key);
        table->count++;
    }
    free(entry->value);
    entry->value = value ? memory_copy_text(value) : NULL;
}

void table_free(struct table *table) {
    for (size_t i = 0; i < table->capacity; i++) {
        free(table->entries[i].key);
        free(table->entries[i].value);
    }
    free(table->entries);
    *table = (struct table){0};
}
