/* The tool information interface, MPI_T. Its functions take the user's arguments as they are, and return
 * MPI_T_ERR_ codes, which no handler sees. */
#pragma once

#include "abi/abi.h"

/* mpit.c */

int mpit_init(int required, int *provided);
int mpit_finalize(void);
int mpit_give_count(int *place, int count);
int mpit_enum_get_info(MPI_T_enum enumeration, int *count, char *name, int *name_length);
int mpit_enum_get_item(MPI_T_enum enumeration, int index, int *value, char *name, int *name_length);

/* cvar.c: control variables, which are the settings. */

int cvar_get_num(int *count);
int cvar_get_index(const char *name, int *index);
int cvar_get_info(int index, char *name, int *name_length, int *verbosity, MPI_Datatype *type,
                  MPI_T_enum *enumeration, char *help, int *help_length, int *binding, int *scope);
int cvar_handle_alloc(int index, MPI_T_cvar_handle *handle, int *count);
int cvar_handle_free(MPI_T_cvar_handle *handle);
int cvar_read(MPI_T_cvar_handle handle, void *value);
int cvar_write(MPI_T_cvar_handle handle, const void *value);

/* pvar.c: performance variables, which are the engine's statistics. */

enum pvar_action { PVAR_START, PVAR_STOP, PVAR_RESET };

int pvar_get_num(int *count);
int pvar_get_index(const char *name, int class, int *index);
int pvar_get_info(int index, char *name, int *name_length, int *verbosity, int *class, MPI_Datatype *type,
                  MPI_T_enum *enumeration, char *help, int *help_length, int *binding, int *is_read_only,
                  int *is_continuous, int *is_atomic);
int pvar_session_create(MPI_T_pvar_session *session);
int pvar_session_free(MPI_T_pvar_session *session);
int pvar_handle_alloc(MPI_T_pvar_session session, int index, MPI_T_pvar_handle *handle, int *count);
int pvar_handle_free(MPI_T_pvar_session session, MPI_T_pvar_handle *handle);
int pvar_control(MPI_T_pvar_session session, MPI_T_pvar_handle handle, enum pvar_action action);
int pvar_read(MPI_T_pvar_session session, MPI_T_pvar_handle handle, void *value, bool resets);
int pvar_write(MPI_T_pvar_session session, MPI_T_pvar_handle handle, const void *value);

/* event.c. There are no hints, so setting them only checks the handle, and getting them gives none. */

int event_source_get_info(int index, char *name, int *name_length, char *help, int *help_length,
                          MPI_T_source_order *order, MPI_Count *ticks_per_second, MPI_Count *most_ticks,
                          MPI_Info *hints);
int event_source_get_timestamp(int index, MPI_Count *time);
int event_get_num(int *count);
int event_get_index(const char *name, int *index);
int event_get_info(int index, char *name, int *name_length, int *verbosity, MPI_Datatype *types,
                   MPI_Aint *displacements, int *element_count, MPI_T_enum *enumeration, MPI_Info *hints,
                   char *help, int *help_length, int *binding);
int event_handle_alloc(int index, MPI_T_event_registration *handle);
int event_handle_free(MPI_T_event_registration handle, void *state, MPI_T_event_free_cb_function *freed);
int event_set_hints(MPI_T_event_registration handle, MPI_T_cb_safety safety, MPI_Info hints);
int event_get_hints(MPI_T_event_registration handle, MPI_T_cb_safety safety, MPI_Info *hints);
int event_register_callback(MPI_T_event_registration handle, MPI_T_cb_safety safety, MPI_Info hints,
                            void *state, MPI_T_event_cb_function *callback);
int event_set_dropped_handler(MPI_T_event_registration handle, MPI_T_event_dropped_cb_function *handler);
int event_read(MPI_T_event_instance instance, int element, void *value);
int event_copy(MPI_T_event_instance instance, void *all);
int event_get_timestamp(MPI_T_event_instance instance, MPI_Count *time);
int event_get_source(MPI_T_event_instance instance, int *source);

/* category.c. Nothing is added while a program runs, so MPI_T_category_changed always gives 0. */

enum category_member { CATEGORY_CVARS, CATEGORY_PVARS, CATEGORY_EVENTS, CATEGORY_CATEGORIES };

int category_get_num(int *count);
int category_get_index(const char *name, int *index);
int category_get_info(int index, char *name, int *name_length, char *help, int *help_length, int *cvar_count,
                      int *pvar_count, int *category_count);
int category_get_num_events(int index, int *count);
int category_get_members(int index, int capacity, int *indices, enum category_member kind);
