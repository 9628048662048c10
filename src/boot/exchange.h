/* The exchange of addresses under a launcher that cannot serve them on demand. */
#pragma once

#include "boot/boot.h"

/* Collective over the job. Also agrees on job.secret. */
void exchange_addresses(const char *address);

/* One thread at a time. */
void exchange_find(int rank, char address[BOOT_VALUE_BYTES]);
