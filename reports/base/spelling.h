/* How far one word is from another, for suggesting the name that a user meant. */
#pragma once

#include <stddef.h>

/* The number of letters to insert, remove, replace or swap with a neighbour. Case is ignored, and
 * so is the difference between a dash and an underscore. */
size_t spelling_distance(const char *typed, const char *known);
