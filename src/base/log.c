#include "base/log.h"

#include "base/abort.h"
#include "base/settings.h"
#include "base/threads.h"

#include <errno.h>
#include <limits.h>
#include <poll.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

static int own_rank = -1;

void log_set_rank(int rank) {
    own_rank = rank;
}

/* The program may have made the descriptor nonblocking. */
static void write_all(int fd, const char *text, size_t length) {
    for (size_t done = 0; done < length;) {
        ssize_t written = write(fd, text + done, length - done);
        if (written > 0)
            done += (size_t)written;
        else if (written < 0 && errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (written == 0 || errno != EINTR)
            return;
    }
}

/* The line is on the heap, to spare the stack; if there is none left, its beginning has to do. */
PRINTF_LIKE(1, 0) static void log_line(const char *format, va_list arguments) {
    int cause = errno; /* for %m */
    char spare[256], *whole = malloc(PIPE_BUF), *line = whole ? whole : spare;
    size_t capacity = whole ? PIPE_BUF : sizeof spare;
    size_t length = (size_t)(own_rank < 0 ? snprintf(line, capacity, "tern: ")
                                          : snprintf(line, capacity, "tern: rank %d: ", own_rank));
    errno = cause;
    length += (size_t)max64(0, vsnprintf(line + length, capacity - length, format, arguments));
    if (length >= capacity)
        length = capacity - 1;
    line[length++] = '\n';
    write_all(STDERR_FILENO, line, length);
    free(whole);
}

void log_print(int fd, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    char *text;
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    if (length < 0)
        return;
    write_all(fd, text, (size_t)length);
    free(text);
}

void log_flush_stdout(void) {
    if (ftrylockfile(stdout) != 0)
        return;
    sigset_t before;
    threads_block_signals(&before); /* stdio drops its buffer if a write is interrupted */
    fflush(stdout);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    funlockfile(stdout);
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
    abort_process(1, NULL, 0);
}
