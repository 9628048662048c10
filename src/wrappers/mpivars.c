/* Lists what the tool interface offers: the settings with their values, the performance variables and the
 * events. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { TEXT_BYTES = 4096, MOST_MEMBERS = 256 };

struct text {
    int length;
    char characters[TEXT_BYTES];
};

#define EMPTY_TEXT \
    { .length = TEXT_BYTES }

static void print_choices(MPI_T_enum enumeration, int chosen) {
    int count = 0;
    MPI_T_enum_get_info(enumeration, &count, NULL, NULL);
    for (int i = -1; i < count; i++) {
        struct text word = EMPTY_TEXT;
        MPI_T_enum_get_item(enumeration, i < 0 ? chosen : i, NULL, word.characters, &word.length);
        printf(i < 0 ? "%s  (one of:" : " %s", word.characters);
    }
    printf(")");
}

static void print_setting(int index) {
    struct text name = EMPTY_TEXT, help = EMPTY_TEXT;
    union {
        int small;
        MPI_Count large;
        char text[TEXT_BYTES];
    } value;
    MPI_Datatype type;
    MPI_T_enum enumeration;
    MPI_T_cvar_handle handle;
    int count;
    MPI_T_cvar_get_info(index, name.characters, &name.length, NULL, &type, &enumeration, help.characters,
                        &help.length, NULL, NULL);
    MPI_T_cvar_handle_alloc(index, NULL, &handle, &count);
    MPI_T_cvar_read(handle, &value);
    MPI_T_cvar_handle_free(&handle);
    printf("  %s=", name.characters);
    if (enumeration != MPI_T_ENUM_NULL)
        print_choices(enumeration, value.small);
    else if (type == MPI_CHAR)
        printf("%s", value.text);
    else
        printf("%lld", type == MPI_INT ? value.small : (long long)value.large);
    printf("\n      %s\n", help.characters);
}

static void print_settings(int category) {
    struct text name = EMPTY_TEXT;
    int count = 0, indices[MOST_MEMBERS];
    MPI_T_category_get_info(category, name.characters, &name.length, NULL, NULL, &count, NULL, NULL);
    MPI_T_category_get_cvars(category, MOST_MEMBERS, indices);
    if (count > 0)
        printf("%s\n", name.characters);
    for (int i = 0; i < count && i < MOST_MEMBERS; i++)
        print_setting(indices[i]);
}

static void print_measurements(void) {
    int variable_count = 0, event_count = 0;
    MPI_T_pvar_get_num(&variable_count);
    MPI_T_event_get_num(&event_count);
    printf("Performance variables\n");
    for (int i = 0; i < variable_count + event_count; i++) {
        struct text name = EMPTY_TEXT, help = EMPTY_TEXT;
        if (i == variable_count)
            printf("Events\n");
        if (i < variable_count)
            MPI_T_pvar_get_info(i, name.characters, &name.length, NULL, NULL, NULL, NULL, help.characters,
                                &help.length, NULL, NULL, NULL, NULL);
        else
            MPI_T_event_get_info(i - variable_count, name.characters, &name.length, NULL, NULL, NULL, NULL,
                                 NULL, NULL, help.characters, &help.length, NULL);
        printf("  %s\n      %s\n", name.characters, help.characters);
    }
}

static int print_named(char **names) {
    int status = EXIT_SUCCESS;
    for (int index; *names; names++)
        if (MPI_T_cvar_get_index(*names, &index) == MPI_SUCCESS) {
            print_setting(index);
        } else {
            (void)fprintf(stderr, "mpivars: %s is not a setting\n", *names);
            status = EXIT_FAILURE;
        }
    return status;
}

int main(int argc, char **argv) {
    if (argc > 1 && argv[1][0] == '-') {
        printf("Usage: mpivars [NAME]...\nLists those settings, or all, with their values and their help.\n");
        return strcmp(argv[1], "-h") == 0 || strstr(argv[1], "-help") ? EXIT_SUCCESS : EXIT_FAILURE;
    }
    int provided, category_count = 0;
    MPI_T_init_thread(MPI_THREAD_SINGLE, &provided);
    int status = print_named(argv + 1);
    if (argc == 1) {
        MPI_T_category_get_num(&category_count);
        for (int i = 0; i < category_count; i++)
            print_settings(i);
        print_measurements();
    }
    MPI_T_finalize();
    return status;
}
