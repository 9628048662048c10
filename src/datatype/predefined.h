/* Predefined datatypes: the named ones, and those made on demand, which then live for good. */
#pragma once

#include "datatype/datatype.h"

/* The constant's name, or "" for a type that has none. */
const char *predefined_name(const struct datatype *type);

/* Makes a zeroed type the C structure of a value and an index. */
void predefined_fill_pair(struct datatype *pair, struct datatype *value, struct datatype *index);

/* A named pair's identity is its place in the table. An unnamed one's holds those of its two members. */
enum { IDENTITY_BITS = 8 };

struct datatype *predefined_by_identity(int identity);

/* NULL if no constant names that pair. */
struct datatype *predefined_find_pair(const struct datatype *value, const struct datatype *index);
