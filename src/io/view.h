/* Views, and the geometry of an access: which bytes of the file it touches. */
#pragma once

#include "io/representation.h"

/* Holds references on its types. */
struct view {
    int64_t displacement;
    struct datatype *etype, *filetype; /* the user's */
    const struct representation *representation;
    struct datatype *tile; /* the filetype as it lies in the file */
    int64_t unit;          /* an etype's bytes there */
    bool tile_ascends;     /* no two of its runs overlap */
};

/* Checks the types. `view` is left alone after an error. */
int view_make(struct view *view, int64_t displacement, struct datatype *etype, struct datatype *filetype,
              const struct representation *representation, bool is_writable);
void view_release(struct view *view);

/* Where in the file an etype starts. */
int view_byte_offset(const struct view *view, int64_t position, int64_t *offset);

/* The position of the first etype that starts at or after the end of a file of that size. */
int64_t view_end(const struct view *view, int64_t file_size);

/* The part of a view that one access touches. A zeroed region is empty. */
struct file_region {
    struct cursor runs; /* whose addresses are offsets in the file */
    int64_t low, high;  /* all runs lie within these; exactly so if they ascend */
    int64_t run_bytes;  /* the length of an average run */
    bool ascends;       /* each run lies after the one before; not so if tiles overlap or interleave */
};

/* For `bytes` from the etype at `position` on. The region borrows the view's tile. */
int view_region(const struct view *view, int64_t position, int64_t bytes, struct file_region *region);

/* The file offset of the byte that comes `ahead` bytes after the region's current one. */
int64_t region_offset(const struct file_region *region, int64_t ahead);

/* How many of the bytes that are left of an ascending region lie before a file offset. */
int64_t region_bytes_before(const struct file_region *region, int64_t offset);
