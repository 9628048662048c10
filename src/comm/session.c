#include "comm/session.h"

#include "boot/boot.h"
#include "comm/group.h"
#include "device/memory_kinds.h"
#include "object/errhandler.h"

#include <strings.h>

const char *const session_process_set_names[] = {"mpi://WORLD", "mpi://SELF", NULL};

static char *launcher_memory_kinds;

static void grant_launcher_request(void) {
    launcher_memory_kinds = memory_kinds_granted(job.memory_kinds);
}

const char *session_memory_kinds(const struct session *session) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    if (session && session->memory_kinds)
        return session->memory_kinds;
    pthread_once(&once, grant_launcher_request);
    return launcher_memory_kinds;
}

int session_redirect_error(struct session *session, int code) {
    if (session && !load_acquire(&session->is_finalized))
        errhandler_redirect(&session->object);
    return code;
}

struct group *session_process_set(struct session *session, const char *name) {
    if (!strcasecmp(name, "mpi://WORLD"))
        return group_from_range(session, 0, 1, job.size);
    return !strcasecmp(name, "mpi://SELF") ? group_from_range(session, job.rank, 1, 1) : NULL;
}
