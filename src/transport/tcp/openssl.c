#include "transport/tcp/openssl.h"

#include "base/log.h"
#include "transport/tcp/tls.h"

#include <dlfcn.h>

struct openssl_functions openssl;

static void *open_library(void) {
    return dlopen("libssl.so.3", RTLD_NOW | RTLD_LOCAL);
}

void tls_preload(void) {
    open_library();
}

static void stop(const char *reason) {
    log_fatal("cannot encrypt traffic between hosts: %s; install OpenSSL 3, or on a trusted network set "
              "TERN_ENCRYPT=0 for every process",
              reason ? reason : "OpenSSL has failed");
}

static void *found(void *address) {
    if (!address)
        stop(dlerror());
    return address;
}

void openssl_load(void) {
    void *library = found(open_library());
#define LOOK_UP(result, name, ...) *(void **)&openssl.name = found(dlsym(library, #name));
    OPENSSL_FUNCTIONS(LOOK_UP)
}

void openssl_require(bool has_worked) {
    if (!has_worked)
        stop(openssl.ERR_reason_error_string(openssl.ERR_get_error()));
}
