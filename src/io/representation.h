/* Data representations: how the bytes in a file differ from those in memory. They live for good. */
#pragma once

#include "datatype/device_type.h"

struct representation {
    const char *name;
    const struct representation *next;
    /* The user's functions, which run only on the user's threads. Only a registered one has `extent`. The
     * conversions are for reading and for writing, and any of them may be NULL. */
    MPI_Datarep_extent_function *extent;
    MPI_Datarep_conversion_function *convert[2];
    MPI_Datarep_conversion_function_c *convert_large[2];
    void *state;
};

extern const struct representation *const representation_native;

int representation_find(const char *name, const struct representation **representation);

/* Whether the ranks' representations may be used together: equal numbers on all say that they may. */
int64_t representation_fingerprint(const struct representation *representation);

/* Gives a reference to the type as it lies in a file. */
int representation_lay_out(const struct representation *representation, struct datatype *type,
                           struct datatype **stored);

int representation_register(const char *name, MPI_Datarep_conversion_function *read,
                            MPI_Datarep_conversion_function *write, MPI_Datarep_extent_function *extent,
                            void *state);
int representation_register_large(const char *name, MPI_Datarep_conversion_function_c *read,
                                  MPI_Datarep_conversion_function_c *write,
                                  MPI_Datarep_extent_function *extent, void *state);

/* The user's buffer of one access, in the form that the file has. Holds a reference on its type. */
struct converted {
    const struct representation *representation;
    void *buffer;
    int64_t count;
    struct datatype *type;
    bool writes;
    struct cursor data;      /* the file's bytes: in the user's buffer, or in `copy` */
    char *copy;              /* NULL if nothing is converted */
    struct datatype *stored; /* `type` as it lies in the file, if there is a copy */
    struct staging_buffer
        staged; /* in place of `buffer`, if there is a copy and `type` is a device datatype */
};

/* Set the members up to `writes` first. Converts the data of a write. After an error there is no data. */
int converted_start(struct converted *converted);

/* Hands the first `bytes` of a read's data to the user, and turns them into bytes of the user's type. */
int converted_deliver(const struct converted *converted, int64_t *bytes);

void converted_end(struct converted *converted);
