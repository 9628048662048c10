/* How this process was started, as the keys of MPI_INFO_ENV. */
#include "object/errhandler.h"
#include "object/info.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

enum { VALUE_BYTES = MPI_MAX_INFO_VAL, COMMAND_LINE_BYTES = 2 * VALUE_BYTES };

/* Writes as many arguments as fit, each ending in a null character. Returns the bytes written. */
static size_t read_command_line(int argc, char **argv, char line[static COMMAND_LINE_BYTES]) {
    int64_t length = 0;
    for (int i = 0; i < argc && argv[i] && length < COMMAND_LINE_BYTES; i++)
        length += snprintf(line + length, (size_t)(COMMAND_LINE_BYTES - length), "%s", argv[i]) + 1;
    int file = argc > 0 ? -1 : open("/proc/self/cmdline", O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
        length = max64(0, read(file, line, COMMAND_LINE_BYTES));
        close(file);
    }
    length = min64(length, COMMAND_LINE_BYTES);
    if (length)
        line[length - 1] = '\0';
    return (size_t)length;
}

void environment_describe(int argc, char **argv,
                          void (*put)(struct info *, const char *key, const char *value), struct info *info) {
    char line[COMMAND_LINE_BYTES], value[VALUE_BYTES];
    size_t length = read_command_line(argc, argv, line);
    if (length) {
        size_t arguments = strlen(line) + 1;
        for (size_t i = arguments; i + 1 < length; i++)
            if (!line[i])
                line[i] = ' ';
        snprintf(value, sizeof value, "%.*s", VALUE_BYTES - 1, line);
        put(info, "command", value);
        snprintf(value, sizeof value, "%.*s", VALUE_BYTES - 1, arguments < length ? line + arguments : "");
        if (*value)
            put(info, "argv", value);
    }
    /* Not job.size, since the answer must be the same before MPI has started. */
    const char *size = getenv("PMI_SIZE");
    if (size)
        put(info, "maxprocs", size);
    struct utsname system;
    if (!uname(&system)) {
        put(info, "host", system.nodename);
        put(info, "arch", system.machine);
    }
    if (getcwd(value, sizeof value))
        put(info, "wdir", value);
    put(info, "mpi_initial_errhandler", errhandler_initial_name());
}
