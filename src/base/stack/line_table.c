#include "base/stack/line_table.h"

#include <string.h>

/* The numbers are DWARF's. */
enum {
    OP_EXTENDED,
    OP_COPY,
    OP_ADVANCE_PC,
    OP_ADVANCE_LINE,
    OP_SET_FILE,
    OP_CONST_ADD_PC = 8,
    OP_FIXED_ADVANCE_PC
};
enum { EXTENDED_END_SEQUENCE = 1, EXTENDED_SET_ADDRESS };
enum { CONTENT_PATH = 1 };
enum {
    FORM_DATA2 = 0x05,
    FORM_DATA4,
    FORM_DATA8,
    FORM_STRING,
    FORM_BLOCK,
    FORM_DATA1 = 0x0b,
    FORM_STRP = 0x0e,
    FORM_DATA16 = 0x1e,
    FORM_LINE_STRP,
};

struct unit {
    unsigned version, offset_bytes;
    uint64_t instruction_bytes, line_range, first_special;
    int64_t line_base;
    struct byte_range operand_counts, names, program;
};

struct line_row {
    uint64_t address, file, line;
};

/* Past the end of a span, everything reads as zero or as empty. */
static struct byte_range take(struct byte_range *span, uint64_t bytes) {
    struct byte_range taken = {span->at,
                               bytes < (uint64_t)(span->end - span->at) ? span->at + bytes : span->end};
    span->at = taken.end;
    return taken;
}

static uint64_t take_fixed(struct byte_range *span, uint64_t bytes) {
    struct byte_range taken = take(span, bytes);
    uint64_t value = 0;
    while (taken.end > taken.at)
        value = value << 8 | *--taken.end;
    return value;
}

static uint64_t take_variable(struct byte_range *span, bool is_signed) {
    uint64_t value = 0, byte, shift = 0;
    do {
        byte = take_fixed(span, 1);
        value |= shift < 64 ? (byte & 0x7f) << shift : 0;
        shift += 7;
    } while (byte & 0x80);
    return is_signed && byte & 0x40 && shift < 64 ? value | UINT64_MAX << shift : value;
}

static const char *take_text(struct byte_range *span) {
    const uint8_t *zero = memchr(span->at, 0, (size_t)(span->end - span->at));
    const char *text = zero ? (const char *)span->at : "";
    span->at = zero ? zero + 1 : span->end;
    return text;
}

static struct unit take_unit(struct byte_range *lines) {
    struct unit unit = {.offset_bytes = 4};
    uint64_t length = take_fixed(lines, 4);
    if (length == UINT32_MAX)
        length = take_fixed(lines, unit.offset_bytes = 8);
    unit.program = take(lines, length);
    unit.version = (unsigned)take_fixed(&unit.program, 2);
    take(&unit.program, unit.version >= 5 ? 2 : 0);
    unit.names = take(&unit.program, take_fixed(&unit.program, unit.offset_bytes));
    unit.instruction_bytes = take_fixed(&unit.names, 1);
    take(&unit.names, unit.version >= 4 ? 2 : 1);
    unit.line_base = (int64_t)(take_fixed(&unit.names, 1) ^ 0x80) - 0x80;
    unit.line_range = take_fixed(&unit.names, 1);
    unit.first_special = take_fixed(&unit.names, 1);
    unit.operand_counts = take(&unit.names, unit.first_special - 1);
    return unit;
}

enum effect { NO_ROW, ROW, LAST_ROW };

static enum effect run_extended(struct byte_range instruction, struct line_row *row) {
    uint64_t code = take_fixed(&instruction, 1);
    if (code == EXTENDED_SET_ADDRESS)
        row->address = take_fixed(&instruction, 8);
    return code == EXTENDED_END_SEQUENCE ? LAST_ROW : NO_ROW;
}

static void skip_operands(struct unit *unit, uint64_t code) {
    struct byte_range counts = unit->operand_counts;
    take(&counts, code - 1);
    for (uint64_t operands = take_fixed(&counts, 1); operands > 0; operands--)
        take_variable(&unit->program, false);
}

static enum effect run_instruction(struct unit *unit, struct line_row *row) {
    struct byte_range *program = &unit->program;
    uint64_t code = take_fixed(program, 1);
    if (code >= unit->first_special) {
        row->address += (code - unit->first_special) / unit->line_range * unit->instruction_bytes;
        row->line += (uint64_t)unit->line_base + (code - unit->first_special) % unit->line_range;
        return ROW;
    }
    if (code == OP_EXTENDED)
        return run_extended(take(program, take_variable(program, false)), row);
    if (code == OP_ADVANCE_PC)
        row->address += take_variable(program, false) * unit->instruction_bytes;
    else if (code == OP_ADVANCE_LINE)
        row->line += take_variable(program, true);
    else if (code == OP_SET_FILE)
        row->file = take_variable(program, false);
    else if (code == OP_CONST_ADD_PC)
        row->address += (255 - unit->first_special) / unit->line_range * unit->instruction_bytes;
    else if (code == OP_FIXED_ADVANCE_PC)
        row->address += take_fixed(program, 2);
    else
        skip_operands(unit, code);
    return code == OP_COPY ? ROW : NO_ROW;
}

static bool find_row(struct unit *unit, uint64_t address, struct line_row *found) {
    const struct line_row start = {0, 1, 1};
    struct line_row row = start;
    uint64_t sequence_start = 0;
    bool in_sequence = false;
    while (unit->line_range && unit->program.at < unit->program.end) {
        enum effect effect = run_instruction(unit, &row);
        if (effect == NO_ROW)
            continue;
        /* A sequence at address 0 is of code that the linker dropped. */
        if (in_sequence && sequence_start && found->address <= address && address < row.address)
            return found->line != 0;
        sequence_start = in_sequence ? sequence_start : row.address;
        in_sequence = effect == ROW;
        *found = row;
        row = in_sequence ? row : start;
    }
    return false;
}

/* NULL for a value that is no text. */
static const char *take_value(const struct line_sections *sections, struct unit *unit, uint64_t form) {
    static const uint8_t sizes[] = {
        [FORM_DATA1] = 1, [FORM_DATA2] = 2, [FORM_DATA4] = 4, [FORM_DATA8] = 8, [FORM_DATA16] = 16};
    if (form == FORM_STRING)
        return take_text(&unit->names);
    if (form == FORM_STRP || form == FORM_LINE_STRP) {
        struct byte_range strings = form == FORM_STRP ? sections->strings : sections->line_strings;
        take(&strings, take_fixed(&unit->names, unit->offset_bytes));
        return take_text(&strings);
    }
    bool is_fixed = form < count_of(sizes) && sizes[form];
    uint64_t number = is_fixed ? sizes[form] : take_variable(&unit->names, false);
    take(&unit->names, is_fixed || form == FORM_BLOCK ? number : 0);
    return NULL;
}

/* Version 5 describes its own lists. Goes past one, and gives the path of the entry at `wanted`. */
static const char *take_list(const struct line_sections *sections, struct unit *unit, uint64_t wanted) {
    uint64_t field_count = take_fixed(&unit->names, 1);
    const struct byte_range all_fields = unit->names;
    const char *path = NULL;
    for (uint64_t i = 0; i < 2 * field_count; i++)
        take_variable(&unit->names, false);
    uint64_t count = take_variable(&unit->names, false);
    for (uint64_t entry = 0; field_count && entry < count && unit->names.at < unit->names.end; entry++) {
        struct byte_range fields = all_fields;
        for (uint64_t i = 0; i < field_count; i++) {
            uint64_t content = take_variable(&fields, false);
            const char *text = take_value(sections, unit, take_variable(&fields, false));
            path = entry == wanted && content == CONTENT_PATH ? text : path;
        }
    }
    return path;
}

static const char *file_name(const struct line_sections *sections, struct unit *unit, uint64_t file) {
    if (unit->version >= 5) {
        take_list(sections, unit, 0); /* the folders */
        return take_list(sections, unit, file);
    }
    while (*take_text(&unit->names)) {
    }
    for (const char *name; *(name = take_text(&unit->names));) {
        if (--file == 0)
            return name;
        for (int field = 0; field < 3; field++)
            take_variable(&unit->names, false);
    }
    return NULL;
}

const char *line_table_find(const struct line_sections *sections, uint64_t address, uint64_t *line) {
    for (struct byte_range lines = sections->lines; lines.at < lines.end;) {
        struct unit unit = take_unit(&lines);
        struct line_row row = {0};
        if (unit.version >= 2 && unit.version <= 5 && find_row(&unit, address, &row)) {
            *line = row.line;
            return file_name(sections, &unit, row.file);
        }
    }
    return NULL;
}
