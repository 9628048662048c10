/* Source lines from this program's own tables, of DWARF version 4, and no crash from damaged ones. */
#include "base/stack/line_table.h"
#include "base/stack/source_line.h"
#include "check.h"

static NOINLINE void check_called_from(int line) {
    char found[100], expected[100];
    snprintf(expected, sizeof expected, "line_tables.c:%d", line);
    CHECK(source_line_of_call(__builtin_return_address(0), found, sizeof found));
    CHECK_TEXT(found, expected);
}

/* A plausible start, so that the noise after it gets read. */
static void search_noise(struct random *random) {
    size_t bytes = 32 + (size_t)random_below(random, 200);
    uint8_t *table = malloc(bytes), version = (uint8_t)(2 + random_below(random, 4));
    for (size_t i = 0; i < bytes; i++)
        table[i] = (uint8_t)random_below(random, i % 3 ? 12 : 256);
    memcpy(table, (uint8_t[]){(uint8_t)bytes, 0, 0, 0, version, 0}, 6);
    memcpy(table + (version >= 5 ? 8 : 6), (uint8_t[]){(uint8_t)random_below(random, 40), 0, 0, 0}, 4);
    struct byte_range span = {table, table + bytes};
    uint64_t line;
    const char *name = line_table_find(&(struct line_sections){span, span, span},
                                       (uint64_t)random_below(random, 300), &line);
    CHECK(!name || strlen(name) < bytes);
    free(table);
}

int main(void) {
    char text[100];
    check_called_from(__LINE__);
    check_called_from(__LINE__);
    CHECK(!source_line_of_call(text, text, sizeof text));
    struct random random = {1};
    for (int i = 0; i < 20000; i++)
        search_noise(&random);
    return 0;
}
