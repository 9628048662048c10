/* The datatype calls of the standard, as the entry points see them. `large` tells a _c form from the plain
 * one, which decoding must know. */
#pragma once

#include "datatype/signature.h"

/* construct.c */
int datatype_contiguous(int64_t count, struct datatype *old, struct datatype **type, bool large);
int datatype_vector(int64_t count, int64_t length, int64_t stride, struct datatype *old,
                    struct datatype **type, bool large);
int datatype_hvector(int64_t count, int64_t length, int64_t stride, struct datatype *old,
                     struct datatype **type, bool large);
int datatype_indexed(int64_t count, const int64_t *lengths, const int64_t *displacements,
                     struct datatype *old, struct datatype **type, bool large);
int datatype_hindexed(int64_t count, const int64_t *lengths, const int64_t *displacements,
                      struct datatype *old, struct datatype **type, bool large);
int datatype_indexed_block(int64_t count, int64_t length, const int64_t *displacements, struct datatype *old,
                           struct datatype **type, bool large);
int datatype_hindexed_block(int64_t count, int64_t length, const int64_t *displacements, struct datatype *old,
                            struct datatype **type, bool large);
int datatype_struct(int64_t count, const int64_t *lengths, const int64_t *displacements,
                    struct datatype *const *members, struct datatype **type, bool large);
int datatype_resized(struct datatype *old, int64_t lb, int64_t extent, struct datatype **type, bool large);
int datatype_dup(struct datatype *old, struct datatype **type);
int datatype_commit(struct datatype *type);
int datatype_free(struct datatype *type);

/* array.c */
int datatype_subarray(int dimensions, const int64_t *sizes, const int64_t *subsizes, const int64_t *starts,
                      int order, struct datatype *old, struct datatype **type, bool large);
int datatype_darray(int size, int rank, int dimensions, const int64_t *sizes, const int *distributions,
                    const int *arguments, const int *grid, int order, struct datatype *old,
                    struct datatype **type, bool large);

/* by_property.c */
int datatype_f90_integer(int range, struct datatype **type);
int datatype_f90_floating(int combiner, int precision, int range, struct datatype **type);
int datatype_match_size(int type_class, int size, struct datatype **type);
int datatype_get_value_index(struct datatype *value, struct datatype *index, struct datatype **pair);

/* contents.c */
int datatype_get_envelope(struct datatype *type, int *integers, int *addresses, int *types, int *combiner);
int datatype_get_envelope_large(struct datatype *type, int64_t *integers, int64_t *addresses, int64_t *counts,
                                int64_t *types, int *combiner);
int datatype_get_contents(struct datatype *type, int most_integers, int most_addresses, int most_types,
                          int *integers, int64_t *addresses, struct datatype **types);
int datatype_get_contents_large(struct datatype *type, int64_t most_integers, int64_t most_addresses,
                                int64_t most_counts, int64_t most_types, int *integers, int64_t *addresses,
                                int64_t *counts, struct datatype **types);

/* query.c */
int datatype_get_extent(struct datatype *type, int64_t *lb, int64_t *extent);
int datatype_get_true_extent(struct datatype *type, int64_t *lb, int64_t *extent);
int datatype_get_count(const MPI_Status *status, struct datatype *type, int64_t *count);
int datatype_get_elements(const MPI_Status *status, struct datatype *type, int64_t *count);
int datatype_set_elements(MPI_Status *status, struct datatype *type, int64_t count);
int datatype_set_name(struct datatype *type, const char *name);
int datatype_get_name(struct datatype *type, char *name, int *length);
int64_t address_sum(int64_t base, int64_t displacement);
int64_t address_difference(int64_t first, int64_t second);

/* iov.c */
int datatype_iov_length(struct datatype *type, int64_t most_bytes, int64_t *length, int64_t *bytes);
int datatype_iov(struct datatype *type, int64_t first, MPIX_Iov *segments, int64_t most, int64_t *length);

/* pack.c. Without `packs` these unpack. */
int datatype_pack(bool packs, const void *buffer, int64_t count, struct datatype *type, const void *packed,
                  int64_t room, int64_t *position);
int datatype_packed_size(int64_t count, const struct datatype *type, enum measure measure, int64_t *size);
int datatype_pack_external(bool packs, const char *representation, const void *buffer, int64_t count,
                           struct datatype *type, const void *packed, int64_t room, int64_t *position);
int datatype_pack_external_size(const char *representation, int64_t count, struct datatype *type,
                                int64_t *size);

/* rescale.c. Sets the size that a basic type has on another machine, which is positive. */
typedef int basic_sizer(const void *context, struct datatype *basic, int64_t *size);

/* Gives a reference to the type as it would be where basic types have those sizes and need no alignment,
 * which is how a file in another representation sees it. Displacements in elements follow the new sizes, and
 * those in bytes stay. It serves for its layout and for measuring its signature, and is never given to the
 * user. */
int datatype_rescale(struct datatype *type, basic_sizer *size_of, const void *context,
                     struct datatype **rescaled);
