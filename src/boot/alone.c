/* A job of one, which has no launcher. */
#include "base/cpu/cpu.h"
#include "base/memory.h"
#include "base/threads.h"
#include "boot/launcher.h"
#include "boot/wire/secret.h"

#include <stdio.h>
#include <string.h>

static struct stored_pair {
    struct stored_pair *next;
    const char *key, *value;
} * newest;

static struct mutex lock;

static void put(const char *key, const char *value) {
    mutex_lock(&lock);
    struct stored_pair entry = {newest, memory_copy_text(key), memory_copy_text(value)};
    newest = memory_copy(&entry, sizeof entry);
    mutex_unlock(&lock);
}

static bool get(int owner, const char *key, char *value, size_t capacity) {
    (void)owner;
    mutex_lock(&lock);
    const struct stored_pair *entry = newest;
    mutex_unlock(&lock);
    while (entry && strcmp(entry->key, key) != 0)
        entry = entry->next;
    return entry && (size_t)snprintf(value, capacity, "%s", entry->value) < capacity;
}

static void nobody_to_tell(void) {}

const struct launcher *alone_join(void) {
    static const struct launcher functions = {
        .put = put, .barrier = nobody_to_tell, .get = get, .leave = nobody_to_tell};
    job.launcher = "none";
    job.rank = 0;
    job.size = 1;
    job.universe_size = cpu_count_own();
    secret_random_bytes(&job.id, sizeof job.id);
    secret_random_bytes(job.secret, sizeof job.secret);
    return &functions;
}
