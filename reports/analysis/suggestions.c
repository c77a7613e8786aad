/* Ranks names by their spelling, leaving out all that a user would not type; see suggestions.h. */
#include "reports/analysis/suggestions.h"

#include "reports/analysis/names.h"
#include "reports/base/spelling.h"
#include "reports/base/text.h"

#include <string.h>

enum { MOST_MISTAKES = 3, LETTERS_PER_MISTAKE = 3, SUGGESTION_WIDTH = 70 };

#define FAR SIZE_MAX

/* Returns a name without parameters, template arguments, ABI tags and stars. It is allocated. */
static char *plain_name(const char *name) {
    size_t length = name_length_without_parameters(name, name_source_length(name)), size = 0;
    char *plain = memory_allocate(length + 1, 1);
    int depth = 0;
    for (size_t i = 0; i < length; i++) {
        /* A bracket that follows no name is part of one, as in <module>. */
        bool opens = strchr("<[", name[i]) && (depth || (i && !strchr(" :.", name[i - 1])));
        depth += opens;
        if (!depth && name[i] != '*')
            plain[size++] = name[i];
        depth -= depth && strchr(">]", name[i]);
    }
    return plain;
}

/* A misspelling of the name, with or without its namespaces, is nearer than a part of it. */
static size_t distance_between(const char *typed, const char *name) {
    size_t length = strlen(typed), allowed = (length + 1) / LETTERS_PER_MISTAKE, best = FAR;
    allowed = allowed < MOST_MISTAKES ? allowed : MOST_MISTAKES;
    const char *end = name + strlen(name);
    for (const char *tail = name; tail < end; tail++) {
        size_t left = (size_t)(end - tail);
        if ((tail > name && !strchr(":./ ", tail[-1])) || left > length + allowed ||
            left + allowed < length)
            continue;
        size_t distance = spelling_distance(typed, tail);
        best = distance <= allowed && distance < best ? distance : best;
    }
    if (best == FAR && length && strcasestr(name, typed))
        return MOST_MISTAKES + 1 + strlen(name) - length;
    return best;
}

void suggestions_offer(struct suggestions *suggestions, const char *name) {
    char *typed = plain_name(suggestions->typed), *plain = plain_name(name);
    size_t distance = distance_between(typed, plain), length = name_source_length(name);
    if (distance == FAR && strcasestr(name, suggestions->typed))
        distance = MOST_MISTAKES + 1 + strlen(name);
    free(typed);
    free(plain);
    struct suggestion *nearest = suggestions->nearest;
    size_t place = 0;
    for (size_t i = 0; i < suggestions->count; i++) {
        if (!strncmp(nearest[i].name, name, length) && !nearest[i].name[length])
            return;
        place += nearest[i].distance <= distance;
    }
    if (distance == FAR || place == MOST_SUGGESTIONS)
        return;
    if (suggestions->count == MOST_SUGGESTIONS)
        free(nearest[--suggestions->count].name);
    memmove(&nearest[place + 1], &nearest[place], (suggestions->count++ - place) * sizeof *nearest);
    nearest[place] = (struct suggestion){memory_format("%.*s", (int)length, name), distance};
}

char *suggestions_finish(struct suggestions *suggestions, const char *otherwise) {
    if (!suggestions->count)
        return memory_copy_string(otherwise);
    char *text = NULL;
    for (size_t i = 0; i < suggestions->count; i++) {
        /* A worse spelling is only noise, but a name that contains what was typed is not. */
        size_t distance = suggestions->nearest[i].distance;
        char *fitted = text_fit_name(suggestions->nearest[i].name, SUGGESTION_WIDTH);
        if (distance == suggestions->nearest[0].distance || distance > MOST_MISTAKES)
            memory_append(&text, "%s%s", i ? " or " : "did you mean ", fitted);
        free(fitted);
        free(suggestions->nearest[i].name);
    }
    memory_append(&text, "?");
    suggestions->count = 0;
    return text;
}
