/* MPI_T: settings, statistics, events and categories. */
#include "check.h"

#include <unistd.h>

static int rank;

static MPI_T_cvar_handle cvar_named(const char *name) {
    MPI_T_cvar_handle handle;
    int index, count;
    CHECK_SUCCESS(MPI_T_cvar_get_index(name, &index));
    CHECK_SUCCESS(MPI_T_cvar_handle_alloc(index, NULL, &handle, &count));
    return handle;
}

static MPI_T_pvar_handle pvar_named(MPI_T_pvar_session session, const char *name, int class) {
    MPI_T_pvar_handle handle;
    int index, count;
    CHECK_SUCCESS(MPI_T_pvar_get_index(name, class, &index));
    CHECK_SUCCESS(MPI_T_pvar_handle_alloc(session, index, NULL, &handle, &count));
    return handle;
}

static unsigned long long pvar_value(MPI_T_pvar_session session, MPI_T_pvar_handle handle) {
    unsigned long long value;
    CHECK_SUCCESS(MPI_T_pvar_read(session, handle, &value));
    return value;
}

static void send_to_self(int count, int bytes) {
    static char data[100];
    for (int tag = 0; tag < count; tag++)
        MPI_Send(data, bytes, MPI_CHAR, 0, tag % 2, MPI_COMM_SELF);
    MPI_Sendrecv(NULL, 0, MPI_CHAR, 0, 9, NULL, 0, MPI_CHAR, 0, 9, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

static void receive_from_self(int count) {
    char data[100];
    while (count-- > 0)
        MPI_Recv(data, sizeof data, MPI_CHAR, 0, MPI_ANY_TAG, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

static void settings_have_both_names_and_act(void) {
    MPI_T_cvar_handle own = cvar_named("TERN_CMA_THRESHOLD");
    MPI_T_cvar_handle mpich = cvar_named("MPIR_CVAR_CH4_IPC_CMA_P2P_THRESHOLD");
    int value, small = 2, bad = 0, is_done;
    CHECK_SUCCESS(MPI_T_cvar_read(mpich, &value));
    CHECK_EQUAL(value, 70000); /* from the environment */
    CHECK_EQUAL(MPI_T_cvar_write(own, &bad), MPI_T_ERR_INVALID);
    CHECK_SUCCESS(MPI_T_cvar_write(own, &small));
    MPI_Request request;
    MPI_Isend(&small, 1, MPI_INT, 0, 0, MPI_COMM_SELF, &request);
    MPI_Test(&request, &is_done, MPI_STATUS_IGNORE);
    CHECK(!is_done);
    MPI_Recv(&bad, 1, MPI_INT, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK_SUCCESS(MPI_T_cvar_write(mpich, &value));
    MPI_T_cvar_handle stale = own;
    CHECK_SUCCESS(MPI_T_cvar_handle_free(&own));
    CHECK(own == MPI_T_CVAR_HANDLE_NULL);
    CHECK_EQUAL(MPI_T_cvar_read(stale, &value), MPI_T_ERR_INVALID_HANDLE);
    CHECK_EQUAL(MPI_T_cvar_get_index("TERN_NOTHING", &value), MPI_T_ERR_INVALID_NAME);
}

static void texts_and_choices(void) {
    char text[4096], name[8];
    MPI_T_cvar_handle handle = cvar_named("TERN_PMIX_LIBRARY");
    CHECK_SUCCESS(MPI_T_cvar_write(handle, "some/path"));
    CHECK_SUCCESS(MPI_T_cvar_read(handle, text));
    CHECK_TEXT(text, "some/path");

    MPI_T_enum choices;
    int index, count, value, length = sizeof name, needed = 0;
    MPI_T_cvar_get_index("TERN_BARRIER_ALGORITHM", &index);
    CHECK_SUCCESS(MPI_T_cvar_get_info(index, name, &length, NULL, NULL, &choices, NULL, &needed, NULL, NULL));
    CHECK_TEXT(name, "TERN_BA");
    CHECK(needed > 20);
    CHECK_SUCCESS(MPI_T_enum_get_info(choices, &count, NULL, NULL));
    length = sizeof text;
    CHECK_SUCCESS(MPI_T_enum_get_item(choices, 1, &value, text, &length));
    CHECK_TEXT(text, "dissemination");
    CHECK_EQUAL(length, sizeof "dissemination");
    CHECK_EQUAL(MPI_T_enum_get_item(choices, count, &value, text, &length), MPI_T_ERR_INVALID_INDEX);
    CHECK_EQUAL(MPI_T_enum_get_info(MPI_T_ENUM_NULL, &count, NULL, NULL), MPI_T_ERR_INVALID_HANDLE);
}

static void categories_hold_every_setting_once(void) {
    int category_count, setting_count, next = 0;
    MPI_T_category_get_num(&category_count);
    MPI_T_cvar_get_num(&setting_count);
    for (int category = 0; category < category_count; category++) {
        char name[100];
        int length = sizeof name, count, indices[100], found;
        CHECK_SUCCESS(MPI_T_category_get_info(category, name, &length, NULL, NULL, &count, NULL, NULL));
        CHECK_SUCCESS(MPI_T_category_get_index(name, &found));
        CHECK_EQUAL(found, category);
        CHECK_SUCCESS(MPI_T_category_get_cvars(category, 100, indices));
        for (int i = 0; i < count; i++)
            CHECK_EQUAL(indices[i], next++);
    }
    CHECK_EQUAL(next, setting_count);
    CHECK_EQUAL(MPI_T_category_get_num_events(category_count, &next), MPI_T_ERR_INVALID_INDEX);
}

/* Each variable, event and category but the two at the top is a member of exactly one category. */
static void categories_hold_the_rest_once(void) {
    int totals[3], seen[3][100] = {{0}}, before, after;
    MPI_T_pvar_get_num(&totals[0]);
    MPI_T_event_get_num(&totals[1]);
    MPI_T_category_get_num(&totals[2]);
    CHECK_SUCCESS(MPI_T_category_changed(&before));
    for (int category = 0; category < totals[2]; category++) {
        int counts[3], indices[3][100];
        MPI_T_category_get_info(category, NULL, NULL, NULL, NULL, NULL, &counts[0], &counts[2]);
        MPI_T_category_get_num_events(category, &counts[1]);
        CHECK_SUCCESS(MPI_T_category_get_pvars(category, 100, indices[0]));
        CHECK_SUCCESS(MPI_T_category_get_events(category, 100, indices[1]));
        CHECK_SUCCESS(MPI_T_category_get_categories(category, 100, indices[2]));
        for (int kind = 0; kind < 3; kind++)
            for (int i = 0; i < counts[kind]; i++)
                seen[kind][indices[kind][i]]++;
    }
    for (int kind = 0; kind < 3; kind++)
        for (int i = 0; i < totals[kind]; i++)
            CHECK_EQUAL(seen[kind][i], kind < 2 || (i > 0 && i < totals[2] - 1));
    CHECK_SUCCESS(MPI_T_category_changed(&after));
    CHECK_EQUAL(after, before);
}

static void a_sum_goes_on_from_what_is_written(void) {
    MPI_T_pvar_session session;
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_handle bytes = pvar_named(session, "shared_memory_bytes_sent", MPI_T_PVAR_CLASS_AGGREGATE);
    MPI_T_pvar_handle stale = bytes;
    unsigned long long value = 1000;
    CHECK_SUCCESS(MPI_T_pvar_start(session, bytes));
    CHECK_SUCCESS(MPI_T_pvar_write(session, bytes, &value));
    send_to_self(2, 10);
    receive_from_self(2);
    CHECK_EQUAL(pvar_value(session, bytes), 1020);
    CHECK_SUCCESS(MPI_T_pvar_handle_free(session, &bytes));
    CHECK(bytes == MPI_T_PVAR_HANDLE_NULL);
    CHECK_EQUAL(MPI_T_pvar_read(session, stale, &value), MPI_T_ERR_INVALID_HANDLE);
}

static void queue_lengths(void) {
    MPI_T_pvar_session session, other;
    MPI_T_pvar_session_create(&session);
    MPI_T_pvar_session_create(&other);
    MPI_T_pvar_handle posted = pvar_named(session, "posted_recvq_length", MPI_T_PVAR_CLASS_LEVEL);
    MPI_T_pvar_handle early = pvar_named(session, "unexpected_recvq_length", MPI_T_PVAR_CLASS_LEVEL);
    MPI_Request requests[3];
    for (int i = 0; i < 3; i++)
        MPI_Irecv(NULL, 0, MPI_CHAR, i ? 0 : MPI_ANY_SOURCE, 5, MPI_COMM_SELF, &requests[i]);
    send_to_self(5, 10);
    CHECK_EQUAL(pvar_value(session, posted), 3);
    CHECK_EQUAL(pvar_value(session, early), 5);
    receive_from_self(5);
    for (int i = 0; i < 3; i++) {
        MPI_Cancel(&requests[i]);
        MPI_Wait(&requests[i], MPI_STATUS_IGNORE);
    }
    CHECK_EQUAL(pvar_value(session, posted) + pvar_value(session, early), 0);
    CHECK_EQUAL(MPI_T_pvar_stop(session, posted), MPI_T_ERR_PVAR_NO_STARTSTOP);
    CHECK_EQUAL(MPI_T_pvar_reset(session, posted), MPI_T_ERR_PVAR_NO_WRITE);
    CHECK_EQUAL(MPI_T_pvar_start(other, posted), MPI_T_ERR_INVALID_HANDLE);
    CHECK_SUCCESS(MPI_T_pvar_session_free(&other));
    CHECK_EQUAL(MPI_T_pvar_start(other, posted), MPI_T_ERR_INVALID_SESSION);
}

static void count_event(MPI_T_event_instance event, MPI_T_event_registration registration,
                        MPI_T_cb_safety safety, void *state) {
    (void)registration, (void)safety;
    struct {
        int source, tag;
        MPI_Count bytes;
    } all;
    MPI_Count bytes, time, now;
    CHECK_SUCCESS(MPI_T_event_copy(event, &all));
    CHECK_SUCCESS(MPI_T_event_read(event, 2, &bytes));
    CHECK_SUCCESS(MPI_T_event_get_timestamp(event, &time));
    int source = -1;
    CHECK_SUCCESS(MPI_T_event_get_source(event, &source));
    CHECK_SUCCESS(MPI_T_source_get_timestamp(source, &now));
    CHECK(all.source == 0 && all.bytes == bytes && time <= now);
    ((MPI_Count *)state)[0] += bytes == 7;
}

static void count_dropped(MPI_Count count, MPI_T_event_registration registration, int source,
                          MPI_T_cb_safety safety, void *state) {
    (void)registration, (void)source, (void)safety;
    ((MPI_Count *)state)[1] += count;
}

static void count_freed(MPI_T_event_registration registration, MPI_T_cb_safety safety, void *state) {
    (void)registration, (void)safety;
    ((MPI_Count *)state)[2]++;
}

/* Receives of messages that are there make no progress, so their events pile up, and some are lost. */
static void events_are_delivered_or_counted(void) {
    static const char *const names[] = {"unexpected_message_enqueued", "unexpected_message_dequeued"};
    for (int i = 0; i < 2; i++) {
        MPI_T_event_registration registration;
        MPI_Count counts[3] = {0};
        int index, sent = i ? 3000 : 10;
        CHECK_SUCCESS(MPI_T_event_get_index(names[i], &index));
        CHECK_SUCCESS(MPI_T_event_handle_alloc(index, NULL, MPI_INFO_NULL, &registration));
        CHECK_SUCCESS(MPI_T_event_register_callback(registration, MPI_T_CB_REQUIRE_THREAD_SAFE, MPI_INFO_NULL,
                                                    counts, count_event));
        CHECK_SUCCESS(MPI_T_event_set_dropped_handler(registration, count_dropped));
        send_to_self(sent, 7);
        CHECK_EQUAL(counts[0], i ? 0 : sent);
        receive_from_self(sent);
        CHECK_SUCCESS(MPI_T_event_handle_free(registration, counts, count_freed));
        CHECK_EQUAL(counts[0] + counts[1], sent);
        CHECK_EQUAL(counts[1] > 0, i);
        CHECK_EQUAL(counts[2], 1);
        CHECK_EQUAL(MPI_T_event_handle_set_info(registration, MPI_INFO_NULL), MPI_T_ERR_INVALID_HANDLE);
    }
}

static void check_empty_and_free(MPI_Info hints) {
    int keys;
    CHECK_SUCCESS(MPI_Info_get_nkeys(hints, &keys));
    CHECK_EQUAL(keys, 0);
    MPI_Info_free(&hints);
}

static void the_source_ticks_as_it_says(void) {
    char name[100];
    int count, length = sizeof name;
    MPI_T_source_order order;
    MPI_Count per_second, most, before, after;
    MPI_Info hints;
    CHECK_SUCCESS(MPI_T_source_get_num(&count));
    CHECK_EQUAL(count, 1);
    CHECK_SUCCESS(MPI_T_source_get_info(0, name, &length, NULL, NULL, &order, &per_second, &most, &hints));
    CHECK_TEXT(name, "matching");
    CHECK_EQUAL(order, MPI_T_SOURCE_ORDERED);
    check_empty_and_free(hints);
    MPI_T_source_get_timestamp(0, &before);
    usleep(2000);
    MPI_T_source_get_timestamp(0, &after);
    CHECK(after - before >= per_second / 500 && after <= most);
}

static void hints_that_are_ignored_do_not_come_back(void) {
    MPI_T_event_registration registration;
    MPI_Info given, used;
    MPI_Info_create(&given);
    MPI_Info_set(given, "unknown", "1");
    CHECK_SUCCESS(MPI_T_event_handle_alloc(0, NULL, given, &registration));
    CHECK_SUCCESS(MPI_T_event_handle_set_info(registration, given));
    CHECK_SUCCESS(MPI_T_event_handle_get_info(registration, &used));
    check_empty_and_free(used);
    CHECK_SUCCESS(MPI_T_event_callback_set_info(registration, MPI_T_CB_REQUIRE_NONE, given));
    CHECK_SUCCESS(MPI_T_event_callback_get_info(registration, MPI_T_CB_REQUIRE_NONE, &used));
    check_empty_and_free(used);
    CHECK_SUCCESS(MPI_T_event_handle_free(registration, NULL, NULL));
    MPI_Info_free(&given);
}

static void bytes_and_sleeps(void) {
    static char data[200000];
    MPI_T_pvar_session session;
    MPI_T_pvar_session_create(&session);
    const char *name = getenv("TERN_NO_LOCAL") ? "network_bytes_sent" : "shared_memory_bytes_sent";
    MPI_T_pvar_handle bytes = pvar_named(session, name, MPI_T_PVAR_CLASS_AGGREGATE);
    MPI_T_pvar_handle sleeps = pvar_named(session, "sleeps", MPI_T_PVAR_CLASS_COUNTER);
    CHECK_SUCCESS(MPI_T_pvar_start(session, MPI_T_PVAR_ALL_HANDLES));
    for (int i = 0; i < 42; i++) {
        if (i == 41)
            CHECK_SUCCESS(MPI_T_pvar_stop(session, bytes));
        MPI_Send(data, i ? 10 : 50000, MPI_CHAR, 1 - rank, 0, MPI_COMM_WORLD);
        MPI_Recv(data, sizeof data, MPI_CHAR, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    unsigned long long value;
    CHECK_SUCCESS(MPI_T_pvar_readreset(session, bytes, &value));
    CHECK_EQUAL(value, 50400);
    CHECK_EQUAL(pvar_value(session, bytes), 0);
    for (int has_slept = 0; !has_slept;) {
        if (rank == 1)
            usleep(10000);
        MPI_Barrier(MPI_COMM_WORLD);
        has_slept = pvar_value(session, sleeps) > 0;
        MPI_Bcast(&has_slept, 1, MPI_INT, 0, MPI_COMM_WORLD);
    }
}

int main(int argc, char **argv) {
    static const struct test_case cases[] = {
        CASE(settings_have_both_names_and_act),        CASE(texts_and_choices),
        CASE(categories_hold_every_setting_once),      CASE(queue_lengths),
        CASE(events_are_delivered_or_counted),         CASE(categories_hold_the_rest_once),
        CASE(a_sum_goes_on_from_what_is_written),      CASE(the_source_ticks_as_it_says),
        CASE(hints_that_are_ignored_do_not_come_back),
    };
    int number;
    CHECK_EQUAL(MPI_T_cvar_get_num(&number), MPI_T_ERR_NOT_INITIALIZED);
    CHECK_SUCCESS(MPI_T_init_thread(MPI_THREAD_SINGLE, &number));
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    /* Rank 1 sends nothing until rank 0 has counted its own queues. */
    if (rank == 0) {
        RUN_CASES(cases, argc, argv);
        MPI_Send(NULL, 0, MPI_CHAR, 1, 1, MPI_COMM_WORLD);
    } else {
        MPI_Recv(NULL, 0, MPI_CHAR, 0, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
    bytes_and_sleeps();
    MPI_Finalize();
    CHECK_SUCCESS(MPI_T_finalize());
    CHECK_EQUAL(MPI_T_finalize(), MPI_T_ERR_NOT_INITIALIZED);
    return 0;
}
