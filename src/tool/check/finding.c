#include "base/abort.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/stack/call.h"
#include "base/text.h"
#include "boot/boot.h"
#include "object/tolerate.h"
#include "process/unfreed.h"
#include "tool/check/parts.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { FINDING_BYTES = 1024 };

struct finding {
    enum finding_kind kind;
    uint64_t site;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct finding *findings;
static size_t finding_count;
static _Atomic bool has_errors;
static pid_t own_pid;

/* The C library goes on with the remaining handlers when one calls exit, and takes the later status. */
static void exit_with_findings(int status, void *unused) {
    (void)unused;
    if (getpid() != own_pid || abort_is_under_way())
        return;
    leaks_report();
    sampling_report();
    if (status == 0 && has_errors)
        exit(EXIT_FAILURE);
}

/* One call may break several rules, which their formats tell apart. */
static void report_tolerated(const char *format, const char *text) {
    uint64_t site = own_call.name ? site_of_call(own_call.return_address) : 0;
    if (finding_is_new(TOLERATED, site ^ text_hash(format)))
        finding_report(FINDING_WARNING, site, "%s is outside the standard: %s",
                       own_call.name ? own_call.name : "a call", text);
}

void findings_start(void) {
    tolerate_observer = report_tolerated;
    own_pid = getpid();
    sites_start();
    unfreed_observer = leaks_add_leftover;
    on_exit(exit_with_findings, NULL);
}

bool finding_is_new(enum finding_kind kind, uint64_t site) {
    pthread_mutex_lock(&lock);
    size_t at = 0;
    while (at < finding_count && (findings[at].kind != kind || findings[at].site != site))
        at++;
    bool is_missing = at == finding_count;
    if (is_missing) {
        findings = memory_resize(findings, ++finding_count, sizeof *findings);
        findings[at] = (struct finding){kind, site};
    }
    pthread_mutex_unlock(&lock);
    return is_missing;
}

void finding_report(enum severity severity, uint64_t site, const char *format, ...) {
    char text[FINDING_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    log_warning("%s: %s: %s", site_describe(site).text, severity == FINDING_WARNING ? "warning" : "error",
                text);
    if (severity == FINDING_ERROR)
        has_errors = true;
    if (severity == FINDING_FATAL)
        boot_abort(EXIT_FAILURE);
}

struct phrase comm_phrase(struct comm *comm) {
    struct phrase phrase = {"an unnamed communicator"};
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    comm_get_name(comm, name, &length);
    if (length > 0)
        (void)snprintf(phrase.text, sizeof phrase.text, comm->name ? "\"%s\"" : "%s", name);
    return phrase;
}
