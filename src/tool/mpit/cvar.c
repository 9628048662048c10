#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "tool/mpit/shared.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TEXT_BYTES = 4096 };

struct cvar_handle {
    struct list node;
    const struct setting *setting;
};

/* Tools written for MPICH expect to read back any int that they wrote, whatever it has come to mean. */
struct written {
    bool has_int;
    int value;
    char *text; /* never moves, since the library may be reading it */
};

static struct list handles = LIST_INITIALIZER(handles);
static struct written *written; /* one for each setting */

void cvar_free_handles(void) {
    mpit_free_all(&handles);
}

/* What MPICH has too is an int, as it is there. */
static MPI_Datatype type_of(const struct setting *setting) {
    if (setting->type == SETTING_NUMBER && !setting->mpich_names[0])
        return MPI_COUNT;
    return setting->type == SETTING_TEXT ? MPI_CHAR : MPI_INT;
}

int cvar_get_num(int *count) {
    return mpit_give_count(count, setting_count);
}

int cvar_get_index(const char *name, int *index) {
    TRY(mpit_check_pointers(name, index));
    for (int i = 0; i < setting_count; i++)
        if (setting_precedence(&setting_table[i], name) > 0) {
            *index = i;
            return MPI_SUCCESS;
        }
    return MPI_T_ERR_INVALID_NAME;
}

static MPI_T_enum enumeration_of(const struct setting *setting) {
    if (setting->type == SETTING_FLAG)
        return mpit_enumeration("flag", "off on");
    return setting->choices ? mpit_enumeration(setting->name, setting->choices) : MPI_T_ENUM_NULL;
}

int cvar_get_info(int index, char *name, int *name_length, int *verbosity, MPI_Datatype *type,
                  MPI_T_enum *enumeration, char *help, int *help_length, int *binding, int *scope) {
    TRY(mpit_check_index(index, setting_count));
    const struct setting *setting = &setting_table[index];
    char *full_name = text_format("TERN_%s", setting->name);
    mpit_give_text(full_name, name, name_length);
    free(full_name);
    mpit_give_text(setting->help, help, help_length);
    GIVE(verbosity, MPI_T_VERBOSITY_USER_BASIC);
    GIVE(type, type_of(setting));
    GIVE(enumeration, enumeration_of(setting));
    GIVE(binding, MPI_T_BIND_NO_OBJECT);
    GIVE(scope, MPI_T_SCOPE_ALL_EQ);
    return MPI_SUCCESS;
}

int cvar_handle_alloc(int index, MPI_T_cvar_handle *handle, int *count) {
    TRY(mpit_check_index(index, setting_count));
    TRY(mpit_check_pointers(handle, count));
    struct cvar_handle *made = memory_alloc(sizeof *made);
    made->setting = &setting_table[index];
    mpit_lock();
    if (!written)
        written = memory_zeroed((size_t)setting_count, sizeof *written);
    list_append(&handles, &made->node);
    mpit_unlock();
    *handle = (MPI_T_cvar_handle)made;
    *count = made->setting->type == SETTING_TEXT ? TEXT_BYTES : 1;
    return MPI_SUCCESS;
}

int cvar_handle_free(MPI_T_cvar_handle *handle) {
    TRY(mpit_check_pointers(handle, handle));
    struct cvar_handle *found;
    TRY(mpit_resolve(&handles, *handle, &found));
    mpit_discard(&found->node);
    *handle = MPI_T_CVAR_HANDLE_NULL;
    return MPI_SUCCESS;
}

static int read_int(const struct setting *setting) {
    if (written[setting - setting_table].has_int)
        return written[setting - setting_table].value;
    if (setting->type == SETTING_NUMBER)
        return (int)min64(*(int64_t *)setting->value, INT_MAX);
    return setting->type == SETTING_FLAG ? *(bool *)setting->value : *(int *)setting->value;
}

static void read_value(const struct setting *setting, void *value) {
    if (setting->type == SETTING_TEXT) {
        const char *text = *(const char **)setting->value;
        (void)snprintf(value, TEXT_BYTES, "%s", text ? text : "");
    } else if (type_of(setting) == MPI_COUNT) {
        *(MPI_Count *)value = *(int64_t *)setting->value;
    } else {
        *(int *)value = read_int(setting);
    }
}

int cvar_read(MPI_T_cvar_handle handle, void *value) {
    TRY(mpit_check_pointers(value, value));
    mpit_lock();
    const struct cvar_handle *found = mpit_find(&handles, handle);
    if (found)
        read_value(found->setting, value);
    mpit_unlock();
    return found ? MPI_SUCCESS : MPI_T_ERR_INVALID_HANDLE;
}

static int write_text(const struct setting *setting, const char *text) {
    char **kept = &written[setting - setting_table].text;
    size_t length = strnlen(text, TEXT_BYTES);
    if (length == TEXT_BYTES)
        return MPI_T_ERR_INVALID;
    if (!*kept)
        *kept = memory_zeroed(TEXT_BYTES, 1);
    memcpy(*kept, text, length + 1);
    *(const char **)setting->value = length ? *kept : NULL;
    return MPI_SUCCESS;
}

static int write_number(const struct setting *setting, int64_t number) {
    if (number < setting->lowest || number > setting->highest)
        return MPI_T_ERR_INVALID;
    *(int64_t *)setting->value = number;
    return MPI_SUCCESS;
}

static int write_value(const struct setting *setting, const void *value) {
    if (setting->type == SETTING_TEXT)
        return write_text(setting, value);
    if (setting->type == SETTING_NUMBER)
        return write_number(setting,
                            type_of(setting) == MPI_INT ? *(const int *)value : *(const MPI_Count *)value);
    int number = *(const int *)value;
    const char *word;
    if (setting->type == SETTING_FLAG)
        *(bool *)setting->value = number != 0;
    else
        *(int *)setting->value = number > 0 && setting_word_at(setting->choices, number, &word) ? number : 0;
    written[setting - setting_table] = (struct written){.has_int = true, .value = number};
    return MPI_SUCCESS;
}

int cvar_write(MPI_T_cvar_handle handle, const void *value) {
    TRY(mpit_check_pointers(value, value));
    mpit_lock();
    const struct cvar_handle *found = mpit_find(&handles, handle);
    int error = found ? write_value(found->setting, value) : MPI_T_ERR_INVALID_HANDLE;
    mpit_unlock();
    return error;
}
