/* How this process was started, as the keys of MPI_INFO_ENV. */
#pragma once

struct info;

/* Calls `put` once for each key. With no arguments, those of the running program serve. */
void environment_describe(int argc, char **argv,
                          void (*put)(struct info *, const char *key, const char *value), struct info *info);
