#include "process/spawn_args.h"

#include "base/memory.h"
#include "base/text.h"
#include "boot/boot.h"
#include "device/memory_kinds.h"
#include "object/error.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static bool scan_number(const char **cursor, int *number) {
    *cursor += strspn(*cursor, " ");
    bool is_negative = text_skip(cursor, "-");
    if (!text_scan_int(cursor, 0, INT32_MAX, number))
        return false;
    *number = is_negative ? -*number : *number;
    *cursor += strspn(*cursor, " ");
    return true;
}

/* The largest of first, first + step, ... up to last that is at most `most`, or a negative number. */
static int64_t largest_in_triplet(int64_t first, int64_t last, int64_t step, int64_t most) {
    if (step < 0) {
        last = first + (last - first) / step * step;
        return largest_in_triplet(last, first, -step, most);
    }
    return first > most ? -1 : first + (min64(last, most) - first) / step * step;
}

static int largest_allowed(const char *soft, int most, int32_t *count) {
    const char *cursor = soft;
    int64_t largest = -1;
    bool is_valid;
    do {
        int first = 0, last, step = 1;
        is_valid = scan_number(&cursor, &first);
        last = first;
        if (is_valid && text_skip(&cursor, ":"))
            is_valid =
                scan_number(&cursor, &last) && (!text_skip(&cursor, ":") || scan_number(&cursor, &step));
        is_valid = is_valid && step != 0 && (first == last || (last > first) == (step > 0));
        if (is_valid)
            largest = max64(largest, largest_in_triplet(first, last, step, most));
    } while (is_valid && text_skip(&cursor, ","));
    if (!is_valid || *cursor)
        return error_new(MPI_ERR_SPAWN, "the info key soft is \"%s\"; it must be like 1,4:16:4", soft);
    if (largest < 0)
        return error_new(MPI_ERR_SPAWN,
                         "the info key soft is \"%s\", and allows no number from 0 to maxprocs, %d", soft,
                         most);
    *count = (int32_t)largest;
    return MPI_SUCCESS;
}

/* Takes over the value. */
static void add_hint(struct spawn_program *program, const char *key, char *value) {
    program->hints[program->hint_count++] = (struct spawn_hint){key, value};
}

/* The launcher has a working directory of its own. */
static char *absolute(const char *path) {
    char *current = path && path[0] == '/' ? NULL : get_current_dir_name();
    if (!path)
        return current ? current : memory_copy_text(".");
    char *whole = current ? text_format("%s/%s", current, path) : memory_copy_text(path);
    free(current);
    return whole;
}

static bool is_runnable_in(const char *directory, const char *folder, int folder_length,
                           const char *command) {
    char *path = text_format("%s/%.*s/%s", folder[0] == '/' ? "" : directory, folder_length, folder, command);
    struct stat status;
    bool is_runnable = stat(path, &status) == 0 && S_ISREG(status.st_mode) && access(path, X_OK) == 0;
    free(path);
    return is_runnable;
}

static bool is_runnable_on(const char *directory, const char *folders, const char *command) {
    for (int length; folders && *folders; folders += length + (folders[length] == ':')) {
        length = (int)strcspn(folders, ":");
        if (is_runnable_in(directory, folders, length, command))
            return true;
    }
    return false;
}

/* Other launchers answer a program that is missing by ending the whole job, or not at all. */
static int check_program(const char *command, const char *directory, const char *folders) {
    if (access(directory, X_OK) != 0)
        return error_new(MPI_ERR_SPAWN, "cannot enter the working directory %s: %m", directory);
    if (is_runnable_on(directory, command[0] == '/' ? "/" : ".", command) ||
        (!strchr(command, '/') &&
         (is_runnable_on(directory, folders, command) || is_runnable_on(directory, getenv("PATH"), command))))
        return MPI_SUCCESS;
    return error_new(MPI_ERR_SPAWN, "cannot run %s: there is no such executable file %s %s", command,
                     strchr(command, '/') ? "as seen from" : "in the info key path, in PATH or in",
                     directory);
}

static int add_hints(struct spawn_args *args, struct spawn_program *program, struct info *info, int appnum) {
    static const char *const plain_keys[] = {"host", "hosts", "path", "mpi_initial_errhandler",
                                             MEMORY_KINDS_KEY};
    _Static_assert(count_of(plain_keys) + 3 <= SPAWN_MOST_HINTS, "all hints fit");
    const char *host_file = info_find(info, "hostfile");
    bool names_hosts = host_file || info_find(info, "host") || info_find(info, "hosts");
    char *directory = absolute(info_find(info, "wdir"));
    add_hint(program, "wdir", directory);
    for (size_t i = 0; i < count_of(plain_keys); i++)
        if (info_find(info, plain_keys[i]))
            add_hint(program, plain_keys[i], memory_copy_text(info_find(info, plain_keys[i])));
    if (host_file)
        add_hint(program, "hostfile", absolute(host_file));
    add_hint(program, "appnum", text_format("%lld", (long long)info_find_number(info, "appnum", appnum)));
    args->names_hosts |= names_hosts;
    if (names_hosts || job.own_launcher)
        return MPI_SUCCESS;
    return check_program(program->command, directory, info_find(info, "path"));
}

static int count_processes(struct spawn_args *args, int count, char **commands, const int *most) {
    if (count < 1)
        return error_new(MPI_ERR_ARG, "count is %d; it must be at least 1", count);
    for (int i = 0; i < count; i++) {
        if (!commands[i])
            return error_new(MPI_ERR_ARG, "array_of_commands[%d] is NULL", i);
        if (most[i] < 0)
            return error_new(MPI_ERR_ARG, "array_of_maxprocs[%d] is %d; it may not be negative", i, most[i]);
    }
    args->command_count = count;
    args->counts = memory_zeroed((size_t)count, sizeof *args->counts);
    for (int i = 0; i < count; i++)
        args->counts[i] = (struct spawn_count){most[i], most[i]};
    return MPI_SUCCESS;
}

int spawn_args_parse(struct spawn_args *args, int count, char **commands, char ***arguments, const int *most,
                     struct info *const *infos) {
    TRY(count_processes(args, count, commands, most));
    args->programs = memory_zeroed((size_t)count, sizeof *args->programs);
    for (int i = 0; i < count; i++) {
        const char *soft = info_find(infos[i], "soft");
        if (soft)
            TRY(largest_allowed(soft, most[i], &args->counts[i].started));
        if (args->counts[i].started == 0)
            continue;
        struct spawn_program *program = &args->programs[args->program_count++];
        program->command = commands[i];
        program->arguments = arguments ? arguments[i] : NULL;
        program->count = args->counts[i].started;
        TRY(add_hints(args, program, infos[i], i));
    }
    return args->program_count
               ? MPI_SUCCESS
               : error_new(MPI_ERR_SPAWN, "maxprocs and the info key soft leave no process to start");
}

void spawn_args_free(struct spawn_args *args) {
    for (int i = 0; i < args->program_count; i++)
        for (int hint = 0; hint < args->programs[i].hint_count; hint++)
            free(args->programs[i].hints[hint].value);
    free(args->programs);
    free(args->counts);
}
