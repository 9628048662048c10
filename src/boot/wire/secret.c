#include "boot/wire/secret.h"

#include "base/log.h"

#include <errno.h>
#include <string.h>
#include <sys/random.h>

static const char digits[] = "0123456789abcdef";

void secret_random_bytes(void *bytes, size_t count) {
    while (getrandom(bytes, count, 0) != (ssize_t)count)
        if (errno != EINTR)
            log_fatal("cannot get random bytes from the system: %m");
}

void secret_format(const uint8_t secret[BOOT_SECRET_BYTES], char text[SECRET_TEXT_BYTES]) {
    for (int i = 0; i < BOOT_SECRET_BYTES; i++) {
        *text++ = digits[secret[i] >> 4];
        *text++ = digits[secret[i] & 15];
    }
    *text = '\0';
}

bool secret_parse(const char *text, uint8_t secret[BOOT_SECRET_BYTES]) {
    if (!text || strspn(text, digits) != SECRET_TEXT_BYTES - 1)
        return false;
    for (int i = 0; i < BOOT_SECRET_BYTES; i++, text += 2)
        secret[i] = (uint8_t)((strchr(digits, text[0]) - digits) << 4 | (strchr(digits, text[1]) - digits));
    return true;
}
