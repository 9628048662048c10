#include "mpiexec/wire/remote.h"

#include "base/text.h"
#include "mpiexec/util/child.h"

#include <errno.h>
#include <unistd.h>

const char *const remote_method_names[] = {"ssh", "rsh", "slurm", "fork", "lsf", "sge", "ll"};

void host_transfer(struct codec *codec, struct host *host) {
    codec_text(codec, &host->name);
    codec_text(codec, &host->user);
    codec_text(codec, &host->binding);
    codec_int(codec, &host->port, 0, UINT16_MAX);
    if (!host->name)
        codec_fail();
}

void remote_transfer(struct codec *codec, struct remote *remote) {
    codec_int(codec, &remote->method, 0, REMOTE_METHOD_COUNT - 1);
    codec_text(codec, &remote->program);
    codec_words(codec, &remote->extra_arguments);
    codec_bool(codec, &remote->forwards_x);
    codec_text(codec, &remote->agent_path);
    if (!remote->agent_path)
        codec_fail();
}

const char *remote_program(const struct remote *remote) {
    if (remote->method == REMOTE_FORK)
        return remote->agent_path;
    if (remote->program)
        return remote->program;
    static const char *const programs[REMOTE_METHOD_COUNT] = {
        [REMOTE_SSH] = "ssh",     [REMOTE_RSH] = "rsh",  [REMOTE_SLURM] = "srun",
        [REMOTE_LSF] = "blaunch", [REMOTE_SGE] = "qrsh", [REMOTE_LL] = "llspawn.stdio"};
    return programs[remote->method];
}

/* The path is all that a remote shell sees. The user's arguments and environment travel in frames. */
static void add_quoted(struct words *command, const char *path) {
    struct buffer word = {0};
    buffer_add_text(&word, "'");
    for (; *path; path++)
        buffer_add(&word, *path == '\'' ? "'\\''" : path, *path == '\'' ? 4 : 1);
    buffer_add_text(&word, "'");
    words_add(command, word.bytes);
    buffer_free(&word);
}

static void add_shell_arguments(struct words *command, const struct remote *remote, const struct host *host) {
    if (remote->method == REMOTE_SSH)
        words_add(command, remote->forwards_x ? "-X" : "-x");
    if (host->user) {
        words_add(command, "-l");
        words_add(command, host->user);
    }
    if (host->port) {
        words_add(command, "-p");
        words_take(command, text_format("%d", host->port));
    }
    words_add_all(command, &remote->extra_arguments);
    words_add(command, host->name);
    add_quoted(command, remote->agent_path);
}

/* The step takes all that the allocation has on the host, since the ranks run inside it. */
static void add_srun_arguments(struct words *command, const struct remote *remote, const struct host *host) {
    words_add_split(
        command,
        "--nodes=1 --ntasks=1 --ntasks-per-node=1 --overlap --whole --cpu-bind=none --mpi=none --quiet", " ");
    words_take(command, text_format("--nodelist=%s", host->name));
    words_add_all(command, &remote->extra_arguments);
    words_add(command, remote->agent_path);
}

static void add_scheduler_arguments(struct words *command, const struct remote *remote,
                                    const struct host *host) {
    if (remote->method == REMOTE_SGE)
        words_add_split(command, "-inherit -V", " ");
    words_add_all(command, &remote->extra_arguments);
    words_add(command, host->name);
    words_add(command, remote->agent_path);
}

pid_t remote_start(const struct remote *remote, const struct host *host, int fd) {
    struct words command = {0};
    words_add(&command, remote_program(remote));
    if (remote->method == REMOTE_SLURM)
        add_srun_arguments(&command, remote, host);
    else if (remote->method == REMOTE_SSH || remote->method == REMOTE_RSH)
        add_shell_arguments(&command, remote, host);
    else if (remote->method != REMOTE_FORK)
        add_scheduler_arguments(&command, remote, host);
    words_add(&command, AGENT_FLAG);

    /* ssh stays in the terminal's process group, so that it can ask for a password. srun must leave it,
     * because it would act on Ctrl-C by itself. */
    pid_t pid = child_start(&(struct child){
        .path = command.items[0],
        .arguments = command.items,
        .environment = environ,
        .standard = {fd, fd, STDERR_FILENO},
        .group = remote->method == REMOTE_SLURM ? CHILD_LEADS_GROUP : CHILD_KEEPS_GROUP,
    });
    int error = errno;
    words_free(&command);
    errno = error;
    return pid;
}
