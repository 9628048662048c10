#include "transport/fabric/plugin.h"

#include "base/log.h"
#include "base/settings.h"
#include "base/text.h"
#include "base/threads.h"
#include "transport/fabric/fabric.h"

#include <dlfcn.h>
#include <glob.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum transport_choice { CHOICE_AUTO, CHOICE_TCP, CHOICE_OFI, CHOICE_UCX };

const struct driver *driver;
#define BY_DEFAULT "auto:"
static char label[sizeof BY_DEFAULT + DRIVER_NAME_BYTES] = BY_DEFAULT;
static char *const transport_name = label + sizeof BY_DEFAULT - 1;

/* Opened to prove that the transport works, and then given to the first lane that asks. */
static struct endpoint *spare_endpoint;
static struct endpoint_facts spare_facts;

/* Fabric libraries install handlers as they load and as they open endpoints, and start threads. Signals are
 * the program's, so those threads start with them blocked, and the handlers are put back. */
static struct {
    pthread_mutex_t lock;
    struct sigaction actions[NSIG];
    sigset_t mask;
    stack_t stack;
} signals = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void signals_save(void) {
    pthread_mutex_lock(&signals.lock);
    threads_block_signals(&signals.mask);
    sigaltstack(NULL, &signals.stack);
    for (int number = 1; number < NSIG; number++)
        sigaction(number, NULL, &signals.actions[number]);
}

static void signals_restore(void) {
    for (int number = 1; number < NSIG; number++) {
        struct sigaction now;
        if (sigaction(number, NULL, &now) == 0 && now.sa_handler != signals.actions[number].sa_handler)
            sigaction(number, &signals.actions[number], NULL);
    }
    sigaltstack(&signals.stack, NULL);
    pthread_sigmask(SIG_SETMASK, &signals.mask, NULL);
    pthread_mutex_unlock(&signals.lock);
}

/* Beside the library if it is there, and else wherever the dynamic loader finds it. */
static void *load(const char *kind) {
    Dl_info own;
    const char *slash = dladdr(&driver, &own) ? strrchr(own.dli_fname, '/') : NULL;
    int folder_bytes = slash ? (int)(slash + 1 - own.dli_fname) : 0;
    char *path = text_format("%.*slibtern-%s.so", folder_bytes, slash ? own.dli_fname : "", kind);
    void *library = dlopen(access(path, F_OK) == 0 ? path : path + folder_bytes, RTLD_NOW | RTLD_LOCAL);
    free(path);
    return library;
}

static const char *open_driver(const char *kind) {
    void *library = load(kind);
    const struct driver *found = library ? dlsym(library, "tern_driver") : NULL;
    if (!found)
        return dlerror();
    if (found->version != DRIVER_VERSION)
        return "its plug-in is from another version of Tern";
    struct driver_options options = {boot_may_span_machines(), settings.remote_access, settings.interface,
                                     fabric_close_at_exit};
    const char *failure = found->open(&options, transport_name);
    if (!failure)
        failure = found->endpoint_open(&spare_endpoint, &spare_facts);
    driver = failure ? NULL : found;
    return failure;
}

static bool try_driver(const char *kind) {
    signals_save();
    const char *failure = open_driver(kind);
    signals_restore();
    if (failure && settings.transport != CHOICE_AUTO)
        log_fatal("TERN_TRANSPORT is %s, which cannot be used here: %s", kind, failure);
    if (failure)
        log_verbose("not using %s: %s", kind, failure);
    return !failure;
}

/* Whether a file that matches starts with the text. */
static bool any_file_says(const char *pattern, const char *text) {
    glob_t paths = {0};
    bool says = false;
    glob(pattern, GLOB_NOSORT, NULL, &paths);
    for (size_t i = 0; i < paths.gl_pathc && !says; i++) {
        char line[32];
        says = !*text || (text_read_file(paths.gl_pathv[i], line, sizeof line) &&
                          strncmp(line, text, strlen(text)) == 0);
    }
    globfree(&paths);
    return says;
}

/* UCX is made for NVIDIA's adapters. The other makers write providers for libfabric. */
static void choose_by_hardware(void) {
    static const char active[] = "4:";
    bool is_nvidia = any_file_says("/sys/class/infiniband/mlx*/ports/*/state", active);
    bool has_adapter = is_nvidia || any_file_says("/sys/class/infiniband/*/ports/*/state", active) ||
                       any_file_says("/sys/class/cxi/*", "");
    if (has_adapter && !try_driver(is_nvidia ? "ucx" : "ofi"))
        try_driver(is_nvidia ? "ofi" : "ucx");
}

void plugin_choose(void) {
    if (settings.transport == CHOICE_AUTO && boot_may_span_machines())
        choose_by_hardware();
    else if (settings.transport >= CHOICE_OFI)
        try_driver(settings.transport == CHOICE_OFI ? "ofi" : "ucx");
    for (char *odd; (odd = strpbrk(transport_name, " \t\n=;/"));) /* it becomes part of an address */
        *odd = '+';
}

bool network_has_remote_access(void) {
    return driver && spare_facts.has_remote_access;
}

const char *plugin_name(void) {
    return driver ? transport_name : "tcp";
}

const char *plugin_label(void) {
    return driver && settings.transport == CHOICE_AUTO ? label : plugin_name();
}

bool plugin_agrees_with(const char *address) {
    bool yields = text_skip(&address, BY_DEFAULT) || strncmp(address, "tcp/", 4) == 0;
    return (yields && (!driver || settings.transport == CHOICE_AUTO)) ||
           (text_skip(&address, plugin_name()) && *address == '/');
}

struct endpoint *plugin_open_endpoint(struct endpoint_facts *facts) {
    signals_save();
    struct endpoint *endpoint = spare_endpoint;
    *facts = spare_facts;
    spare_endpoint = NULL;
    const char *failure = endpoint ? NULL : driver->endpoint_open(&endpoint, facts);
    signals_restore();
    if (failure)
        log_fatal("cannot open another endpoint of %s (TERN_LANES=1 needs fewer): %s", transport_name,
                  failure);
    return endpoint;
}
