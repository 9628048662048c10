#include "mpiexec/cli/options.h"

#include "base/memory.h"
#include "base/spelling.h"
#include "base/text.h"
#include "mpiexec/cli/config_file.h"
#include "mpiexec/cli/flags.h"
#include "mpiexec/util/fatal.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static void apply(struct parser *parser, const struct flag *flag) {
    char *base = flag->in_section ? (char *)&parser->section : (char *)parser->options;
    flag->read(parser, base + flag->offset);
    if (parser->joined_value)
        refuse("%s takes no value", parser->flag);
}

/* Exact, since -n and -N differ. Keeps track of the nearest name that is not it. */
static bool has_name(const struct flag *flag, const char *name, char nearest[static 32]) {
    for (const char *next = flag->names; *next; next += strspn(next, " ")) {
        size_t length = strcspn(next, " ");
        if (strncmp(next, name, length) == 0 && name[length] == '\0')
            return true;
        char known[32];
        snprintf(known, sizeof known, "%.*s", (int)length, next);
        if (nearest[0] && spelling_distance(name, known) < spelling_distance(name, nearest))
            memcpy(nearest, known, sizeof known);
        next += length;
    }
    return false;
}

/* Hydra explains a flag that way. Here the summary does. */
static bool is_followed_by_help(const struct parser *parser) {
    return parser->next < parser->words.count &&
           text_is_among(parser->words.items[parser->next], "-help --help");
}

static void parse_flag(struct parser *parser, char *word) {
    char *equals = strchr(word, '=');
    if (equals)
        *equals = '\0';
    parser->flag = word;
    parser->joined_value = equals ? equals + 1 : NULL;
    const char *name = word + 1 + (word[1] == '-');
    char nearest[32] = "";
    for (int i = 0; flags[i].names; i++) {
        if (has_name(&flags[i], name, nearest)) {
            if (!is_followed_by_help(parser))
                apply(parser, &flags[i]);
            return;
        }
    }
    nearest[0] = 'n';
    for (int i = 0; flags[i].names; i++)
        has_name(&flags[i], name, nearest);
    refuse("%s is not a flag; the nearest is %.*s%s (-help lists the common ones)", word, (int)(name - word),
           word, nearest);
}

static void end_section(struct parser *parser) {
    struct options *options = parser->options;
    if (parser->section.arguments.count == 0)
        refuse("no program is named%s; -help shows how", options->section_count ? " after ':'" : "");
    options->sections =
        memory_resize(options->sections, (size_t)options->section_count + 1, sizeof(struct section));
    options->sections[options->section_count++] = parser->section;
    parser->section = (struct section){0};
}

static void parse_words(struct parser *parser) {
    bool flags_ended = false;
    while (parser->next < parser->words.count) {
        char *word = parser->words.items[parser->next++];
        bool is_line_end = strcmp(word, CONFIG_LINE_END) == 0,
             has_program = parser->section.arguments.count > 0;
        if (strcmp(word, ":") == 0 || (is_line_end && has_program)) {
            end_section(parser);
            flags_ended = false;
        } else if (is_line_end) {
            continue;
        } else if (has_program || flags_ended || word[0] != '-') {
            words_add(&parser->section.arguments, word);
        } else if (strcmp(word, "--") == 0) {
            flags_ended = true;
        } else {
            parse_flag(parser, word);
        }
    }
    if (parser->section.arguments.count > 0 || parser->options->section_count == 0 || !parser->config_files)
        end_section(parser);
}

void options_parse(struct options *options, int argument_count, char **arguments) {
    static struct parser parser; /* the options point into its words */
    parser.options = options;
    for (int i = 1; i < argument_count; i++)
        words_add(&parser.words, arguments[i]);
    for (int i = 0; flag_variables[i].names; i++) {
        parser.flag = flag_variables[i].names;
        parser.joined_value = getenv(parser.flag);
        if (parser.joined_value && *parser.joined_value)
            apply(&parser, &flag_variables[i]);
    }
    parse_words(&parser);
}
