/* Communicators with no parent. Members meet on the bootstrap context, under a hash of the string tag. */
#include "base/text.h"
#include "comm/tags.h"
#include "derive/derive.h"
#include "object/errhandler.h"
#include "object/error.h"
#include "process/runtime.h"
#include "process/sessions.h"

#include <string.h>

static int check_common(const struct group *group, const char *tag, const struct errhandler *handler) {
    TRY(errhandler_check_kind(handler, KIND_COMM));
    if (strlen(tag) >= MPI_MAX_STRINGTAG_LEN)
        return error_new(MPI_ERR_ARG, "stringtag has %zu characters; at most %d are allowed", strlen(tag),
                         MPI_MAX_STRINGTAG_LEN - 1);
    if (group->session && load_acquire(&group->session->is_finalized))
        return error_new(MPI_ERR_GROUP, "the group belongs to a session that has been finalized");
    if (group->size > 0 && group->rank == MPI_UNDEFINED)
        return error_new(MPI_ERR_GROUP, "this process is no member of the group");
    return MPI_SUCCESS;
}

static struct party bootstrap_party(struct group *group, const char *tag) {
    struct context *context = context_fixed(CONTEXT_BOOTSTRAP);
    return (struct party){context, group, context->route, NULL, tag_in(TAGS_PARTY, (uint32_t)text_hash(tag))};
}

/* Errors go to the handler that the communicator would have had. */
static int finish(int error, struct info *info, struct errhandler *handler, struct comm *comm) {
    if (error) {
        errhandler_redirect_to_handler(handler, KIND_COMM);
        return error;
    }
    if (!comm)
        return MPI_SUCCESS;
    comm_apply_hints(comm, info);
    return errhandler_set(&comm->object, handler);
}

int comm_create_from_group(struct group *group, const char *tag, struct info *info,
                           struct errhandler *handler, struct comm **result) {
    int error = check_common(group, tag, handler);
    *result = NULL;
    if (!error && group->size > 1)
        runtime_connect();
    if (!error && group->size > 0) {
        struct party party = bootstrap_party(group, tag);
        error = comm_from_party(&party, result);
    }
    return finish(error, info, handler, *result);
}

static int join_groups(struct group *local, int leader, struct group *remote, int remote_leader,
                       const char *tag, struct comm **result) {
    if (leader < 0 || leader >= local->size)
        return error_new(MPI_ERR_RANK, "local_leader is %d; it must be from 0 to %d", leader,
                         local->size - 1);
    for (int rank = 0; rank < remote->size; rank++)
        if (group_rank_of(local, group_peer(remote, rank)) != MPI_UNDEFINED)
            return error_new(MPI_ERR_GROUP, "the groups overlap: rank %d of remote_group is in both", rank);
    runtime_connect();
    struct party party = bootstrap_party(local, tag);
    struct message_bridge bridge = {0};
    int error = MPI_SUCCESS;
    if (local->rank == leader && (remote_leader < 0 || remote_leader >= remote->size))
        error = error_new(MPI_ERR_RANK, "remote_leader is %d; it must be from 0 to %d", remote_leader,
                          remote->size - 1);
    else if (local->rank == leader)
        bridge = message_bridge_to((struct envelope){party.context, group_peer(remote, remote_leader),
                                                     party.route, leader, party.tag});
    return intercomm_from_parties(&party, leader, &bridge.bridge, error, result);
}

int intercomm_create_from_groups(struct group *local, int leader, struct group *remote, int remote_leader,
                                 const char *tag, struct info *info, struct errhandler *handler,
                                 struct comm **result) {
    bool is_empty = local->size == 0 || remote->size == 0;
    int error = check_common(is_empty ? &group_empty : local, tag, handler);
    *result = NULL;
    if (!error && !is_empty)
        error = join_groups(local, leader, remote, remote_leader, tag, result);
    return finish(error, info, handler, *result);
}
