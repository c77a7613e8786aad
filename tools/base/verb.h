/* The verbs of the simprof command. Each lives in a file of its own and registers itself:
 *
 *     VERB(report, .summary = "print a profile's costliest functions", .help = HELP, .main =
 * main_);
 *
 * The man page and the shell completion are made from the help texts, so these share one shape:
 * "usage:" lines, a paragraph, then sections whose headings end in a colon ("Options:",
 * "Examples:"). An option's line starts with two or more spaces and a dash, and two spaces part it
 * from its meaning. */
#pragma once

struct verb {
    const char *name;
    const char *summary; /* one line in lower case; NULL keeps the verb out of the list */
    const char *help;    /* printed for `simprof VERB --help` and `simprof help VERB` */
    /* argv[0] is the verb's name. Returns the exit status. */
    int (*main)(int argc, char **argv);
    struct verb *next;
};

#define VERB(id, ...)                                                   \
    static struct verb id##_verb;                                       \
    __attribute__((constructor)) static void register_verb_##id(void) { \
        verb_register(&id##_verb);                                      \
    }                                                                   \
    static struct verb id##_verb = {.name = #id, __VA_ARGS__}

void verb_register(struct verb *verb);

/* Returns the first verb. The verbs form a linked list in order of name. */
const struct verb *verb_list(void);

/* Returns NULL if there is no such verb. */
const struct verb *verb_find(const char *name);
