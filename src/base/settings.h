/* Every setting, read from the environment. settings.def is the one table; the docs are generated from it. */
#pragma once

#include "base/basics.h"

struct settings {
#define FLAG(field, ...) bool field;
#define NUMBER(field, ...) int64_t field;
#define CHOICE(field, ...) int field;
#define TEXT(field, ...) const char *field;
#include "base/settings.def"
};

/* Holds the defaults until settings_load. */
extern struct settings settings;

enum setting_type { SETTING_FLAG, SETTING_NUMBER, SETTING_CHOICE, SETTING_TEXT };

struct setting {
    enum setting_type type;
    void *value;
    const char *name;        /* without TERN_ */
    const char *mpich_names; /* without MPIR_CVAR_; separated by spaces, the primary one first */
    const char *choices;     /* separated by spaces */
    int64_t lowest, highest;
    const char *help;
};

extern const struct setting setting_table[];
extern const int setting_count;

/* Reads the environment, the first time only. A bad value leaves the default. With `report`, bad values and
 * unknown TERN_ names get a warning; one process of a job passes it, so that the user reads each once. */
void settings_load(bool report);

/* Returns false, and changes nothing, if the text is no value of that setting. A TEXT keeps the pointer. */
bool setting_assign(const struct setting *setting, const char *text);

/* The word that a CHOICE holds. Returns its length, since it is not terminated. */
int setting_chosen_word(const int *choice, const char **word);

/* The same for the word at `position` among some that spaces separate. Returns 0 past the last. */
int setting_word_at(const char *words, int position, const char **word);

/* How strongly a variable's name names a setting: 0 not at all, and Tern's own name the most. */
int setting_precedence(const struct setting *setting, const char *name);
