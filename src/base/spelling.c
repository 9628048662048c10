#include "base/spelling.h"

#include "base/basics.h"

#include <ctype.h>
#include <string.h>

enum { LONGEST_WORD = 96 };

static bool same_letter(char a, char b) {
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

int spelling_distance(const char *typed, const char *known) {
    int rows = (int)strnlen(typed, LONGEST_WORD), columns = (int)strnlen(known, LONGEST_WORD);
    uint8_t costs[3][LONGEST_WORD + 1] = {{0}}; /* the last rows of the table */
    for (int i = 0; i <= rows; i++) {
        uint8_t *row = costs[i % 3], *above = costs[(i + 2) % 3], *two_above = costs[(i + 1) % 3];
        for (int j = 0; j <= columns; j++) {
            int64_t best = max64(i, j);
            if (i > 0 && j > 0)
                best = min64(above[j - 1] + !same_letter(typed[i - 1], known[j - 1]),
                             min64(above[j], row[j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(typed[i - 1], known[j - 2]) &&
                same_letter(typed[i - 2], known[j - 1]))
                best = min64(best, two_above[j - 2] + 1);
            row[j] = (uint8_t)best;
        }
    }
    return costs[rows % 3][columns];
}
