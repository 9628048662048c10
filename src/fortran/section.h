/* The buffers of mpi_f08, which may be sections of arrays. The standard has a call see a section as if its
 * elements stood side by side; a `position` is a byte's place in that view. */
#pragma once

#include "fortran/call.h"

enum { LARGEST_RANK = 15 };

/* What gfortran passes for TYPE(*), DIMENSION(..), since version 8. The procedures are not BIND(C), in the
 * standard or in MPICH's library, so this is not the descriptor of ISO_Fortran_binding.h. */
struct descriptor {
    char *base;
    ptrdiff_t offset;
    size_t element_bytes;
    int version;
    signed char rank, type;
    short attribute;
    ptrdiff_t span; /* the unit of strides, which exceeds an element for a component of a structure */
    struct {
        ptrdiff_t stride, lower, upper;
    } dimensions[];
};

/* Runs of adjacent bytes, in as few dimensions as will do: none if it is contiguous. */
struct array_section {
    char *base;
    int64_t run_bytes, bytes;
    int rank;
    struct dimension {
        int64_t length, stride; /* the stride is in bytes */
    } dimensions[LARGEST_RANK];
};

/* Returns whether it has gaps. */
bool section_read(struct array_section *section, const struct descriptor *descriptor);

/* How far from the base the byte at that position is. */
int64_t section_offset(const struct array_section *section, int64_t position);

/* The address of the first element, or C's constant for a sentinel. */
void *section_start(const struct descriptor *descriptor);

/* The same, for memory that MPI takes over: gaps are a fault. */
void *section_as_memory(struct fortran_call *call, const struct descriptor *descriptor);
