/* From an address in this process to a line of source, by the DWARF line tables (versions 2 to 5) in the
 * program or library itself. Compressed tables and separate debug files are not read. It is slow. */
#pragma once

#include "base/basics.h"

/* Writes "file.c:12" for the call that returns to this address. False, with nothing written, if that is not
 * known. */
bool source_line_of_call(const void *return_address, char *text, size_t capacity);
