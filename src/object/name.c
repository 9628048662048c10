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
    switch (kind) {
    case KIND_COMM:
        return "communicator";
    case KIND_WIN:
        return "window";
    case KIND_FILE:
        return "file";
    case KIND_SESSION:
        return "session";
    case KIND_DATATYPE:
        return "datatype";
    default:
        return "object";
    }
}
