/* The standard ABI passes a partitioned call's count as an int, and MPICH's as an MPI_Count. */
#include "check.h"

#define SELF MPI_COMM_SELF
#define HAS_TYPE(expression, type) __builtin_types_compatible_p(__typeof__(expression), type)

typedef int large_send_init(const void *, int, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Info,
                            MPI_Request *);
typedef int large_receive_init(void *, int, MPI_Count, MPI_Datatype, int, int, MPI_Comm, MPI_Info,
                               MPI_Request *);

static void exchange(large_send_init *send_init, large_receive_init *receive_init, MPI_Count count) {
    int sent[6] = {1, 2, 3, 4, 5, 6}, received[6] = {0};
    MPI_Request requests[2];
    MPI_Status statuses[2];
    send_init(sent, 2, count, MPI_INT, 0, 0, SELF, MPI_INFO_NULL, &requests[0]);
    receive_init(received, 2, count, MPI_INT, 0, 0, SELF, MPI_INFO_NULL, &requests[1]);
    MPI_Startall(2, requests);
    MPI_Pready_range(0, 1, requests[0]);
    MPI_Waitall(2, requests, statuses);
    CHECK(memcmp(sent, received, sizeof sent) == 0);
    MPI_Request_free(&requests[0]);
    MPI_Request_free(&requests[1]);
}

/* Its low half alone would be a valid count. */
static void exchange_large(large_send_init *send_init, large_receive_init *receive_init) {
    MPI_Count too_large = ((MPI_Count)1 << 62) + 3;
    MPI_Request request;
    int cell;
    exchange(send_init, receive_init, 3);
    MPI_Comm_set_errhandler(SELF, MPI_ERRORS_RETURN);
    CHECK_CLASS(send_init(&cell, 1, too_large, MPI_INT, 0, 0, SELF, MPI_INFO_NULL, &request), MPI_ERR_COUNT);
    CHECK_CLASS(receive_init(&cell, 1, too_large, MPI_INT, 0, 0, SELF, MPI_INFO_NULL, &request),
                MPI_ERR_COUNT);
}

#ifdef MPI_ABI_VERSION
_Static_assert(HAS_TYPE(MPI_Psend_init, int(const void *, int, int, MPI_Datatype, int, int, MPI_Comm,
                                            MPI_Info, MPI_Request *)),
               "the count is an int");

/* A caller may leave anything in the upper half of an int's register. */
static void exchange_with_dirty_registers(void) {
    void (*volatile send_init)(void) = (void (*)(void))MPI_Psend_init;
    void (*volatile receive_init)(void) = (void (*)(void))MPI_Precv_init;
    exchange((large_send_init *)send_init, (large_receive_init *)receive_init, ((MPI_Count)77 << 32) + 3);
}
#endif

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
#ifdef MPI_ABI_VERSION
    exchange_with_dirty_registers();
    exchange_large(MPI_Psend_init_c, MPI_Precv_init_c);
#else
    exchange_large(MPI_Psend_init, MPI_Precv_init);
#endif
    return MPI_Finalize();
}
