/* Edit distance, by dynamic programming over prefixes of the two words. */
#include "reports/base/spelling.h"

#include "reports/base/memory.h"

#include <ctype.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

static bool alike(char a, char b) {
    return tolower(a == '_' ? '-' : (unsigned char)a) == tolower(b == '_' ? '-' : (unsigned char)b);
}

size_t spelling_distance(const char *typed, const char *known) {
    size_t rows = strlen(typed) + 1, columns = strlen(known) + 1;
    size_t(*cost)[columns] = memory_allocate(rows, sizeof *cost);
    for (size_t i = 0; i < rows; i++) {
        for (size_t j = 0; j < columns; j++) {
            if (i == 0 || j == 0) {
                cost[i][j] = i + j;
                continue;
            }
            size_t best = MIN(cost[i - 1][j], cost[i][j - 1]) + 1;
            best = MIN(best, cost[i - 1][j - 1] + !alike(typed[i - 1], known[j - 1]));
            if (i > 1 && j > 1 && alike(typed[i - 1], known[j - 2]) &&
                alike(typed[i - 2], known[j - 1]))
                best = MIN(best, cost[i - 2][j - 2] + 1);
            cost[i][j] = best;
        }
    }
    size_t distance = cost[rows - 1][columns - 1];
    free(cost);
    return distance;
}
