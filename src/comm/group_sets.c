/* The calls that make groups from groups, and translate between them. */
#include "base/memory.h"
#include "comm/group.h"
#include "comm/session.h"
#include "object/error.h"
#include "object/tolerate.h"

#include <stdlib.h>

/* Members that the user has named, in order and each once. */
struct rank_selection {
    const struct group *group;
    bool *is_chosen;
    int *peers;
    int count;
};

static int check_rank(const struct group *group, int error_class, const char *array, int position,
                      int64_t rank) {
    if (rank >= 0 && rank < group->size)
        return MPI_SUCCESS;
    return session_redirect_error(
        group->session, error_new(error_class, "%s[%d] names rank %lld, but the group has %d processes",
                                  array, position, (long long)rank, group->size));
}

int group_translate_ranks(struct group *from, int count, const int *ranks, struct group *to,
                          int *translated) {
    for (int i = 0; i < count; i++)
        if (ranks[i] != MPI_PROC_NULL)
            TRY(check_rank(from, MPI_ERR_RANK, "ranks1", i, ranks[i]));
    for (int i = 0; i < count; i++)
        translated[i] =
            ranks[i] == MPI_PROC_NULL ? MPI_PROC_NULL : group_rank_of(to, group_peer(from, ranks[i]));
    return MPI_SUCCESS;
}

int group_filter(const struct group *group, const struct group *other, bool keep_common,
                 struct group **result) {
    int *peers = memory_resize(NULL, (size_t)group->size, sizeof *peers), size = 0;
    for (int rank = 0; rank < group->size; rank++)
        if ((group_rank_of(other, group_peer(group, rank)) != MPI_UNDEFINED) == keep_common)
            peers[size++] = group_peer(group, rank);
    *result = group_from_peers(group->session, peers, size);
    return MPI_SUCCESS;
}

int group_union(struct group *first, struct group *second, struct group **result) {
    struct group *added;
    group_filter(second, first, false, &added);
    *result = group_join(first, added);
    group_release(added);
    return MPI_SUCCESS;
}

static struct rank_selection selection_start(const struct group *group) {
    return (struct rank_selection){group, memory_zeroed((size_t)group->size, sizeof(bool)),
                                   memory_resize(NULL, (size_t)group->size, sizeof(int)), 0};
}

static int selection_add(struct rank_selection *selection, int rank, int class_of_repeat) {
    if (selection->is_chosen[rank])
        return session_redirect_error(
            selection->group->session,
            error_new(class_of_repeat, "rank %d is named twice; ranks must be distinct", rank));
    selection->is_chosen[rank] = true;
    selection->peers[selection->count++] = group_peer(selection->group, rank);
    return MPI_SUCCESS;
}

/* Unless there was an error, makes the group of the chosen ranks or of all the others. */
static int selection_finish(struct rank_selection *selection, int error, bool exclude,
                            struct group **result) {
    const struct group *group = selection->group;
    if (exclude) {
        selection->count = 0;
        for (int rank = 0; rank < group->size; rank++)
            if (!selection->is_chosen[rank])
                selection->peers[selection->count++] = group_peer(group, rank);
    }
    free(selection->is_chosen);
    if (error)
        free(selection->peers);
    else
        *result = group_from_peers(group->session, selection->peers, selection->count);
    return error;
}

int group_select_ranks(struct group *group, int count, const int *ranks, bool exclude,
                       struct group **result) {
    for (int i = 0; i < count; i++)
        TRY(check_rank(group, MPI_ERR_RANK, "ranks", i, ranks[i]));
    struct rank_selection selection = selection_start(group);
    int error = MPI_SUCCESS;
    for (int i = 0; i < count && !error; i++)
        if (exclude && selection.is_chosen[ranks[i]])
            tolerate("rank %d is named twice; ranks must be distinct", ranks[i]);
        else
            error = selection_add(&selection, ranks[i], MPI_ERR_RANK);
    return selection_finish(&selection, error, exclude, result);
}

enum { FIRST, LAST, STRIDE };

static int64_t range_length(const int range[static 3]) {
    return ((int64_t)range[LAST] - range[FIRST]) / range[STRIDE] + 1;
}

/* `last` itself may lie outside the group, as long as the stride steps over it. */
static int check_ranges(const struct group *group, int count, int ranges[][3]) {
    for (int i = 0; i < count; i++) {
        const int *range = ranges[i];
        if (range[STRIDE] == 0 ||
            (range[STRIDE] > 0 ? range[LAST] < range[FIRST] : range[LAST] > range[FIRST]))
            return session_redirect_error(
                group->session, error_new(MPI_ERR_ARG, "ranges[%d] never gets from %d to %d with stride %d",
                                          i, range[FIRST], range[LAST], range[STRIDE]));
        TRY(check_rank(group, MPI_ERR_ARG, "ranges", i, range[FIRST]));
        TRY(check_rank(group, MPI_ERR_ARG, "ranges", i,
                       range[FIRST] + (range_length(range) - 1) * range[STRIDE]));
    }
    return MPI_SUCCESS;
}

static int select_ranges(struct group *group, int count, int ranges[][3], bool exclude,
                         struct group **result) {
    struct rank_selection selection = selection_start(group);
    int error = MPI_SUCCESS;
    for (int i = 0; i < count; i++)
        for (int step = 0; step < range_length(ranges[i]) && !error; step++)
            error = selection_add(&selection, ranges[i][FIRST] + step * ranges[i][STRIDE], MPI_ERR_ARG);
    return selection_finish(&selection, error, exclude, result);
}

int group_range_incl(struct group *group, int count, int ranges[][3], struct group **result) {
    TRY(check_ranges(group, count, ranges));
    if (count != 1 || group->peers)
        return select_ranges(group, count, ranges, false, result);
    int size = (int)range_length(ranges[0]);
    *result = group_from_range(group->session, group_peer(group, ranges[0][FIRST]),
                               size > 1 ? group->stride * ranges[0][STRIDE] : 1, size);
    return MPI_SUCCESS;
}

int group_range_excl(struct group *group, int count, int ranges[][3], struct group **result) {
    TRY(check_ranges(group, count, ranges));
    return select_ranges(group, count, ranges, true, result);
}
