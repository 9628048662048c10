/* The helper checks orders: those that no correct origin would send change nothing, and get a verdict. */
#include "check.h"
#include "rma/rma.h"

enum { WINDOW_BYTES = 64 };

static struct win *win;

/* Sends the order with `extra` bytes of ones behind it. */
static enum verdict verdict_on(struct order order, int64_t extra) {
    struct {
        struct order order;
        char data[WINDOW_BYTES];
    } message = {.order = order};
    memset(message.data, 1, sizeof message.data);
    message.order.window = window_number(win);
    message.order.wants_verdict = true;
    const struct target *target = &win->targets[1];
    struct envelope envelope = {win->comm->context, target->peer, target->helper, win->rank, ORDER_TAG};
    CHECK_SUCCESS(
        transfer_send_and_wait(&envelope, cursor_of_bytes(&message, (int64_t)sizeof order + extra), false));
    int32_t verdict = -1;
    struct match_key key = comm_match_key(win->comm, 1, ANSWER_TAG);
    CHECK_SUCCESS(transfer_receive_and_wait(&key, cursor_of_bytes(&verdict, sizeof verdict), NULL));
    return (enum verdict)verdict;
}

static void orders_outside_the_window(void) {
    const int64_t offsets[] = {-1, WINDOW_BYTES - 7, WINDOW_BYTES, INT64_MAX, INT64_MIN};
    for (size_t i = 0; i < count_of(offsets); i++)
        for (int kind = ORDER_PUT; kind <= ORDER_ACCUMULATE; kind += ORDER_ACCUMULATE) {
            struct order order = {
                .kind = (uint8_t)kind, .element = datatype_int->identity, .offset = offsets[i], .bytes = 8};
            CHECK_EQUAL(verdict_on(order, 8), VERDICT_OUT_OF_RANGE);
        }
}

static void orders_that_make_no_sense(void) {
    int integer = datatype_int->identity;
    const struct {
        struct order order;
        int64_t extra;
    } cases[] = {
        {{.kind = ORDER_KIND_LIMIT}, 0},
        {{.kind = ORDER_PUT, .bytes = 16}, 8},
        {{.kind = ORDER_PUT, .bytes = -8}, 0},
        {{.kind = ORDER_PUT, .bytes = 8, .description_bytes = 24}, 32},
        {{.kind = ORDER_ACCUMULATE, .bytes = 8, .element = -5}, 8},
        {{.kind = ORDER_ACCUMULATE, .bytes = 6, .element = integer}, 6},
        {{.kind = ORDER_ACCUMULATE, .bytes = 8, .element = integer, .op = OP_USER}, 8},
        {{.kind = ORDER_ACCUMULATE, .bytes = 8, .element = integer, .op = OP_MINLOC}, 8},
        {{.kind = ORDER_ACCUMULATE, .bytes = 8, .element = integer, .op = OP_REPLACE, .compares = true}, 16},
        {{.kind = ORDER_LOCK, .lock_kind = LOCK_KIND_LIMIT}, 0},
        {{.kind = ORDER_UNLOCK}, 0},
    };
    for (size_t i = 0; i < count_of(cases); i++)
        if (verdict_on(cases[i].order, cases[i].extra) != VERDICT_MALFORMED)
            FAIL("order %zu was not refused", i);
}

static void a_good_order_still_works(void) {
    CHECK_EQUAL(verdict_on((struct order){.kind = ORDER_PUT, .offset = WINDOW_BYTES - 1, .bytes = 1}, 1),
                VERDICT_DONE);
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {CASE(orders_outside_the_window), CASE(orders_that_make_no_sense),
                                             CASE(a_good_order_still_works)};
    static char memory[3 * WINDOW_BYTES];
    MPI_Init(&argc, &argv);
    CHECK_SUCCESS(
        window_create(FLAVOR_CREATED, memory + WINDOW_BYTES, WINDOW_BYTES, 1, NULL, &comm_world, &win));
    if (win->rank == 0)
        RUN_CASES(cases, argc, argv);
    CHECK_SUCCESS(window_free(win));
    for (int i = 0; i < 3 * WINDOW_BYTES; i++)
        CHECK_EQUAL(memory[i], comm_world.rank == 1 && i == 2 * WINDOW_BYTES - 1);
    return MPI_Finalize();
}
