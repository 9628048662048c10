#include "base/settings.h"

#include "base/log.h"
#include "base/spelling.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

struct settings settings = {
#define FLAG(field, name, mpich, preset, help) .field = (preset),
#define NUMBER(field, name, mpich, preset, ...) .field = (preset),
#define CHOICE(...)
#define TEXT(...)
#include "base/settings.def"
};

const struct setting setting_table[] = {
#define FLAG(field, name, mpich, preset, help) {SETTING_FLAG, &settings.field, name, mpich, NULL, 0, 1, help},
#define NUMBER(field, name, mpich, preset, lowest, highest, help) \
    {SETTING_NUMBER, &settings.field, name, mpich, NULL, lowest, highest, help},
#define CHOICE(field, name, mpich, words, help) \
    {SETTING_CHOICE, &settings.field, name, mpich, words, 0, 0, help},
#define TEXT(field, name, mpich, help) {SETTING_TEXT, &settings.field, name, mpich, NULL, 0, 0, help},
#include "base/settings.def"
};

const int setting_count = count_of(setting_table);

enum { NAME_BYTES = 128 };

int setting_word_at(const char *words, int position, const char **word) {
    for (;; position--) {
        words += strspn(words, " ");
        size_t length = strcspn(words, " ");
        if (position == 0 || length == 0) {
            *word = words;
            return (int)length;
        }
        words += length;
    }
}

static int word_position(const char *words, const char *text) {
    const char *word;
    for (int position = 0, length; (length = setting_word_at(words, position, &word)); position++)
        if (strncasecmp(word, text, (size_t)length) == 0 && text[length] == '\0')
            return position;
    return -1;
}

static bool parse_number(const char *text, int64_t *number) {
    static const char suffixes[] = "KMG";
    char *end;
    errno = 0;
    int64_t digits = strtoll(text, &end, 10);
    if (errno || end == text)
        return false;
    const char *suffix = *end ? strchr(suffixes, toupper((unsigned char)*end)) : NULL;
    int64_t unit = suffix ? KIB << (10 * (suffix - suffixes)) : 1;
    return end[suffix != NULL] == '\0' && !__builtin_mul_overflow(digits, unit, number);
}

bool setting_assign(const struct setting *setting, const char *text) {
    int64_t number;
    int position;
    switch (setting->type) {
    case SETTING_FLAG:
        position = word_position("0 1 no yes false true off on", text);
        if (position >= 0)
            *(bool *)setting->value = position % 2;
        return position >= 0;
    case SETTING_NUMBER:
        if (!parse_number(text, &number) || number < setting->lowest || number > setting->highest)
            return false;
        *(int64_t *)setting->value = number;
        return true;
    case SETTING_CHOICE:
        position = word_position(setting->choices, text);
        if (position >= 0)
            *(int *)setting->value = position;
        return position >= 0;
    default:
        *(const char **)setting->value = text;
        return true;
    }
}

int setting_chosen_word(const int *choice, const char **word) {
    const struct setting *setting = setting_table;
    while (setting->value != choice)
        setting++;
    return setting_word_at(setting->choices, *choice, word);
}

static void report_bad_value(const struct setting *setting, const char *name, const char *text) {
    if (setting->type == SETTING_NUMBER)
        log_warning("%s=%s is ignored: it must be a whole number from %" PRId64 " to %" PRId64, name, text,
                    setting->lowest, setting->highest);
    else
        log_warning("%s=%s is ignored: it must be one of: %s", name, text,
                    setting->type == SETTING_FLAG ? "1 0 yes no true false on off" : setting->choices);
}

static void report_unknown_name(const char *name) {
    const char *typed = name + strlen("TERN_");
    const struct setting *nearest = setting_table;
    for (int i = 1; i < setting_count; i++)
        if (spelling_distance(typed, setting_table[i].name) < spelling_distance(typed, nearest->name))
            nearest = &setting_table[i];
    log_warning("%s is not a setting, and is ignored; the nearest is TERN_%s", name, nearest->name);
}

int setting_precedence(const struct setting *setting, const char *name) {
    static const char *const rising_prefixes[] = {"MPICH_", "MPIR_PARAM_", "MPIR_CVAR_"};
    if (strncmp(name, "TERN_", 5) == 0)
        return strcmp(name + 5, setting->name) == 0 ? 100 : 0;
    for (int i = 0; i < (int)count_of(rising_prefixes); i++) {
        size_t length = strlen(rising_prefixes[i]);
        int alias = strncmp(name, rising_prefixes[i], length)
                        ? -1
                        : word_position(setting->mpich_names, name + length);
        if (alias >= 0)
            return (alias == 0 ? 10 : 1) + i;
    }
    return 0;
}

static void load_variable(const char *name, const char *text, int *strongest, bool report) {
    bool known = false;
    for (int i = 0; i < setting_count; i++) {
        int strength = setting_precedence(&setting_table[i], name);
        known |= strength > 0;
        if (strength <= strongest[i])
            continue;
        if (setting_assign(&setting_table[i], text))
            strongest[i] = strength;
        else if (report)
            report_bad_value(&setting_table[i], name, text);
    }
    if (report && !known && strncmp(name, "TERN_", 5) == 0 && strncmp(name, "TERN_JOB_", 9) != 0)
        report_unknown_name(name);
}

void settings_load(bool report) {
    static atomic_flag loaded = ATOMIC_FLAG_INIT;
    if (atomic_flag_test_and_set(&loaded))
        return;
    int strongest[count_of(setting_table)] = {0};
    for (char **variable = environ; variable && *variable; variable++) {
        const char *equals = strchr(*variable, '=');
        if (!equals || (strncmp(*variable, "TERN_", 5) != 0 && strncmp(*variable, "MPI", 3) != 0))
            continue;
        char name[NAME_BYTES];
        snprintf(name, sizeof name, "%.*s", (int)(equals - *variable), *variable);
        load_variable(name, equals + 1, strongest, report);
    }
}
