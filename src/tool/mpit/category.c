/* The categories: first "Settings", which holds one for each topic of settings.def, then those, and last
 * "Messages" with the performance variables and the events. */
#include "base/settings.h"
#include "tool/mpit/shared.h"

#include <string.h>

struct category {
    const char *name, *help;
    struct {
        int first, count;
    } members[CATEGORY_CATEGORIES + 1];
};

/* A topic's name, and then a NULL for each of its settings. */
static const char *const outline[] = {
#define TOPIC(name) name,
#define FLAG(...) NULL,
#define NUMBER(...) NULL,
#define CHOICE(...) NULL,
#define TEXT(...) NULL,
#include "base/settings.def"
};

static int topic_count(void) {
    return (int)count_of(outline) - setting_count;
}

static struct category topic_category(int topic) {
    struct category category = {.help = "The settings of one topic."};
    int topics_seen = 0;
    for (size_t i = 0; i < count_of(outline); i++)
        if (outline[i] && topics_seen++ == topic)
            category.name = outline[i];
        else if (!outline[i] && topics_seen <= topic)
            category.members[CATEGORY_CVARS].first++;
        else if (!outline[i] && topics_seen == topic + 1)
            category.members[CATEGORY_CVARS].count++;
    return category;
}

static int find_category(int index, struct category *found) {
    TRY(mpit_check_index(index, topic_count() + 2));
    if (index == 0) {
        *found = (struct category){"Settings", "All settings.", {[CATEGORY_CATEGORIES] = {1, topic_count()}}};
    } else if (index <= topic_count()) {
        *found = topic_category(index - 1);
    } else {
        *found = (struct category){.name = "Messages", .help = "What messages wait, and what has been sent."};
        TRY(pvar_get_num(&found->members[CATEGORY_PVARS].count));
        TRY(event_get_num(&found->members[CATEGORY_EVENTS].count));
    }
    return MPI_SUCCESS;
}

int category_get_num(int *count) {
    return mpit_give_count(count, topic_count() + 2);
}

int category_get_index(const char *name, int *index) {
    TRY(mpit_check_pointers(name, index));
    struct category category;
    for (int i = 0; find_category(i, &category) == MPI_SUCCESS; i++)
        if (category.name && strcmp(category.name, name) == 0)
            return mpit_give_count(index, i);
    return MPI_T_ERR_INVALID_NAME;
}

int category_get_info(int index, char *name, int *name_length, char *help, int *help_length, int *cvar_count,
                      int *pvar_count, int *category_count) {
    struct category category;
    TRY(find_category(index, &category));
    mpit_give_text(category.name, name, name_length);
    mpit_give_text(category.help, help, help_length);
    GIVE(cvar_count, category.members[CATEGORY_CVARS].count);
    GIVE(pvar_count, category.members[CATEGORY_PVARS].count);
    GIVE(category_count, category.members[CATEGORY_CATEGORIES].count);
    return MPI_SUCCESS;
}

int category_get_num_events(int index, int *count) {
    struct category category;
    TRY(find_category(index, &category));
    return mpit_give_count(count, category.members[CATEGORY_EVENTS].count);
}

int category_get_members(int index, int capacity, int *indices, enum category_member kind) {
    struct category category;
    TRY(find_category(index, &category));
    if (capacity < 0 || (capacity > 0 && !indices))
        return MPI_T_ERR_INVALID;
    for (int i = 0; i < min64(capacity, category.members[kind].count); i++)
        indices[i] = category.members[kind].first + i;
    return MPI_SUCCESS;
}
