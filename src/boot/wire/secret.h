/* A job's secret: making one, and its form as text. */
#pragma once

#include "base/basics.h"

enum { BOOT_SECRET_BYTES = 16, SECRET_TEXT_BYTES = 2 * BOOT_SECRET_BYTES + 1 };

void secret_random_bytes(void *bytes, size_t count);
void secret_format(const uint8_t secret[BOOT_SECRET_BYTES], char text[SECRET_TEXT_BYTES]);
bool secret_parse(const char *text, uint8_t secret[BOOT_SECRET_BYTES]);
