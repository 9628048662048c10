#include "base/stack/call.h"

#include "base/log.h"
#include "base/stack/source_line.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#if __has_include(<execinfo.h>)
#include <execinfo.h>
#else
static int backtrace(void **frames, int capacity) {
    (void)frames, (void)capacity;
    return 0;
}
#endif

enum { MOST_FRAMES = 48, SITE_BYTES = 512 };

_Thread_local struct call call_of_thread;

bool call_is_in_mpi_library(const void *address) {
    Dl_info found;
    if (!dladdr(address, &found) || !found.dli_fname)
        return false;
    const char *slash = strrchr(found.dli_fname, '/');
    return strncmp(slash ? slash + 1 : found.dli_fname, "libmpi", strlen("libmpi")) == 0;
}

const void *call_past_binding(const void *address, bool (*is_in_binding)(const void *)) {
    void *frames[MOST_FRAMES];
    int count = backtrace(frames, MOST_FRAMES), at = 0;
    while (at < count && frames[at] != address)
        at++;
    while (at < count && is_in_binding(frames[at]))
        at++;
    return at < count ? frames[at] : NULL;
}

void call_site(char *text, size_t capacity) {
    const void *address = own_call.return_address;
    if (address && call_is_in_mpi_library(address))
        address = call_past_binding(address, call_is_in_mpi_library);
    if (!address || !source_line_of_call(address, text, capacity))
        text[0] = '\0';
}

void call_print_stack(int fd) {
    void *frames[MOST_FRAMES];
    for (int i = 0, count = backtrace(frames, MOST_FRAMES), shown = 0; i < count; i++) {
        Dl_info found = {0};
        char line[SITE_BYTES] = "";
        if (call_is_in_mpi_library(frames[i]) || !dladdr(frames[i], &found))
            continue;
        source_line_of_call(frames[i], line, sizeof line);
        log_print(fd, "    #%d %s+0x%tx %s %s\n", shown++, found.dli_fname,
                  (char *)frames[i] - (char *)found.dli_fbase, found.dli_sname ? found.dli_sname : "", line);
    }
}
