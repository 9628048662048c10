/* Turns a section with its count and datatype into a datatype that skips the section's gaps. Nothing is
 * copied, so any kind of operation can use it, and any language complete that. */
#pragma once

#include "fortran/section.h"

struct section_message {
    void *buffer;
    MPI_Count count;
    MPI_Datatype datatype; /* lasts until the call ends */
};

/* A contiguous buffer keeps its count and its datatype. With several partitions it describes one, and all
 * must have one shape and lie at one distance. */
struct section_message message_in_section(struct fortran_call *call, const struct descriptor *descriptor,
                                          MPI_Count count, MPI_Datatype datatype, int partitions);
