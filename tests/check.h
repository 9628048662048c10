/* What the C tests share: checks that end the job when they fail, seeded random numbers, and named cases.
 *
 *   static void sums_agree(void) { CHECK_EQUAL(1 + 1, 2); }
 *
 *   int main(int argc, char **argv) {
 *       static const struct test_case cases[] = {CASE(sums_agree)};
 *       MPI_Init(&argc, &argv);
 *       RUN_CASES(cases, argc, argv);
 *       return MPI_Finalize();
 *   }
 *
 * With arguments, the program runs only the cases that they name. */
#pragma once

#include <mpi.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { EXIT_SKIPPED = 77 }; /* ctest reports a test that exits with this as skipped */

__attribute__((weak)) const char *check_current_case = "main";

__attribute__((noreturn, cold, format(printf, 3, 4))) static inline void
check_fail(const char *file, int line, const char *format, ...) {
    char text[1024];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    const char *rank = getenv("PMI_RANK");
    (void)fprintf(stderr, "%s:%d: %s, rank %s: %s\n", file, line, check_current_case, rank ? rank : "0",
                  text);
    (void)fflush(NULL);
    _Exit(EXIT_FAILURE);
}

static inline void check_equal(const char *file, int line, const char *what, int64_t got, int64_t expected) {
    if (got != expected)
        check_fail(file, line, "%s is %lld, not %lld", what, (long long)got, (long long)expected);
}

static inline void check_text(const char *file, int line, const char *what, const char *got,
                              const char *expected, bool whole) {
    if (whole ? strcmp(got, expected) != 0 : !strstr(got, expected))
        check_fail(file, line, "%s is \"%s\", %s \"%s\"", what, got, whole ? "not" : "without", expected);
}

static inline void check_class(const char *file, int line, const char *what, int code, int expected) {
    int error_class = MPI_SUCCESS;
    if (code != MPI_SUCCESS)
        MPI_Error_class(code, &error_class);
    if (error_class == expected)
        return;
    char text[MPI_MAX_ERROR_STRING] = "";
    int length;
    MPI_Error_string(code, text, &length);
    check_fail(file, line, "%s gave class %d (%s), not %d", what, error_class, text, expected);
}

#define FAIL(...) check_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(condition) ((condition) ? (void)0 : FAIL("%s is false", #condition))
/* For integers, handles and pointers. */
#define CHECK_EQUAL(got, expected) check_equal(__FILE__, __LINE__, #got, (int64_t)(got), (int64_t)(expected))
#define CHECK_TEXT(got, expected) check_text(__FILE__, __LINE__, #got, got, expected, true)
#define CHECK_CONTAINS(got, part) check_text(__FILE__, __LINE__, #got, got, part, false)
/* The handler that the call raises on must be MPI_ERRORS_RETURN. */
#define CHECK_CLASS(call, error_class) check_class(__FILE__, __LINE__, #call, call, error_class)
#define CHECK_SUCCESS(call) CHECK_CLASS(call, MPI_SUCCESS)

/* The same seed gives the same numbers on every rank and machine: `struct random random = {seed};` */
struct random {
    uint64_t state;
};

static inline uint64_t random_next(struct random *random) {
    uint64_t bits = random->state += 0x9e3779b97f4a7c15U; /* SplitMix64 */
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

/* From 0 to limit - 1. */
static inline int random_below(struct random *random, int limit) {
    return (int)(random_next(random) % (uint64_t)limit);
}

struct test_case {
    const char *name;
    void (*run)(void);
};

#define CASE(function) \
    { #function, function }
#define RUN_CASES(cases, argc, argv) check_run_cases(cases, sizeof(cases) / sizeof((cases)[0]), argc, argv)

static inline void check_run_case(const struct test_case *test) {
    check_current_case = test->name;
    test->run();
    check_current_case = "main";
}

static inline void check_run_cases(const struct test_case *cases, size_t count, int argc, char **argv) {
    for (size_t i = 0; argc <= 1 && i < count; i++)
        check_run_case(&cases[i]);
    for (int named = 1; named < argc; named++) {
        size_t i = 0;
        while (i < count && strcmp(cases[i].name, argv[named]) != 0)
            i++;
        if (i == count)
            FAIL("there is no case \"%s\"", argv[named]);
        check_run_case(&cases[i]);
    }
}
