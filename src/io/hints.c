#include "io/hints.h"

#include "base/text.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { LARGEST_BUFFER = 1 << 30, ALL_PERMISSIONS = 07777 };

static const char *const choice_names[] = {"automatic", "enable", "disable"};

static void take_number(int64_t *number, struct info *info, const char *key) {
    int64_t value = info_find_number(info, key, 0);
    if (value > 0)
        *number = min64(value, LARGEST_BUFFER);
}

static void take_striping(struct striping *striping, struct info *info) {
    take_number(&striping->unit, info, "striping_unit");
    take_number(&striping->factor, info, "striping_factor");
    if (info_find_number(info, "striping_factor", 0) == STRIPE_OVER_ALL)
        striping->factor = STRIPE_OVER_ALL;
    int64_t first = info_find_number(info, "start_iodevice", INT64_MIN);
    if (first >= -1) /* which leaves the choice to the file system */
        striping->first_target = min64(first, INT_MAX) + 1;
}

static void take_choice(enum choice *choice, struct info *info, const char *key) {
    const char *value = info_find(info, key);
    for (size_t i = 0; value && i < count_of(choice_names); i++)
        if (strcasecmp(value, choice_names[i]) == 0)
            *choice = (enum choice)i;
}

/* Of ROMIO's lists of hosts, only those that treat all hosts alike. */
static void take_host_list(struct file_hints *hints, const char *list) {
    int count = INT_MAX;
    if (list && text_skip(&list, "*:") && (strcmp(list, "*") == 0 || text_to_int(list, 1, INT_MAX, &count)))
        hints->aggregators_per_node = count;
}

static void take_permissions(struct file_hints *hints, const char *text) {
    char *end;
    long bits = text ? strtol(text, &end, 8) : -1;
    if (bits >= 0 && bits <= ALL_PERMISSIONS && end != text && !*end)
        hints->permissions = bits;
}

void hints_take(struct file_hints *hints, struct info *info) {
    if (!info)
        return;
    take_number(&hints->collective_bytes, info, "cb_buffer_size");
    take_number(&hints->read_bytes, info, "ind_rd_buffer_size");
    take_number(&hints->write_bytes, info, "ind_wr_buffer_size");
    take_number(&hints->aggregators, info, "cb_nodes");
    take_striping(&hints->striping, info);
    take_host_list(hints, info_find(info, "cb_config_list"));
    take_permissions(hints, info_find(info, "file_perm"));
    if (info_find_flag(info, "collective_buffering", false))
        hints->collective_read = hints->collective_write = CHOICE_AUTOMATIC;
    if (!info_find_flag(info, "collective_buffering", true))
        hints->collective_read = hints->collective_write = CHOICE_DISABLE;
    take_choice(&hints->collective_read, info, "romio_cb_read");
    take_choice(&hints->collective_write, info, "romio_cb_write");
    take_choice(&hints->sieving, info, "romio_ds_read");
    hints->syncs_on_close = info_find_flag(info, "sync_on_close", hints->syncs_on_close);
    hints->is_only_collective = info_find_flag(info, "romio_no_indep_rw", hints->is_only_collective);
    if (hints->is_only_collective)
        hints->collective_read = hints->collective_write = CHOICE_ENABLE;
}

/* A key and a value on each line. The first line for a key counts. */
static void take_listed(struct file_hints *hints, FILE *list) {
    struct info *info = info_new();
    char *line = NULL, key[64], value[64];
    for (size_t room = 0; getline(&line, &room, list) >= 0;)
        if (sscanf(line, "%63s %63s", key, value) == 2 && !info_find(info, key))
            info_put(info, key, value);
    hints_take(hints, info);
    object_release(&info->object);
    free(line);
}

struct file_hints hints_initial(void) {
    struct file_hints hints = {.collective_bytes = 16 * MIB,
                               .read_bytes = 4 * MIB,
                               .write_bytes = 512 * KIB,
                               .permissions = 0666,
                               .syncs_on_close = true};
    const char *path = getenv("ROMIO_HINTS");
    FILE *list = path ? fopen(path, "re") : NULL;
    if (list) {
        take_listed(&hints, list);
        fclose(list);
    }
    return hints;
}

void hints_report(const struct file_hints *hints, const struct striping *actual, struct info *info) {
    char text[32] = "*:*";
    info_put_flag(info, "collective_buffering",
                  hints->collective_read != CHOICE_DISABLE || hints->collective_write != CHOICE_DISABLE);
    info_put_number(info, "cb_buffer_size", hints->collective_bytes);
    info_put_number(info, "ind_rd_buffer_size", hints->read_bytes);
    info_put_number(info, "ind_wr_buffer_size", hints->write_bytes);
    info_put(info, "romio_cb_read", choice_names[hints->collective_read]);
    info_put(info, "romio_cb_write", choice_names[hints->collective_write]);
    info_put(info, "romio_ds_read", choice_names[hints->sieving]);
    info_put(info, "romio_ds_write", choice_names[CHOICE_DISABLE]);
    info_put_flag(info, "romio_no_indep_rw", hints->is_only_collective);
    info_put_flag(info, "sync_on_close", hints->syncs_on_close);
    if (actual->unit || hints->striping.unit)
        info_put_number(info, "striping_unit", actual->unit ? actual->unit : hints->striping.unit);
    if (actual->factor)
        info_put_number(info, "striping_factor", actual->factor);
    if (actual->first_target)
        info_put_number(info, "start_iodevice", actual->first_target - 1);
    if (hints->aggregators_per_node < INT_MAX)
        snprintf(text, sizeof text, "*:%d", (int)hints->aggregators_per_node);
    if (hints->aggregators_per_node)
        info_put(info, "cb_config_list", text);
    snprintf(text, sizeof text, "%04o", (unsigned)hints->permissions);
    info_put(info, "file_perm", text);
}
