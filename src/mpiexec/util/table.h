/* A map from texts to texts, both copied. Zeroed memory is an empty one. */
#pragma once

struct table {
    void *root; /* of a tsearch tree */
};

const char *table_get(const struct table *table, const char *key);       /* NULL if absent */
void table_set(struct table *table, const char *key, const char *value); /* a NULL value removes */
void table_free(struct table *table);
