/* Spawning. The root opens a port, whose name the launcher hands to the children for MPI_Init to call. */
#include "boot/spawn.h"
#include "base/memory.h"
#include "base/settings.h"
#include "boot/boot.h"
#include "object/errhandler.h"
#include "object/error.h"
#include "process/dynamic.h"
#include "process/port.h"
#include "process/runtime.h"
#include "process/wish.h"

#include <pthread.h>
#include <stdlib.h>

static int spawn_error(char *cause) {
    int error = cause ? error_new(MPI_ERR_SPAWN, "%s", cause) : MPI_SUCCESS;
    free(cause);
    return error;
}

static int as_spawn_error(int error, const char *context) {
    char text[MPI_MAX_ERROR_STRING];
    if (!error)
        return MPI_SUCCESS;
    error_text(error, text);
    return error_new(MPI_ERR_SPAWN, "%s: %s", context, text);
}

static int start_children(const struct wish *wish, int *fd) {
    bool may_be_elsewhere, are_calling;
    char port[PORT_NAME_BYTES];
    TRY(spawn_error(boot_prepare_to_spawn(&may_be_elsewhere)));
    names_tell_launcher();
    TRY(as_spawn_error(port_open(may_be_elsewhere || wish->names_hosts, port),
                       "the children could not call"));
    int error = spawn_error(boot_spawn(wish->programs, wish->program_count, port, &are_calling));
    if (!error) {
        int64_t seconds = are_calling ? 2 * settings.network_timeout : settings.connect_timeout;
        error = as_spawn_error(port_answer(port, seconds ? seconds : NO_TIME_LIMIT, fd),
                               "the children did not reach their parent in MPI_Init");
    }
    port_close(port);
    return error;
}

/* Only the root knows how many codes there are. */
static int share_tallies(const struct party *party, int root, struct wish *wish) {
    TRY(party_bcast(party, root, &wish->tally_count, sizeof wish->tally_count));
    if (party->group->rank != root)
        wish->tallies = memory_zeroed((size_t)wish->tally_count, sizeof *wish->tallies);
    return party_bcast(party, root, wish->tallies, wish->tally_count * (int64_t)sizeof *wish->tallies);
}

static void fill_codes(const struct wish *wish, int error, int *codes) {
    for (int i = 0; i < wish->tally_count; i++) {
        struct tally tally = wish->tallies[i];
        int left_out =
            error || tally.started == tally.asked
                ? error
                : error_new(MPI_ERR_SPAWN, "the info key soft allows only %d processes", tally.started);
        for (int process = 0; process < tally.asked; process++)
            *codes++ = process < tally.started ? error : left_out;
    }
}

int dynamic_spawn_multiple(int count, char **commands, char ***arguments, const int *most,
                           struct info *const *infos, int root, struct comm *comm, struct comm **result,
                           int *codes) {
    struct wish wish = {0};
    struct party party = party_of(comm);
    int fd = -1, error = MPI_SUCCESS;
    TRY(party_agree(&party, MPI_SUCCESS, &root));
    if (comm->rank == root)
        error = wish_make(&wish, count, commands, arguments, most, infos);
    if (comm->rank == root && !error)
        error = start_children(&wish, &fd);
    int sharing_error = share_tallies(&party, root, &wish);
    error = dynamic_meet(&party, root, fd, first_error(error, sharing_error), MPI_ERR_SPAWN, result);
    if (codes != MPI_ERRCODES_IGNORE && codes && !sharing_error)
        fill_codes(&wish, error, codes);
    wish_free(&wish);
    if (error)
        return error;
    errhandler_inherit(&(*result)->object, &comm->object);
    comm_apply_hints(*result, comm->rank == root ? infos[0] : NULL);
    return MPI_SUCCESS;
}

int dynamic_spawn(const char *command, char **arguments, int most, struct info *info, int root,
                  struct comm *comm, struct comm **result, int *codes) {
    return dynamic_spawn_multiple(1, (char **)&command, &arguments, &most, &info, root, comm, result, codes);
}

/* The children's side. The handle is the user's from the start, and so goes stale when the user frees it. */

static handle_t parent_handle;
static int parent_error;

static int call_parent(int *fd) {
    char port[PORT_NAME_BYTES];
    if (!boot_parent_port(port, sizeof port))
        return error_new(MPI_ERR_SPAWN, "the launcher says that this job was spawned, but not by whom");
    return as_spawn_error(port_call(port, NO_TIME_LIMIT, fd), "cannot reach the parent");
}

static void meet_parent(void) {
    struct comm *parent;
    int fd = -1;
    runtime_connect();
    boot_set_connected(true);
    int error = job.rank == 0 ? call_parent(&fd) : MPI_SUCCESS;
    struct party everybody = dynamic_bare_party(0, job.size);
    parent_error = dynamic_meet(&everybody, 0, fd, error, MPI_ERR_SPAWN, &parent);
    group_release(everybody.group);
    if (parent_error)
        return;
    comm_set_name(parent, "MPI_COMM_PARENT");
    parent->is_parent = true;
    parent_handle = object_give_to_user(&parent->object);
}

int dynamic_meet_parent(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (job.spawned)
        pthread_once(&once, meet_parent);
    return parent_error;
}

int dynamic_get_parent(MPI_Comm *parent) {
    TRY(dynamic_meet_parent());
    const struct comm *comm = job.spawned ? object_find(KIND_COMM, parent_handle) : NULL;
    bool is_alive = comm && comm->is_parent && load_relaxed(&comm->object.user_references) > 0;
    *parent = is_alive ? handle_as(MPI_Comm, parent_handle) : MPI_COMM_NULL;
    return MPI_SUCCESS;
}
