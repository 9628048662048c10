/* What a program may ask about its host, and memory from MPI_Alloc_mem. */
#pragma once

#include "object/info.h"

int environment_processor_name(char *name, int *length);
double environment_time(void);
double environment_tick(void);

/* `base` is the address of the user's pointer. */
int environment_alloc_mem(int64_t bytes, struct info *info, void *base);
int environment_free_mem(void *base);
