#include "boot/spawn.h"

#include "base/memory.h"
#include "base/text.h"
#include "boot/helper.h"
#include "boot/pmi_channel.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define PARENT_PORT_KEY "PARENT_ROOT_PORT_NAME"

/* Other launchers take lines of 1,024 bytes. */
enum { LONGEST_VALUE = 900 };

static _Atomic bool has_helper;

static bool talks_to_tern(void) {
    return job.own_launcher || helper_is_running();
}

static bool has_server(void) {
    return has_helper ? helper_is_running() : pmi_channel_fd() >= 0;
}

char *boot_prepare_to_spawn(bool *may_be_elsewhere) {
    static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
    char *failure = NULL;
    pthread_mutex_lock(&starting);
    if (!has_server()) {
        has_helper = true;
        failure = helper_start();
    }
    pthread_mutex_unlock(&starting);
    struct pmi_reply reply;
    *may_be_elsewhere = failure || !talks_to_tern() || !pmi_ask(&reply, "tern_hosts", "cmd=tern_ask_hosts") ||
                        pmi_line_number(&reply.line, "others", 1) > 0;
    return failure;
}

struct pmi_spawn_text {
    FILE *lines;
    bool is_beyond_pmi; /* only Tern's mpiexec understands it */
};

/* Ends a line whose key has been written. */
static void add_value(struct pmi_spawn_text *request, const char *value) {
    for (;;) {
        int length = (int)min64((int64_t)strcspn(value, "\n"), LONGEST_VALUE);
        fprintf(request->lines, "%.*s\n", length, value);
        value += length;
        if (!*value)
            return;
        request->is_beyond_pmi = true;
        fputc(*value == '\n' ? PMI_AFTER_NEWLINE : PMI_GOES_ON, request->lines);
        value += *value == '\n';
    }
}

static void add_program(struct pmi_spawn_text *request, const struct spawn_program *program, int number,
                        int count, const char *port) {
    FILE *lines = request->lines;
    int argument_count = 0;
    while (program->arguments && program->arguments[argument_count])
        argument_count++;
    fprintf(lines, "mcmd=spawn\nnprocs=%d\nexecname=", program->count);
    add_value(request, program->command);
    fprintf(lines, "totspawns=%d\nspawnssofar=%d\nargcnt=%d\n", count, number, argument_count);
    for (int i = 0; i < argument_count; i++) {
        fprintf(lines, "arg%d=", i + 1);
        add_value(request, program->arguments[i]);
    }
    fprintf(lines, "preput_num=1\npreput_key_0=" PARENT_PORT_KEY "\npreput_val_0=%s\ninfo_num=%d\n", port,
            program->hint_count);
    for (int i = 0; i < program->hint_count; i++) {
        fprintf(lines, "info_key_%d=%s\ninfo_val_%d=", i, program->hints[i].key, i);
        add_value(request, program->hints[i].value);
    }
    fputs("endcmd\n", lines);
}

static char *send_request(const char *lines) {
    struct pmi_reply reply;
    if (pmi_ask_lines(&reply, "spawn_result", lines))
        return NULL;
    char *cause = pmi_unescape(pmi_line_text(&reply.line, "msg"));
    if (talks_to_tern())
        return cause;
    char *failure =
        text_format("the launcher (%s) refused: %s", job.launcher, *cause ? cause : "it gave no reason");
    free(cause);
    return failure;
}

char *boot_spawn(const struct spawn_program *programs, int count, const char *port, bool *are_calling) {
    char *lines = NULL, *failure;
    size_t length;
    struct pmi_spawn_text request = {open_memstream(&lines, &length), false};
    for (int i = 0; request.lines && i < count; i++)
        add_program(&request, &programs[i], i + 1, count, port);
    *are_calling = talks_to_tern();
    if (!request.lines || fclose(request.lines) != 0)
        failure = memory_copy_text("there is no memory for the request");
    else if (request.is_beyond_pmi && !talks_to_tern())
        failure = text_format("an argument or hint has a newline or more than %d bytes, which only Tern's "
                              "mpiexec takes; the launcher is %s",
                              LONGEST_VALUE, job.launcher);
    else
        failure = send_request(lines);
    free(lines);
    return failure;
}

bool boot_parent_port(char *port, size_t capacity) {
    return boot_get(-1, PARENT_PORT_KEY, port, capacity);
}

void boot_set_connected(bool connected) {
    static _Atomic bool is_connected;
    if (atomic_exchange(&is_connected, connected) != connected && talks_to_tern())
        pmi_tell("cmd=tern_connected connected=%d", connected);
}

/* Slurm answers with info, and no rc. */
static bool name_is_granted(bool has_no_error, const struct pmi_reply *reply) {
    return has_no_error && strcmp(pmi_line_text(&reply->line, "info"), "fail") != 0;
}

/* A launcher's limit on the length of a service's name may be as low as 64. */
static char *key_of(const char *service) {
    enum { LONGEST_KEY = 60, KEPT = 40 };
    char *key = pmi_escape(service);
    if (!*key || strlen(key) > LONGEST_KEY) {
        char *shortened = text_format("%.*s%%-%016" PRIx64, KEPT, key, text_hash(service));
        free(key);
        return shortened;
    }
    return key;
}

enum name_result boot_publish_name(const char *service, const char *port) {
    if (!has_server())
        return NAME_HAS_NO_TABLE;
    struct pmi_reply reply;
    char *key = key_of(service), *value = pmi_escape(port);
    enum name_result result = NAME_TOO_LONG;
    if (strlen(value) <= LONGEST_VALUE) {
        bool is_done = pmi_ask(&reply, "publish_result", "cmd=publish_name service=%s port=%s", key, value);
        result = name_is_granted(is_done, &reply) ? NAME_DONE : NAME_REFUSED;
    }
    free(key);
    free(value);
    return result;
}

void boot_unpublish_name(const char *service) {
    struct pmi_reply reply;
    char *key = key_of(service);
    if (has_server())
        pmi_ask(&reply, "unpublish_result", "cmd=unpublish_name service=%s", key);
    free(key);
}

char *boot_lookup_name(const char *service) {
    struct pmi_reply reply;
    char *key = key_of(service);
    bool is_found =
        has_server() &&
        name_is_granted(pmi_ask(&reply, "lookup_result", "cmd=lookup_name service=%s", key), &reply);
    free(key);
    return is_found && *pmi_line_text(&reply.line, "port") ? pmi_unescape(pmi_line_text(&reply.line, "port"))
                                                           : NULL;
}
