#include "base/memory.h"
#include "base/settings.h"
#include "base/threads.h"
#include "tool/mpit/shared.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

struct enumeration {
    struct list node;
    const char *name, *words;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic int client_count;
static struct list enumerations = LIST_INITIALIZER(enumerations);

void mpit_lock(void) {
    pthread_mutex_lock(&lock);
}

void mpit_unlock(void) {
    pthread_mutex_unlock(&lock);
}

void *mpit_find(const struct list *handles, const void *handle) {
    list_each (node, handles)
        if (node == handle)
            return node;
    return NULL;
}

void mpit_free_all(struct list *handles) {
    list_each_safe (node, handles)
        free(node);
    list_init(handles);
}

int mpit_resolve(const struct list *handles, const void *handle, void *found) {
    TRY(mpit_check_started());
    mpit_lock();
    void *node = mpit_find(handles, handle);
    mpit_unlock();
    memcpy(found, &node, sizeof node);
    return node ? MPI_SUCCESS : MPI_T_ERR_INVALID_HANDLE;
}

void mpit_add(struct list *handles, struct list *node) {
    mpit_lock();
    list_append(handles, node);
    mpit_unlock();
}

void mpit_discard(struct list *node) {
    mpit_lock();
    list_remove(node);
    mpit_unlock();
    free(node);
}

/* The process has not joined its job yet, so it asks the environment whether it is the one that warns. */
static bool is_first_rank(void) {
    const char *rank = getenv("PMI_RANK") ? getenv("PMI_RANK") : getenv("PMIX_RANK");
    return !rank || strcmp(rank, "0") == 0;
}

int mpit_init(int required, int *provided) {
    if (required != MPI_THREAD_SINGLE && required != MPI_THREAD_FUNNELED &&
        required != MPI_THREAD_SERIALIZED && required != MPI_THREAD_MULTIPLE)
        return MPI_T_ERR_INVALID;
    mpit_lock();
    settings_load(is_first_rank());
    if (required == MPI_THREAD_MULTIPLE) /* a thread may read the queues while another communicates */
        threads_enable();
    client_count++;
    mpit_unlock();
    GIVE(provided, required);
    return MPI_SUCCESS;
}

int mpit_finalize(void) {
    if (client_count == 1)
        event_free_registrations();
    mpit_lock();
    int error = mpit_check_started();
    if (!error && --client_count == 0) {
        cvar_free_handles();
        pvar_free_sessions();
    }
    mpit_unlock();
    return error;
}

int mpit_check_started(void) {
    return client_count > 0 ? MPI_SUCCESS : MPI_T_ERR_NOT_INITIALIZED;
}

int mpit_check_index(int index, int count) {
    TRY(mpit_check_started());
    return index >= 0 && index < count ? MPI_SUCCESS : MPI_T_ERR_INVALID_INDEX;
}

int mpit_check_pointers(const void *first, const void *second) {
    TRY(mpit_check_started());
    return first && second ? MPI_SUCCESS : MPI_T_ERR_INVALID;
}

int mpit_give_count(int *place, int count) {
    TRY(mpit_check_pointers(place, place));
    *place = count;
    return MPI_SUCCESS;
}

/* After a text that was cut short, the length is that of what was written. */
void mpit_give_text(const char *text, char *buffer, int *length) {
    if (!length)
        return;
    int needed = (int)strlen(text) + 1;
    if (buffer && *length > 0)
        (void)snprintf(buffer, (size_t)*length, "%s", text);
    if (!buffer || *length <= 0 || needed < *length)
        *length = needed;
}

MPI_T_enum mpit_enumeration(const char *name, const char *words) {
    struct enumeration *found = NULL;
    mpit_lock();
    list_each (node, &enumerations)
        if (((struct enumeration *)node)->name == name)
            found = (struct enumeration *)node;
    if (!found) {
        found = memory_copy(&(struct enumeration){.name = name, .words = words}, sizeof *found);
        list_append(&enumerations, &found->node);
    }
    mpit_unlock();
    return (MPI_T_enum)found;
}

int mpit_enum_get_info(MPI_T_enum enumeration, int *count, char *name, int *name_length) {
    const struct enumeration *found;
    TRY(mpit_resolve(&enumerations, enumeration, &found));
    int words = 0;
    for (const char *word; setting_word_at(found->words, words, &word);)
        words++;
    GIVE(count, words);
    mpit_give_text(found->name, name, name_length);
    return MPI_SUCCESS;
}

int mpit_enum_get_item(MPI_T_enum enumeration, int index, int *value, char *name, int *name_length) {
    const struct enumeration *found;
    TRY(mpit_resolve(&enumerations, enumeration, &found));
    const char *word;
    int length = index < 0 ? 0 : setting_word_at(found->words, index, &word);
    if (length == 0)
        return MPI_T_ERR_INVALID_INDEX;
    char text[MPI_MAX_OBJECT_NAME];
    (void)snprintf(text, sizeof text, "%.*s", length, word);
    GIVE(value, index);
    mpit_give_text(text, name, name_length);
    return MPI_SUCCESS;
}
