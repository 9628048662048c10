/* The kernels, as text that NVIDIA's driver compiles for whichever device it has. */
#pragma once

#include "device/device.h"

#define PTX_ENTRY "run"

/* A module with one entry. The caller frees it. */
char *ptx_of(struct device_kernel kernel);
