#include "boot/wire/pmi_line.h"

#include "base/memory.h"
#include "base/text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool pmi_line_parse(char *text, struct pmi_line *line) {
    line->count = 0;
    for (char *word; line->count < PMI_MOST_FIELDS && (word = strsep(&text, " \t\r"));) {
        char *equals = strchr(word, '=');
        if (!equals)
            continue;
        *equals = '\0';
        line->fields[line->count].key = word;
        line->fields[line->count++].value = equals + 1;
    }
    return line->count > 0 && strcmp(line->fields[0].key, "cmd") == 0;
}

bool pmi_line_is(const struct pmi_line *line, const char *command) {
    return strcmp(pmi_line_text(line, "cmd"), command) == 0;
}

const char *pmi_line_text(const struct pmi_line *line, const char *key) {
    for (int i = 0; i < line->count; i++)
        if (strcmp(line->fields[i].key, key) == 0)
            return line->fields[i].value;
    return "";
}

int pmi_line_number(const struct pmi_line *line, const char *key, int otherwise) {
    text_to_int(pmi_line_text(line, key), INT32_MIN, INT32_MAX, &otherwise);
    return otherwise;
}

char *pmi_escape(const char *text) {
    char *value = memory_alloc(3 * strlen(text) + 1), *end = value;
    for (const unsigned char *byte = (const unsigned char *)text; *byte; byte++)
        if (*byte > ' ' && *byte <= '~' && !strchr("%=;\\", *byte))
            *end++ = (char)*byte;
        else
            end += snprintf(end, 4, "%%%02x", *byte);
    *end = '\0';
    return value;
}

char *pmi_unescape(const char *value) {
    char *text = memory_alloc(strlen(value) + 1), *end = text;
    while (*value) {
        bool is_escape =
            *value == '%' && isxdigit((unsigned char)value[1]) && isxdigit((unsigned char)value[2]);
        *end++ = (char)(is_escape ? strtol((char[]){value[1], value[2], '\0'}, NULL, 16) : *value);
        value += is_escape ? 3 : 1;
    }
    *end = '\0';
    return text;
}
