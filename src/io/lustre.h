/* The stripe layout of a file on Lustre. Tern speaks the client's kernel interface itself, so that it needs
 * neither Lustre's headers to build nor its library to run. */
#pragma once

#include "base/basics.h"

#include <fcntl.h>

/* A file that is created with these flags of open(2) has no layout yet, and takes no data until it is given
 * one or is opened again without them. Other file systems ignore them. */
enum { LUSTRE_DELAY_LAYOUT = O_NOCTTY | O_ASYNC };

enum { LUSTRE_SUPER_MAGIC = 0x0BD00BD0, STRIPE_OVER_ALL = -1 };

/* A field is 0 where it is not known or not asked for. */
struct striping {
    int64_t unit;         /* the bytes of a stripe */
    int64_t factor;       /* how many storage targets take turns, or STRIPE_OVER_ALL */
    int64_t first_target; /* its index plus one */
};

static inline bool striping_is_given(const struct striping *striping) {
    return striping->unit || striping->factor || striping->first_target;
}

/* Of a progressive layout, that of the last component, which holds most of a large file. */
struct striping lustre_get_striping(int descriptor);

/* A unit or factor that is not `wanted` is that of the default of the file's `folder`. Returns 0, also if the
 * file has a layout already, or an errno. */
int lustre_set_striping(int descriptor, const char *folder, struct striping wanted);
