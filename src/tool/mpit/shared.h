/* What the parts of MPI_T share. */
#pragma once

#include "base/list.h"
#include "object/error.h"
#include "tool/mpit/mpit.h"

/* Stores into an output that the user may have left out. */
#define GIVE(pointer, value) ((pointer) ? (void)(*(pointer) = (value)) : (void)0)

/* These return MPI_T_ERR_NOT_INITIALIZED first, as every function must. */
int mpit_check_started(void);
int mpit_check_index(int index, int count);
int mpit_check_pointers(const void *first, const void *second);

void mpit_give_text(const char *text, char *buffer, int *length);

/* An enumeration whose items are the words, numbered from 0. Both texts must be static. */
MPI_T_enum mpit_enumeration(const char *name, const char *words);

/* A handle is the address of a structure that starts with a list node. The lock guards those lists. */
void mpit_lock(void);
void mpit_unlock(void);

/* NULL unless the handle is in the list. */
void *mpit_find(const struct list *handles, const void *handle);
void mpit_free_all(struct list *handles);

/* These take the lock themselves. The standard leaves it to the user not to free what another thread is
 * using, so a handle that has been found stays valid without it. `found` is the address of a pointer. */
int mpit_resolve(const struct list *handles, const void *handle, void *found);
void mpit_add(struct list *handles, struct list *node);
void mpit_discard(struct list *node);

/* For the last MPI_T_finalize. The first two expect the lock to be held. */
void cvar_free_handles(void);
void pvar_free_sessions(void);
void event_free_registrations(void);
