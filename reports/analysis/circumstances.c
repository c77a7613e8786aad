/* Writes and compares the notes on a run's ending and environment. See circumstances.h. */
#include "reports/analysis/circumstances.h"

#include "reports/base/siphash.h"
#include "reports/base/text.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <sys/wait.h>

enum { SIZE_STEP = 256, MOST_NAMES_SHOWN = 8 };

static const char SUCCESS[] = "status 0";

struct texts {
    ARRAY(char *) all;
};

static int compare_texts(const void *left, const void *right) {
    return strcmp(*(char *const *)left, *(char *const *)right);
}

void circumstances_note_ending(struct profile *profile, int wait_status, bool was_interrupted) {
    char *ending = WIFSIGNALED(wait_status)
                       ? memory_format("signal %d", WTERMSIG(wait_status))
                       : memory_format("status %d%s", WEXITSTATUS(wait_status),
                                       was_interrupted ? " after an interrupt" : "");
    profile_set_note(profile, PROFILE_NOTE_ENDED, ending);
    free(ending);
}

static uint32_t digest(const uint8_t *key, const char *text) {
    return (uint32_t)siphash(key, text, strlen(text));
}

/* An entry without '=' has no name, and all of it may be a secret. */
static char *describe_variable(const char *entry, const uint8_t *key) {
    int length = strchr(entry, '=') ? (int)strcspn(entry, "=") : 0;
    char *word = length ? memory_format("%.*s", length, entry) : memory_copy_string("?");
    for (char *letter = word; *letter; letter++)
        *letter = isgraph((unsigned char)*letter) && *letter != ':' ? *letter : '?';
    if (key)
        memory_append(&word, ":%08" PRIx32, digest(key, entry));
    return word;
}

void circumstances_note_environment(struct profile *profile, char *const *environment,
                                    const uint8_t *key) {
    struct texts words = {0};
    size_t size = 0, length;
    for (; *environment; environment++) {
        size += strlen(*environment) + 1;
        ARRAY_PUSH(&words.all, describe_variable(*environment, key));
    }
    ARRAY_SORT(&words.all, compare_texts);
    char *note;
    FILE *out = memory_open_stream(&note, &length);
    fprintf(out, "size=%zu", (size + SIZE_STEP - 1) / SIZE_STEP * SIZE_STEP);
    if (key)
        fprintf(out, " key=%08" PRIx32, digest(key, ""));
    ARRAY_EACH (char *, word, &words.all) {
        fprintf(out, " %s", *word);
        free(*word);
    }
    memory_close_stream(out);
    profile_set_note(profile, PROFILE_NOTE_ENVIRONMENT, note);
    free(note);
    ARRAY_FREE(&words.all);
}

/* The endings are sorted, so that the order of the runs does not matter. */
void circumstances_merge(struct profile *into, const struct profile *from) {
    const char *own = profile_note(into, PROFILE_NOTE_ENDED);
    const char *other = profile_note(from, PROFILE_NOTE_ENDED);
    if (!other)
        return;
    struct texts endings = {0};
    char *both = memory_format("%s,%s", own ? own : other, other), *list = NULL;
    for (char *rest = both, *ending; (ending = strsep(&rest, ","));)
        ARRAY_PUSH(&endings.all, ending + strspn(ending, " "));
    ARRAY_SORT(&endings.all, compare_texts);
    ARRAY_EACH (char *, ending, &endings.all) {
        if (!list || strcmp(ending[-1], *ending) != 0)
            memory_append(&list, "%s%s", list ? ", " : "", *ending);
    }
    profile_set_note(into, PROFILE_NOTE_ENDED, list);
    free(list);
    free(both);
    ARRAY_FREE(&endings.all);
}

char *circumstances_compare_endings(const struct profile *old, const struct profile *new) {
    const char *before = profile_note(old, PROFILE_NOTE_ENDED);
    const char *after = profile_note(new, PROFILE_NOTE_ENDED);
    if (!before || !after || !strcmp(before, after))
        return NULL;
    return memory_format("the runs ended differently: the old one with %s, the new one with %s",
                         before, after);
}

void remark_on_endings(const struct profile *old, const struct profile *new,
                       struct remarks *remarks) {
    char *difference = circumstances_compare_endings(old, new);
    if (difference) {
        remarks_add(remarks, difference);
        return;
    }
    const char *before = profile_note(old, PROFILE_NOTE_ENDED);
    const char *after = profile_note(new, PROFILE_NOTE_ENDED);
    const char *ending = after ? after : before;
    const char *which = !before ? "the new run" : !after ? "the old run" : "both runs";
    if (ending && strcmp(ending, SUCCESS) != 0)
        remarks_add(remarks, memory_format("%s ended with %s", which, ending));
}

struct variable {
    const char *name, *digest;
};

struct environment {
    char *note; /* which the other fields point into */
    const char *key;
    uint64_t size;
    ARRAY(struct variable) variables; /* by name */
};

static int compare_variables(const void *left, const void *right) {
    const struct variable *a = left, *b = right;
    int order = strcmp(a->name, b->name);
    return order ? order : strcmp(a->digest, b->digest);
}

static struct environment parse_environment(const char *note) {
    struct environment environment = {.note = memory_copy_string(note), .key = ""};
    for (char *rest = environment.note, *word; (word = strsep(&rest, " "));) {
        if (!strncmp(word, "size=", strlen("size="))) {
            environment.size = strtoull(word + strlen("size="), NULL, 10);
        } else if (!strncmp(word, "key=", strlen("key="))) {
            environment.key = word + strlen("key=");
        } else {
            const char *name = strsep(&word, ":");
            ARRAY_PUSH(&environment.variables, (struct variable){name, word ? word : ""});
        }
    }
    ARRAY_SORT(&environment.variables, compare_variables);
    return environment;
}

struct name_list {
    const char *label;
    char *text;
    size_t count;
};

static void add_name(struct name_list *list, const char *name) {
    if (list->count++ < MOST_NAMES_SHOWN)
        memory_append(&list->text, "%s%s", list->text ? ", " : "", name);
}

/* Returns allocated text, or NULL if no difference shows. */
static char *describe_differences(const struct environment *old, const struct environment *new) {
    enum { CHANGED, REMOVED, ADDED };
    struct name_list lists[] = {[CHANGED] = {.label = "they had different values of"},
                                [REMOVED] = {.label = "only the old one had"},
                                [ADDED] = {.label = "only the new one had"}};
    bool can_compare_values = *old->key && !strcmp(old->key, new->key);
    for (size_t i = 0, j = 0; i < old->variables.count || j < new->variables.count;) {
        int order = i == old->variables.count ? 1
                    : j == new->variables.count
                        ? -1
                        : strcmp(old->variables.items[i].name, new->variables.items[j].name);
        if (order < 0)
            add_name(&lists[REMOVED], old->variables.items[i].name);
        else if (order > 0)
            add_name(&lists[ADDED], new->variables.items[j].name);
        else if (can_compare_values &&
                 strcmp(old->variables.items[i].digest, new->variables.items[j].digest) != 0)
            add_name(&lists[CHANGED], old->variables.items[i].name);
        i += order <= 0;
        j += order >= 0;
    }
    char *text = NULL;
    for (struct name_list *list = lists; list < lists + LENGTH_OF(lists); list++) {
        if (list->count)
            memory_append(&text, "%s%s %s", text ? "; " : "", list->label, list->text);
        if (list->count > MOST_NAMES_SHOWN)
            memory_append(&text, " and %zu more", list->count - MOST_NAMES_SHOWN);
        free(list->text);
    }
    if (!can_compare_values && old->size != new->size)
        memory_append(&text, "%sit took about %s bytes, then %s", text ? "; " : "",
                      text_count(old->size).text, text_count(new->size).text);
    return text;
}

void remark_on_environment(const struct profile *old, const struct profile *new,
                           struct remarks *remarks) {
    const char *old_note = profile_note(old, PROFILE_NOTE_ENVIRONMENT);
    const char *new_note = profile_note(new, PROFILE_NOTE_ENVIRONMENT);
    if (!old_note || !new_note)
        return;
    struct environment before = parse_environment(old_note), after = parse_environment(new_note);
    char *differences = describe_differences(&before, &after);
    if (differences)
        remarks_add(remarks, memory_format("the runs differ in environment: %s", differences));
    free(differences);
    free(before.note);
    free(after.note);
    ARRAY_FREE(&before.variables);
    ARRAY_FREE(&after.variables);
}
