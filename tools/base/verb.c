/* The list of verbs, filled by their constructors before main runs. */
#include "tools/base/verb.h"

#include <string.h>

static struct verb *verbs;

void verb_register(struct verb *verb) {
    struct verb **link = &verbs;
    while (*link && strcmp((*link)->name, verb->name) < 0)
        link = &(*link)->next;
    verb->next = *link;
    *link = verb;
}

const struct verb *verb_list(void) {
    return verbs;
}

const struct verb *verb_find(const char *name) {
    const struct verb *verb = verbs;
    while (verb && strcmp(verb->name, name) != 0)
        verb = verb->next;
    return verb;
}
