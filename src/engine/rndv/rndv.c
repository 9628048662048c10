#include "engine/rndv/rndv.h"

#include "base/memory.h"

#define DECLARATION(id, method) extern const struct rndv_method method;
#define ADDRESS(id, method) &(method),
RNDV_METHODS(DECLARATION)
const struct rndv_method *const rndv_methods[RNDV_METHOD_COUNT] = {RNDV_METHODS(ADDRESS)};

void rndv_start(struct transfer *receive) {
    receive->method = 0;
    while (!rndv_methods[receive->method]->is_usable(receive))
        receive->method++;
    rndv_methods[receive->method]->start(receive);
}

void rndv_fall_back(struct transfer *receive) {
    receive->matched.policy = NULL;
    receive->matched.copy = COPY_CACHED;
    pipeline_start(receive);
}

void rndv_send_cts(struct transfer *receive, struct cts cts) {
    cts.send = receive->matched.send;
    cts.receive = transfer_id(receive);
    cts.method = receive->method;
    cts.copy = receive->matched.copy;
    cts.bytes = cursor_left(&receive->data);
    conn_send(receive->conn, PACKET_CTS, &cts);
}

void rndv_send_fin(struct conn *conn, struct send_name send) {
    if (send.id)
        conn_send(conn, PACKET_FIN, &send);
}

bool rndv_may_have_read_stale(const struct transfer *receive) {
    atomic_thread_fence(memory_order_acquire);
    return load_relaxed(&peer_member(receive->conn->peer)->abandoned_sends) > 0;
}

void rndv_finish(struct transfer *receive) {
    if (rndv_may_have_read_stale(receive)) {
        rndv_fall_back(receive);
    } else {
        rndv_send_fin(receive->conn, receive->matched.send);
        transfer_finish(receive);
    }
}

/* Copies that CMA cannot do are timed apart, since they mostly pack a datatype too. */
enum copy_method rndv_choose_copy(struct transfer *receive, bool cma_is_usable) {
    struct conn *conn = receive->conn;
    if (!conn->policies)
        conn->policies = memory_zeroed(2, sizeof *conn->policies);
    receive->matched.policy = &conn->policies[cma_is_usable];
    return receive->matched.copy =
               (uint8_t)copy_choose(receive->matched.policy, receive->request.outcome.bytes, cma_is_usable);
}

void rndv_record_time(struct transfer *receive, int64_t ended, int64_t bytes) {
    if (receive->matched.policy && bytes > 0)
        copy_record(receive->matched.policy, receive->request.outcome.bytes, receive->matched.copy,
                    (float)(ended - receive->matched.began) / (float)bytes);
}
