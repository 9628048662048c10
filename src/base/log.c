#include "base/log.h"

#include "base/settings.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

static int own_rank = -1;

void log_set_rank(int rank) {
    own_rank = rank;
}

PRINTF_LIKE(1, 0) static void log_line(const char *format, va_list arguments) {
    char line[4096];
    size_t length = (size_t)(own_rank < 0 ? snprintf(line, sizeof line, "tern: ")
                                          : snprintf(line, sizeof line, "tern: rank %d: ", own_rank));
    length += (size_t)max64(0, vsnprintf(line + length, sizeof line - length, format, arguments));
    if (length >= sizeof line)
        length = sizeof line - 1;
    line[length++] = '\n';
    while (write(STDERR_FILENO, line, length) < 0 && errno == EINTR) {
    }
}

void log_warning(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    log_line(format, arguments);
    va_end(arguments);
}

void log_verbose(const char *format, ...) {
    if (!settings.verbose)
        return;
    va_list arguments;
    va_start(arguments, format);
    log_line(format, arguments);
    va_end(arguments);
}

void log_fatal(const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    log_line(format, arguments);
    va_end(arguments);
    fflush(NULL);
    _exit(1);
}
