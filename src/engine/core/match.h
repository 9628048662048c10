/* A hash table of first-in, first-out queues, one for each value of the match bits that has entries. It holds
 * both the posted receives and the unexpected messages. Every operation is O(1), however long a queue is. */
#pragma once

#include "base/list.h"

struct match_bits {
    uint32_t context;
    int peer, tag;
};

struct match_entry {
    struct match_bits key;
    struct list same_key;           /* a circle with no head */
    struct match_entry *other_keys; /* of the oldest entry only: the rest of its bucket */
};

struct match_table {
    struct match_entry **buckets;
    uint32_t bucket_count, key_count;
};

void match_table_init(struct match_table *table);
void match_table_grow(struct match_table *table);

/* Where the oldest entry with that key is linked; it holds NULL if there is none. */
static inline struct match_entry **match_find(const struct match_table *table, struct match_bits key) {
    /* Neighbouring tags get neighbouring buckets, which is kind to caches; their high bits still count. */
    uint32_t scattered = (key.context * 0x9e3779b1U + (uint32_t)key.peer) * 0x85ebca6bU;
    scattered = (scattered + ((uint32_t)key.tag >> 4)) * 0xc2b2ae35U;
    struct match_entry **place =
        &table->buckets[((scattered >> 10) + (uint32_t)key.tag) & (table->bucket_count - 1)];
    while (*place && unlikely((*place)->key.tag != key.tag || (*place)->key.peer != key.peer ||
                              (*place)->key.context != key.context))
        place = &(*place)->other_keys;
    return place;
}

static inline struct match_entry *match_next(const struct match_entry *entry) {
    return container_of(entry->same_key.next, struct match_entry, same_key);
}

static inline void match_append(struct match_table *table, struct match_entry *entry, struct match_bits key) {
    struct match_entry **place = match_find(table, key);
    entry->key = key;
    if (*place) {
        list_append(&(*place)->same_key, &entry->same_key);
        return;
    }
    list_init(&entry->same_key);
    entry->other_keys = NULL;
    *place = entry;
    if (unlikely(++table->key_count > table->bucket_count))
        match_table_grow(table);
}

static inline void match_remove_oldest(struct match_table *table, struct match_entry **place) {
    struct match_entry *oldest = *place, *next = match_next(oldest);
    if (next == oldest) {
        *place = oldest->other_keys;
        table->key_count--;
    } else {
        list_remove(&oldest->same_key);
        next->other_keys = oldest->other_keys;
        *place = next;
    }
}

void match_remove(struct match_table *table, struct match_entry *entry);
