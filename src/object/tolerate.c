#include "object/tolerate.h"

#include <stdarg.h>
#include <stdio.h>

enum { TEXT_BYTES = 256 };

void (*tolerate_observer)(const char *format, const char *text);

void tolerate(const char *format, ...) {
    if (!tolerate_observer)
        return;
    char text[TEXT_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    tolerate_observer(format, text);
}
