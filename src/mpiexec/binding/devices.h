/* The CPUs that are close to I/O devices, which -bind-to and -map-by name as Hydra does: gpu, ib, hfi, en,
 * eth or hsn for all of that kind, the same with a number for one, or pci:ID. */
#pragma once

#include "base/cpu/mask.h"

bool devices_is_name(const char *name);

/* Returns how many there are, and gives the CPUs of each in an array for free(). */
int devices_find(const char *name, struct cpu_mask **places);
