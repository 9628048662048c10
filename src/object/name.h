/* The names that users give to communicators, datatypes and windows. The owner keeps a `char *`, NULL until
 * it is named, and frees it. */
#pragma once

#include "object/object.h"

/* Drops trailing spaces, and what does not fit in MPI_MAX_OBJECT_NAME. */
void name_set(char **name, const char *text);

/* `unnamed` is the answer while there is no name. */
void name_get(char *const *name, const char *unnamed, char *text, int *length);

/* For messages: "communicator", "window" and so on. */
const char *object_kind_name(enum object_kind kind);
