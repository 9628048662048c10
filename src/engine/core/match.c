#include "engine/core/match.h"

#include "base/memory.h"

#include <stdlib.h>

enum { FIRST_BUCKET_COUNT = 64 };

void match_table_init(struct match_table *table) {
    *table = (struct match_table){memory_zeroed(FIRST_BUCKET_COUNT, sizeof(void *)), FIRST_BUCKET_COUNT, 0};
}

NOINLINE void match_table_grow(struct match_table *table) {
    struct match_table old = *table;
    table->bucket_count *= 4;
    table->buckets = memory_zeroed(table->bucket_count, sizeof(void *));
    for (uint32_t i = 0; i < old.bucket_count; i++)
        for (struct match_entry *entry = old.buckets[i], *next; entry; entry = next) {
            next = entry->other_keys;
            entry->other_keys = NULL;
            *match_find(table, entry->key) = entry;
        }
    free(old.buckets);
}

void match_remove(struct match_table *table, struct match_entry *entry) {
    struct match_entry **place = match_find(table, entry->key);
    if (*place == entry)
        match_remove_oldest(table, place);
    else
        list_remove(&entry->same_key);
}
