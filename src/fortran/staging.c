#include "fortran/staging.h"

#include "fortran/handles.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct staging {
    struct staging *next;
    struct section section;
    size_t element_bytes;
    char *copy;
    /* What the copy held at first, if MPI may write to it. Only elements that differ are written back, since
     * those beyond the count are the program's to change meanwhile. */
    char *original;
    bool is_active;
    int request, index; /* the index is the request's, in the array of the call that has taken it */
};

struct staging *_Atomic staging_filed;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void fill(struct staging *staging) {
    const struct section *section = &staging->section;
    for (int64_t position = 0; position < section->bytes; position += section->run_bytes)
        memcpy(staging->copy + position, section->base + section_offset(section, position),
               (size_t)section->run_bytes);
    if (staging->original)
        memcpy(staging->original, staging->copy, (size_t)section->bytes);
    staging->is_active = true;
}

static void write_back(struct staging *staging) {
    const struct section *section = &staging->section;
    size_t size = staging->element_bytes;
    bool has_news = staging->is_active && staging->original;
    staging->is_active = false;
    for (int64_t position = 0; has_news && position < section->bytes; position += section->run_bytes) {
        char *run = section->base + section_offset(section, position);
        const char *now = staging->copy + position, *before = staging->original + position;
        for (size_t at = 0; at < (size_t)section->run_bytes; at += size)
            if (memcmp(now + at, before + at, size) != 0)
                memcpy(run + at, now + at, size);
    }
}

void *staging_of(struct call *call, const struct descriptor *descriptor, bool is_written) {
    struct section section;
    if (!section_read(&section, descriptor))
        return section_start(descriptor);
    struct staging *staging = allocate_items(1, sizeof *staging);
    *staging = (struct staging){.next = call->stagings,
                                .section = section,
                                .element_bytes = descriptor->element_bytes,
                                .copy = allocate_items(section.bytes, 1),
                                .original = is_written ? allocate_items(section.bytes, 1) : NULL};
    call->stagings = staging;
    fill(staging);
    return staging->copy;
}

static void file(struct staging *staging, int request) {
    staging->request = request;
    pthread_mutex_lock(&lock);
    staging->next = staging_filed;
    staging_filed = staging;
    pthread_mutex_unlock(&lock);
}

static void finish(struct staging *staging) {
    write_back(staging);
    free(staging->copy);
    free(staging->original);
    free(staging);
}

void staging_hand_over(struct staging *stagings, const int *request) {
    for (struct staging *staging = stagings, *next; staging; staging = next) {
        next = staging->next;
        if (request)
            file(staging, *request);
        else
            finish(staging);
    }
}

static int index_of(int request, const int *requests, int count) {
    for (int i = 0; i < count; i++)
        if (requests[i] == request)
            return i;
    return -1;
}

struct staging *staging_take_filed(const int *requests, int count, bool starts) {
    struct staging *taken = NULL, *left = NULL;
    pthread_mutex_lock(&lock);
    for (struct staging *staging = staging_filed, *next; staging; staging = next) {
        next = staging->next;
        staging->index = index_of(staging->request, requests, count);
        struct staging **list = staging->index < 0 ? &left : &taken;
        staging->next = *list;
        *list = staging;
    }
    staging_filed = left;
    pthread_mutex_unlock(&lock);
    for (struct staging *staging = taken; starts && staging; staging = staging->next)
        fill(staging);
    return taken;
}

void staging_return_taken(struct staging *taken, const int *requests) {
    for (struct staging *staging = taken, *next; staging; staging = next) {
        next = staging->next;
        MPI_Request request = HANDLE_TO_C(Request, requests[staging->index]);
        if (request == MPI_REQUEST_NULL) {
            finish(staging);
            continue;
        }
        if (PMPIX_Request_is_complete(request))
            write_back(staging);
        file(staging, staging->request);
    }
}
