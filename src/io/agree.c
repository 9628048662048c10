#include "io/agree.h"

#include "coll/coll.h"
#include "object/error.h"

#include <stdio.h>

enum { CLASS_LIMIT = 256, LONGEST_CLASS_NAME = 48, LONGEST_TEXT = 448 };

/* The class goes by name, since its number depends on the ABI. */
struct error_report {
    char class_name[LONGEST_CLASS_NAME], text[LONGEST_TEXT];
};

static int class_named(const char *name) {
    for (int error_class = 1; error_class < CLASS_LIMIT; error_class++)
        if (error_class_name(error_class) && strcmp(error_class_name(error_class), name) == 0)
            return error_class;
    return MPI_ERR_IO;
}

static int spread_error(struct comm *comm, int error, int failed_rank) {
    struct error_report report = {0};
    if (comm->rank == failed_rank) {
        char text[MPI_MAX_ERROR_STRING];
        const char *name = error_class_name(error_class_of(error));
        memcpy(report.text, text, (size_t)min64(error_text(error, text), LONGEST_TEXT - 1));
        snprintf(report.class_name, sizeof report.class_name, "%s", name ? name : "");
    }
    int lost = coll_bcast_bytes(comm, failed_rank, &report, sizeof report);
    if (error || lost)
        return error ? error : lost;
    return error_new(class_named(report.class_name), "on rank %d: %s", failed_rank, report.text);
}

int agree_on_argument(struct comm *comm, int error, int64_t value, const char *name) {
    int64_t highest[] = {error ? comm->size - comm->rank : 0, value, ~value};
    int lost = coll_allreduce(MPI_IN_PLACE, highest, count_of(highest), datatype_int64, op_predefined(OP_MAX),
                              comm, COLL_BLOCKING, NULL);
    if (lost)
        return error ? error : lost;
    if (highest[0])
        return spread_error(comm, error, comm->size - (int)highest[0]);
    if (highest[1] != ~highest[2])
        return error_new(MPI_ERR_NOT_SAME, "%s is not the same on all ranks", name);
    return MPI_SUCCESS;
}
