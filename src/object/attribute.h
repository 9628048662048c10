/* Attributes and their keys: one implementation for communicators, datatypes and windows. The owner embeds a
 * `struct attributes`, and answers for its predefined keys itself. Callbacks run with no lock held, and may
 * call anything. */
#pragma once

#include "object/object.h"

/* Zeroed memory holds none. */
struct attributes {
    struct attribute *newest;
};

/* C reads what Fortran set as a pointer to the stored integer; Fortran always reads the value. */
enum language { LANGUAGE_C, LANGUAGE_FORTRAN };

int attribute_set(struct object *owner, struct attributes *attributes, int key, void *value,
                  enum language language);

/* `value` is the address of the user's pointer, as in MPI_Comm_get_attr. */
int attribute_get(struct object *owner, struct attributes *attributes, int key, void *value, int *found,
                  enum language language);

int attribute_delete(struct object *owner, struct attributes *attributes, int key);

/* For a dup: runs the copy callbacks, oldest first. If one fails, what was copied is deleted again. */
int attributes_copy(struct object *owner, struct attributes *attributes, struct object *new_owner,
                    struct attributes *new_attributes);

/* For a free: runs the delete callbacks, newest first, those of attributes that they set too. Stops at the
 * first that fails, which stays attached. */
int attributes_delete_all(struct object *owner, struct attributes *attributes);

/* The same, for where a failure can stop nothing: always leaves none. Returns the first failure. */
int attributes_discard(struct object *owner, struct attributes *attributes);

/* Drops them all and runs no delete callback, whose code may be unloaded by now. */
void attributes_forget(struct attributes *attributes);

/* Whether `key` is that constant of mpi.h, or the one for it in MPICH's Fortran bindings. */
bool keyval_is_predefined_as(int key, int constant);

/* The callbacks have the types for that kind of owner. They and the destructor may be NULL. */
int keyval_new(enum object_kind kind, void (*destructor)(void *), any_function *copy, any_function *delete,
               int *key, void *state);
#define keyval_create(kind, destructor, copy, delete, key, state) \
    keyval_new(kind, destructor, (any_function *)(copy), (any_function *)(delete), key, state)

int keyval_free(enum object_kind kind, int *key);
