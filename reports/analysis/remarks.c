/* Finds what makes two runs unfit to add up or compare. See remarks.h. */
#include "reports/analysis/remarks.h"

#include "reports/analysis/spinning.h"
#include "reports/base/text.h"

#include <string.h>

void remarks_add(struct remarks *remarks, char *text) {
    ARRAY_EACH (char *, said, &remarks->texts) {
        if (strcmp(*said, text) == 0) {
            free(text);
            return;
        }
    }
    ARRAY_PUSH(&remarks->texts, text);
}

void remarks_free(struct remarks *remarks) {
    ARRAY_EACH (char *, text, &remarks->texts)
        free(*text);
    ARRAY_FREE(&remarks->texts);
}

static void remark_if_different(const char *what, const char *first, const char *second,
                                struct remarks *remarks) {
    first = first && *first ? first : "none";
    second = second && *second ? second : "none";
    if (strcmp(first, second) != 0)
        remarks_add(remarks,
                    memory_format("the runs differ in %s: '%s' and '%s'", what, first, second));
}

static void remark_on_missing_events(const struct profile *profile, const struct profile *other,
                                     bool with_times, struct remarks *remarks) {
    int first_time = with_times ? -1 : profile_find_event(profile, "Syscalls");
    for (size_t i = 0; i < profile->event_count && (int)i != first_time; i++) {
        const char *name = profile_text(profile, profile->events[i].name);
        if (profile_find_event(other, name) < 0 && !spinning_is_event(name)) {
            remarks_add(remarks,
                        memory_format("the runs differ in events: not all count %s", name));
            return;
        }
    }
}

void remark_on_settings(const struct profile *first, const struct profile *second,
                        struct remarks *remarks) {
    static const char *const keys[][2] = {
        {PROFILE_NOTE_CPU, "CPU"}, {PROFILE_NOTE_MODEL, "model"}, {PROFILE_NOTE_OPTIONS, "options"},
        {"I1 cache", "I1 cache"},  {"D1 cache", "D1 cache"},      {"LL cache", "LL cache"},
    };
    remark_if_different("profiler", profile_text(first, first->creator),
                        profile_text(second, second->creator), remarks);
    for (size_t i = 0; i < LENGTH_OF(keys); i++)
        remark_if_different(keys[i][1], profile_note(first, keys[i][0]),
                            profile_note(second, keys[i][0]), remarks);
}

void remark_on_events(const struct profile *first, const struct profile *second, bool with_times,
                      struct remarks *remarks) {
    remark_on_missing_events(first, second, with_times, remarks);
    remark_on_missing_events(second, first, with_times, remarks);
}

void remark_on_notices(const struct profile *profile, const char *which, struct remarks *remarks) {
    const char *damage = profile_note(profile, PROFILE_NOTE_DAMAGED);
    if (damage)
        remarks_add(remarks, memory_format("in the %s run, %s", which, damage));
    ARRAY_EACH (const uint32_t, notice, &profile->notices)
        remarks_add(remarks,
                    memory_format("in the %s run, %s", which, profile_text(profile, *notice)));
}

struct library {
    const char *path, *build_id;
};

struct libraries {
    ARRAY(struct library) all;
};

static struct libraries libraries_of(const struct profile *profile) {
    struct libraries libraries = {0};
    bool *seen = memory_allocate(profile->strings.texts.count + 1, sizeof *seen);
    ARRAY_EACH (const struct profile_function, function, &profile->functions) {
        const char *path = profile_text(profile, function->object);
        const char *ending = seen[function->object] ? NULL : strstr(text_base_name(path), ".so");
        if (ending && (!ending[3] || ending[3] == '.'))
            ARRAY_PUSH(
                &libraries.all,
                (struct library){
                    path, profile_text(profile, profile_build_id(profile, function->object))});
        seen[function->object] = true;
    }
    free(seen);
    return libraries;
}

static bool is_same_build(const struct library *a, const struct library *b) {
    return *a->build_id && *b->build_id ? !strcmp(a->build_id, b->build_id)
                                        : !strcmp(a->path, b->path);
}

/* Lists the libraries that the other run lacks, or else those of which it has another build. */
static void remark_on_some(const struct libraries *own, const struct libraries *other, bool rebuilt,
                           const char *verdict, struct remarks *remarks) {
    char *list = NULL;
    ARRAY_EACH (const struct library, library, &own->all) {
        const char *name = text_base_name(library->path);
        bool has_namesake = false, has_twin = false;
        ARRAY_EACH (const struct library, candidate, &other->all) {
            has_namesake |= !strcmp(name, text_base_name(candidate->path));
            has_twin |= is_same_build(library, candidate);
        }
        if (has_twin || has_namesake != rebuilt)
            continue;
        memory_append(&list, "%s%s", list ? ", " : "", name);
    }
    if (list)
        remarks_add(remarks, memory_format("the runs differ in libraries: %s %s", verdict, list));
    free(list);
}

void remark_on_libraries(const struct profile *old, const struct profile *new,
                         struct remarks *remarks) {
    struct libraries before = libraries_of(old), after = libraries_of(new);
    remark_on_some(&before, &after, true, "they used different builds of", remarks);
    remark_on_some(&before, &after, false, "only the old one used", remarks);
    remark_on_some(&after, &before, false, "only the new one used", remarks);
    ARRAY_FREE(&before.all);
    ARRAY_FREE(&after.all);
}
