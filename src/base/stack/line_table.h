/* Reads DWARF line tables. Damaged ones give no answer or a wrong one, and are never read out of bounds. */
#pragma once

#include "base/basics.h"

struct byte_range {
    const uint8_t *at, *end;
};

struct line_sections {
    struct byte_range lines, line_strings, strings;
};

/* The name of the file that holds the address, pointing into a section; or NULL. */
const char *line_table_find(const struct line_sections *sections, uint64_t address, uint64_t *line);
