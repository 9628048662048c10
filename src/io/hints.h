/* A file's hints. They are plain data, and all ranks use rank 0's, so that they cannot disagree. */
#pragma once

#include "io/lustre.h"
#include "object/info.h"

enum choice { CHOICE_AUTOMATIC, CHOICE_ENABLE, CHOICE_DISABLE };

struct file_hints {
    int64_t collective_bytes, read_bytes, write_bytes; /* the most that each kind of buffer may hold */
    int64_t aggregators, aggregators_per_node;         /* 0 unless the user chose */
    struct striping striping;                          /* what the user asked for */
    int64_t permissions;
    enum choice collective_read, collective_write, sieving;
    bool is_only_collective, syncs_on_close;
    char unused[2]; /* in place of padding, since the hints are sent as bytes */
};

/* The defaults, changed by the file that ROMIO_HINTS names. */
struct file_hints hints_initial(void);

/* `info` may be NULL. Values that make no sense are ignored. */
void hints_take(struct file_hints *hints, struct info *info);

/* The file's `actual` striping comes before what was asked for. */
void hints_report(const struct file_hints *hints, const struct striping *actual, struct info *info);
