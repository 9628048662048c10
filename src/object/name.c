#include "object/name.h"

#include "base/memory.h"
#include "base/threads.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static struct mutex lock;

void name_set(char **name, const char *text) {
    size_t length = strnlen(text, MPI_MAX_OBJECT_NAME - 1);
    while (length && text[length - 1] == ' ')
        length--;
    char *copy = memcpy(memory_zeroed(length + 1, 1), text, length);
    mutex_lock(&lock);
    free(*name);
    *name = copy;
    mutex_unlock(&lock);
}

void name_get(char *const *name, const char *unnamed, char *text, int *length) {
    mutex_lock(&lock);
    *length = snprintf(text, MPI_MAX_OBJECT_NAME, "%s", *name ? *name : unnamed);
    mutex_unlock(&lock);
}

const char *object_kind_name(enum object_kind kind) {
    static const char *const names[KIND_LIMIT] = {
        [KIND_COMM] = "communicator",        [KIND_GROUP] = "group",
        [KIND_DATATYPE] = "datatype",        [KIND_FILE] = "file",
        [KIND_ERRHANDLER] = "error handler", [KIND_OP] = "operation",
        [KIND_INFO] = "info object",         [KIND_WIN] = "window",
        [KIND_MESSAGE] = "matched message",  [KIND_REQUEST] = "request",
        [KIND_SESSION] = "session",          [KIND_STREAM] = "stream",
    };
    return names[kind] ? names[kind] : "object";
}
