#include "tool/profile/profile.h"

#include "base/abort.h"
#include "base/log.h"
#include "base/memory.h"
#include "base/settings.h"
#include "base/text.h"
#include "boot/boot.h"
#include "coll/coll.h"
#include "object/error.h"
#include "op/op.h"
#include "process/runtime.h"
#include "tool/profile/summary.h"
#include "tool/profile/tsc.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>
#include <unistd.h>

static int64_t started;
static bool is_reported;
static char *page_path;

/* In one write, so that no other output comes between its lines. A stream would give up on a signal. */
static bool write_summary(int fd, void (*format)(const struct summary *, FILE *),
                          const struct summary *summary) {
    char *text = NULL;
    size_t length = 0;
    FILE *memory = open_memstream(&text, &length);
    if (!memory)
        return false;
    format(summary, memory);
    ssize_t written = fclose(memory);
    for (size_t done = 0; written >= 0 && done < length; done += (size_t)written)
        written = TEMP_FAILURE_RETRY(write(fd, text + done, length - done));
    free(text);
    return written >= 0;
}

static void write_screen(const struct summary *summary) {
    (void)fflush(stdout);
    (void)fflush(stderr);
    write_summary(STDERR_FILENO, summary_write_screen, summary);
}

static void write_page(const struct summary *summary) {
    int fd = (int)TEMP_FAILURE_RETRY(open(page_path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666));
    bool is_written = fd >= 0 && write_summary(fd, summary_write_page, summary);
    if ((fd >= 0 && close(fd) != 0 && errno != EINTR) || !is_written) {
        log_warning("cannot write the profile to %s: %m", page_path);
        write_screen(summary);
    }
}

/* With sessions alone there is no moment at which all processes could be asked. */
static void report_alone(void) {
    if (is_reported || runtime_is_active() || abort_is_under_way())
        return;
    struct rank_summary own = {.rank = job.rank};
    int64_t now = tsc_nanoseconds();
    struct summary summary = {.duration = now - started, .rank_count = 1, .ranks = &own};
    summary.rows = profile_counters_sum(&own, started, now, now);
    summary.row_count = own.row_count;
    summary_analyse(&summary);
    write_screen(&summary);
    free(summary.rows);
}

/* Whether an earlier job has the same file name: this one was spawned, comes later in a script, or is a job
 * of one that a rank runs as a command. */
static bool has_inherited_settings(void) {
    return job.spawned || job.generation > 0 || (!job.own_launcher && job.size == 1 && getenv("TERN_JOB_ID"));
}

void profile_start(void) {
    const char *path = settings.profile_file;
    char *folder = path && path[0] != '/' ? realpath(".", NULL) : NULL; /* the program may leave it */
    page_path = folder ? text_format("%s/%s", folder, path) : path ? memory_copy_text(path) : NULL;
    free(folder);
    if (page_path && has_inherited_settings()) {
        char *parents_path = page_path;
        page_path = text_format("%s.%" PRIx64 ".html", parents_path, job.id);
        free(parents_path);
    }
    tsc_calibrate();
    started = tsc_nanoseconds();
    (void)atexit(report_alone);
}

static int gather(struct summary *summary, const struct rank_summary *own, const struct profile_row *rows) {
    size_t count = comm_world.rank == 0 ? (size_t)comm_world.size : 0;
    summary->rank_count = (int)count;
    summary->ranks = memory_zeroed(count + 1, sizeof *own);
    TRY(coll_gather(own, sizeof *own, datatype_byte, summary->ranks, sizeof *own, datatype_byte, 0,
                    &comm_world, COLL_BLOCKING, NULL));
    int64_t *bytes = memory_zeroed(2 * count + 1, sizeof *bytes), *offsets = bytes + count;
    for (size_t i = 0; i < count; i++) {
        bytes[i] = summary->ranks[i].row_count * (int64_t)sizeof *rows;
        offsets[i] = summary->row_count * (int64_t)sizeof *rows;
        summary->row_count += summary->ranks[i].row_count;
    }
    summary->rows = memory_zeroed((size_t)summary->row_count + 1, sizeof *rows);
    int error = coll_gatherv(rows, own->row_count * (int64_t)sizeof *rows, datatype_byte, summary->rows,
                             bytes, offsets, datatype_byte, 0, &comm_world, COLL_BLOCKING, NULL);
    free(bytes);
    return error;
}

/* The run lasts from the first return from MPI_Init until just after the last call of MPI_Finalize. */
static int summarise_world(struct summary *summary) {
    int64_t finished = tsc_nanoseconds();
    int64_t offset = clock_nanoseconds() - finished + clock_time_of_day_offset();
    int64_t bounds[] = {-(started + offset), finished + offset + 1};
    TRY(coll_allreduce(MPI_IN_PLACE, bounds, 2, datatype_int64, op_predefined(OP_MAX), &comm_world,
                       COLL_BLOCKING, NULL));
    summary->duration = bounds[1] + bounds[0];
    struct rank_summary own = {.rank = job.rank};
    struct profile_row *rows = profile_counters_sum(&own, -bounds[0] - offset, finished, bounds[1] - offset);
    int error = gather(summary, &own, rows);
    free(rows);
    return error;
}

void profile_report_world(void) {
    struct summary summary = {0};
    is_reported = true;
    int error = summarise_world(&summary);
    if (error && comm_world.rank == 0) {
        log_warning("there is no profile, since a rank has failed");
    } else if (comm_world.rank == 0) {
        summary_analyse(&summary);
        (page_path ? write_page : write_screen)(&summary);
    }
    free(summary.ranks);
    free(summary.rows);
}
