/* Info objects: ordered lists of keys with text values. They work at any time, from any thread. */
#pragma once

#include "object/object.h"

struct info {
    struct object object;
    int count;
    struct info_entry *entries;
};

struct info_entry {
    char *key, *value;
};

/* MPI_INFO_ENV. */
extern struct info info_environment;

static inline struct info *info_from_handle(MPI_Info handle) {
    return object_find(KIND_INFO, handle_from(handle));
}

/* For the library's own use. The readers take NULL as an empty info. */
struct info *info_new(void);
void info_put(struct info *info, const char *key, const char *value);
void info_put_flag(struct info *info, const char *key, bool value);
void info_put_number(struct info *info, const char *key, int64_t value);

/* NULL if the key is absent. The text lasts until the key is set again or deleted. */
const char *info_find(struct info *info, const char *key);

/* Hints that cannot be read are ignored: these give `otherwise` for a bad value as for a missing one. */
bool info_find_flag(struct info *info, const char *key, bool otherwise);
int64_t info_find_number(struct info *info, const char *key, int64_t otherwise);

/* Whether the key has what info_set_hex makes of that many bytes. */
bool info_find_hex(struct info *info, const char *key, void *value, size_t bytes);

/* The convention of MPI_Info_get_string: writes what fits in *capacity bytes, terminated, and leaves there
 * the bytes that the whole text needs. */
void info_copy_out(const char *text, char *buffer, int *capacity);

/* Calls `put` for each key of MPI_INFO_ENV. With no arguments, those of the running program serve. */
void environment_describe(int argc, char **argv,
                          void (*put)(struct info *, const char *key, const char *value), struct info *info);

int info_create(struct info **info);
int info_create_env(int argc, char **argv, struct info **info);
int info_dup(struct info *info, struct info **copy);
int info_set(struct info *info, const char *key, const char *value);
int info_set_hex(struct info *info, const char *key, const void *value, int bytes);
int info_delete(struct info *info, const char *key);
int info_get(struct info *info, const char *key, int longest, char *value, int *found);
int info_get_string(struct info *info, const char *key, int *capacity, char *value, int *found);
int info_get_valuelen(struct info *info, const char *key, int *length, int *found);
int info_get_nkeys(struct info *info, int *count);
int info_get_nthkey(struct info *info, int position, char *key);
