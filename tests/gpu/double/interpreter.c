/* Runs PTX, one thread after another. It knows the instructions that the library's kernels use. */
#include "double.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_VALUES = 96, MOST_INSTRUCTIONS = 64, NAME_BYTES = 24 };
enum { THREAD, THREADS, GROUP, GROUPS, ROW, FIRST_PARAMETER };

enum opcode { MOV, ADD, SUB, MUL, MAD, DIV, AND, OR, XOR, SETP, SELP, LD, ST, BRA, RET, OPCODE_COUNT };

struct instruction {
    enum opcode opcode;
    char format, comparison[3];
    int bits;
    bool is_wide, is_parameter;
    int guard;       /* or -1 */
    int operands[4]; /* among the values */
    int offset;      /* of an address */
};

/* Registers, parameters, labels and constants are all named values. */
struct kernel {
    char name[NAME_BYTES], names[MOST_VALUES][NAME_BYTES];
    uint64_t initial[MOST_VALUES];
    int value_count, parameter_count, length;
    struct instruction code[MOST_INSTRUCTIONS];
};

static int declare(struct kernel *kernel, const char *name, uint64_t value) {
    if (kernel->value_count == MOST_VALUES)
        misuse("the kernel has too many names");
    (void)snprintf(kernel->names[kernel->value_count], NAME_BYTES, "%s", name);
    kernel->initial[kernel->value_count] = value;
    return kernel->value_count++;
}

static int value_named(struct kernel *kernel, const char *name) {
    for (int i = 0; i < kernel->value_count; i++)
        if (strcmp(kernel->names[i], name) == 0)
            return i;
    if (name[strspn(name, "0123456789")])
        misuse("the kernel does not declare %s", name);
    return declare(kernel, name, strtoull(name, NULL, 10));
}

static void parse_opcode(struct instruction *instruction, char *word) {
    static const char *const names[] = {"mov", "add",  "sub",  "mul", "mad", "div", "and", "or",
                                        "xor", "setp", "selp", "ld",  "st",  "bra", "ret"};
    const char *part = strsep(&word, ".");
    while (instruction->opcode < OPCODE_COUNT && strcmp(names[instruction->opcode], part) != 0)
        instruction->opcode++;
    if (instruction->opcode == OPCODE_COUNT)
        misuse("the double has no instruction %s", part);
    while ((part = strsep(&word, "."))) {
        if (!word) {
            instruction->format = part[0];
            instruction->bits = part[0] == 'p' ? 1 : (int)strtol(part + 1, NULL, 10);
        } else if (instruction->opcode == SETP) {
            memcpy(instruction->comparison, part, 2);
        } else if (!strstr("wide param lo rn", part)) {
            misuse("the double has no modifier %s", part);
        }
        instruction->is_wide |= strcmp(part, "wide") == 0;
        instruction->is_parameter |= strcmp(part, "param") == 0;
    }
}

static void parse_instruction(struct kernel *kernel, char *word, char **rest) {
    if (kernel->length == MOST_INSTRUCTIONS)
        misuse("the kernel is too long");
    struct instruction *instruction = &kernel->code[kernel->length++];
    instruction->guard = word[0] == '@' ? value_named(kernel, word + 1) : -1;
    parse_opcode(instruction, word[0] == '@' ? strtok_r(NULL, " ;", rest) : word);
    for (int i = 0; i < 4 && (word = strtok_r(NULL, " ,;[]", rest)); i++) {
        instruction->operands[i] = value_named(kernel, strsep(&word, "+"));
        instruction->offset += word ? (int)strtol(word, NULL, 10) : 0;
    }
}

static void parse_line(struct kernel *kernel, char *line) {
    char *rest, *word = strtok_r(line, " ;", &rest);
    if (strcmp(word, ".visible") == 0) {
        strtok_r(NULL, " ", &rest);
        (void)snprintf(kernel->name, NAME_BYTES, "%s", strtok_r(NULL, "(", &rest));
        while ((word = strtok_r(NULL, " ,){", &rest)))
            if (word[0] != '.')
                kernel->parameter_count = declare(kernel, word, 0) + 1 - FIRST_PARAMETER;
    } else if (strcmp(word, ".reg") == 0) {
        for (strtok_r(NULL, " ", &rest); (word = strtok_r(NULL, " ,;", &rest));)
            declare(kernel, word, 0xBAD0BAD0BAD0BAD0);
    } else if (strchr(word, ':')) {
        declare(kernel, strsep(&word, ":"), (uint64_t)kernel->length);
    } else if (word[0] != '.' && word[0] != '}') {
        parse_instruction(kernel, word, &rest);
    }
}

struct kernel *kernel_parse(const char *text) {
    static const char *const special[] = {"%tid.x", "%ntid.x", "%ctaid.x", "%nctaid.x", "%ctaid.y"};
    struct kernel *kernel = calloc(1, sizeof *kernel);
    for (int i = 0; i < FIRST_PARAMETER; i++)
        declare(kernel, special[i], 0);
    char *copy = strdup(text), *rest;
    for (char *line = strtok_r(copy, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        parse_line(kernel, line);
    free(copy);
    return kernel;
}

const char *kernel_name(const struct kernel *kernel) {
    return kernel->name;
}

int kernel_parameter_count(const struct kernel *kernel) {
    return kernel->parameter_count;
}

union word {
    uint64_t bits;
    float single;
    double twice;
};

/* The low bits, with the sign of a signed type. */
static uint64_t narrow(const struct instruction *instruction, uint64_t value) {
    int spare = 64 - instruction->bits;
    return instruction->format == 's' ? (uint64_t)((int64_t)(value << spare) >> spare)
                                      : value << spare >> spare;
}

static double real_of(const struct instruction *instruction, uint64_t value) {
    return instruction->bits == 32 ? (union word){value}.single : (union word){value}.twice;
}

/* Rounding a sum or a product of floats twice gives what rounding it once does. */
static uint64_t compute_real(const struct instruction *instruction, uint64_t left, uint64_t right) {
    double a = real_of(instruction, left), b = real_of(instruction, right);
    union word result = {.twice = instruction->opcode == ADD ? a + b : a * b};
    if (instruction->bits == 32)
        result.single = (float)result.twice;
    return narrow(instruction, result.bits);
}

static bool compare(const struct instruction *instruction, uint64_t a, uint64_t b) {
    bool is_real = instruction->format == 'f', is_signed = instruction->format == 's';
    bool less = is_real     ? real_of(instruction, a) < real_of(instruction, b)
                : is_signed ? (int64_t)a < (int64_t)b
                            : a < b;
    bool more = is_real ? real_of(instruction, a) > real_of(instruction, b) : a != b && !less;
    const char *how = instruction->comparison;
    return how[0] == 'n'   ? less || more
           : how[1] == 'e' ? (how[0] == 'g' ? !less : !more)
           : how[0] == 'g' ? more
                           : less;
}

static uint64_t compute(const struct instruction *instruction, uint64_t a, uint64_t b, uint64_t c) {
    switch (instruction->opcode) {
    case ADD:
        return instruction->format == 'f' ? compute_real(instruction, a, b) : a + b;
    case MUL:
        return instruction->format == 'f' ? compute_real(instruction, a, b) : a * b;
    case SUB:
        return a - b;
    case MAD:
        return a * b + c;
    case DIV:
        return a / b;
    case AND:
        return a & b;
    case OR:
        return a | b;
    case XOR:
        return a ^ b;
    case SETP:
        return compare(instruction, a, b);
    case SELP:
        return c ? a : b;
    default:
        return a;
    }
}

static char *reach(const struct launch *launch, const struct instruction *instruction, uint64_t base,
                   int64_t *host_bytes) {
    uint64_t address = base + (uint64_t)instruction->offset, size = (uint64_t)instruction->bits / 8;
    bool is_host;
    if (address & (size - 1))
        misuse("a kernel touches %lu bytes at %#lx, which is not aligned", size, address);
    char *memory = memory_reach(launch->context, address, size, true, &is_host);
    *host_bytes += is_host && instruction->opcode == ST ? (int64_t)size : 0;
    return memory;
}

static void run_thread(const struct launch *launch, uint64_t *values, int64_t *host_bytes) {
    for (int next = 0; next < launch->kernel->length;) {
        const struct instruction *instruction = &launch->kernel->code[next++];
        const int *operands = instruction->operands;
        uint64_t *result = &values[operands[0]], word = 0;
        if (instruction->guard >= 0 && !values[instruction->guard])
            continue;
        if (instruction->opcode == RET)
            return;
        if (instruction->opcode == BRA) {
            next = (int)*result;
        } else if (instruction->opcode == ST) {
            memcpy(reach(launch, instruction, *result, host_bytes), &values[operands[1]],
                   (size_t)instruction->bits / 8);
        } else if (instruction->opcode == LD && !instruction->is_parameter) {
            memcpy(&word, reach(launch, instruction, values[operands[1]], host_bytes),
                   (size_t)instruction->bits / 8);
            *result = narrow(instruction, word);
        } else {
            word = compute(instruction, narrow(instruction, values[operands[1]]),
                           narrow(instruction, values[operands[2]]), values[operands[3]]);
            *result = instruction->is_wide ? word : narrow(instruction, word);
        }
    }
}

/* Backwards, since a device keeps no order. Runs at most a few groups, as if the launch had had no more: a
 * kernel takes its step from the grid, and its loop is tested that way. */
void kernel_run(const struct launch *launch) {
    uint64_t values[MOST_VALUES];
    int64_t host_bytes = 0;
    memcpy(values, launch->kernel->initial, sizeof values);
    memcpy(values + FIRST_PARAMETER, launch->parameters,
           (size_t)launch->kernel->parameter_count * sizeof *values);
    values[THREADS] = launch->threads;
    values[GROUPS] = launch->groups < 3 ? launch->groups : 3;
    for (values[ROW] = launch->rows; values[ROW]-- > 0;)
        for (values[GROUP] = values[GROUPS]; values[GROUP]-- > 0;)
            for (values[THREAD] = launch->threads; values[THREAD]-- > 0;)
                run_thread(launch, values, &host_bytes);
    double_controls.host_bytes += host_bytes;
}
