/* The inner loops of packing, each compiled for the common block sizes. Source and target never overlap. */
#pragma once

#include "base/basics.h"

/* `count` blocks of `block` bytes. */
void copy_strided(char *to, int64_t to_stride, const char *from, int64_t from_stride, int64_t count,
                  int64_t block);

/* Between packed bytes and `count` blocks at `offsets` from `base`. */
void copy_indexed(char *packed, char *base, const int64_t *offsets, int64_t count, int64_t block,
                  bool unpack);

/* The same, where block i has starts[i + 1] - starts[i] bytes. */
void copy_ragged(char *packed, char *base, const int64_t *offsets, const int64_t *starts, int64_t count,
                 bool unpack);
