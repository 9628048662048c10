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
    uint8_t cost[LONGEST_WORD + 1][LONGEST_WORD + 1] = {{0}};
    for (int i = 0; i <= rows; i++)
        for (int j = 0; j <= columns; j++) {
            int64_t best = max64(i, j);
            if (i > 0 && j > 0)
                best = min64(cost[i - 1][j - 1] + !same_letter(typed[i - 1], known[j - 1]),
                             min64(cost[i - 1][j], cost[i][j - 1]) + 1);
            if (i > 1 && j > 1 && same_letter(typed[i - 1], known[j - 2]) &&
                same_letter(typed[i - 2], known[j - 1]))
                best = min64(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = (uint8_t)best;
        }
    return cost[rows][columns];
}
