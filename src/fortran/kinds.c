#include "fortran/kinds.h"

#include "fortran/export.h"

#include <dlfcn.h>
#include <link.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdio.h>

/* mpif.h has a common block with one variable for each of these kinds, and its symbol has its size. */
#define BLOCK(name) VISIBLE extern char name __attribute__((weak)), name##_ __attribute__((weak))

BLOCK(mpikindi);
BLOCK(mpikind4);
BLOCK(mpikind8);

static bool default_integers_are_wide, all_integers_are_wide, doubles_are_changed;

static bool has_other_size(const void *block, size_t expected) {
    Dl_info found;
    const ElfW(Sym) *symbol = NULL;
    return block && dladdr1(block, &found, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
           symbol->st_size != expected;
}

#define HAS_OTHER_SIZE(name, expected) (has_other_size(&name, expected) || has_other_size(&name##_, expected))

__attribute__((constructor)) static void measure_kinds(void) {
    default_integers_are_wide = HAS_OTHER_SIZE(mpikindi, sizeof(int));
    all_integers_are_wide = HAS_OTHER_SIZE(mpikind4, sizeof(int));
    doubles_are_changed = HAS_OTHER_SIZE(mpikind8, sizeof(double));
}

void kinds_check_integers(void) {
    if (all_integers_are_wide) {
        (void)fputs("tern: this program was compiled with -finteger-4-integer-8, so it has none of the "
                    "4-byte integers that MPI's procedures take\n",
                    stderr);
        PMPI_Abort(MPI_COMM_WORLD, MPI_ERR_ARG);
    }
    if (default_integers_are_wide)
        (void)fputs("tern: warning: this program includes mpif.h under -fdefault-integer-8; its results "
                    "are wrong unless every integer variable that it gives to MPI is INTEGER(4), which "
                    "`use mpi` would check\n",
                    stderr);
}

void kinds_check_reals(const char *name) {
    if (__builtin_expect(!doubles_are_changed, 1))
        return;
    (void)fprintf(
        stderr,
        "tern: %s gives an 8-byte real, which mpif.h cannot declare under -freal-8-real-4, -10 or -16; "
        "use the mpi module\n",
        name);
    PMPI_Abort(MPI_COMM_WORLD, MPI_ERR_ARG);
}
