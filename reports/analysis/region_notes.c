/* Reads, writes and adds up the notes about regions. See region_notes.h. */
#include "reports/analysis/region_notes.h"

#include "reports/analysis/metric.h"

#include <inttypes.h>
#include <string.h>

static const char NAME_FIELD[] = " name=";

struct key {
    char text[32];
};

static struct key key_of(size_t index) {
    struct key key;
    snprintf(key.text, sizeof key.text, "Region %zu", index + 1);
    return key;
}

bool region_note_read(const struct profile *profile, size_t index, struct region_note *region) {
    const char *note = profile_note(profile, key_of(index).text);
    const char *name = note ? strstr(note, NAME_FIELD) : NULL;
    if (!name)
        return false;
    *region = (struct region_note){.name = name + strlen(NAME_FIELD)};
    char *fields = memory_format("%.*s", (int)(name - note), note);
    for (char *rest = fields, *number; (number = strsep(&rest, " "));) {
        const char *field = strsep(&number, "=");
        int event = profile_find_event(profile, field);
        if (number && !strcmp(field, "entries")) {
            region->entries = strtoull(number, NULL, 10);
        } else if (number && event >= 0) {
            region->costs[event] = strtoull(number, NULL, 10);
            region->events |= UINT64_C(1) << event;
        }
    }
    free(fields);
    return true;
}

void region_note_write(struct profile *profile, size_t index, const struct region_note *region) {
    char *note = memory_format("entries=%" PRIu64, region->entries);
    for (size_t i = 0; i < profile->event_count; i++)
        if (region->events >> i & 1)
            memory_append(&note, " %s=%" PRIu64, profile_text(profile, profile->events[i].name),
                          region->costs[i]);
    memory_append(&note, "%s%s", NAME_FIELD, region->name);
    profile_set_note(profile, key_of(index).text, note);
    free(note);
}

/* Profiles that are too old to note their ending have no word for their run, so equal costs must
 * tell. */
static bool repeats_old_regions(const struct profile *into, const struct profile *from) {
    const char *own = profile_note(into, key_of(0).text),
               *other = profile_note(from, key_of(0).text);
    return !profile_note(from, PROFILE_NOTE_ENDED) && own && other && !strcmp(own, other);
}

static bool is_new_run(struct profile *into, const struct profile *from) {
    const char *run = profile_note(from, PROFILE_NOTE_REGIONS_OF);
    const char *runs = profile_note(into, PROFILE_NOTE_REGIONS_OF);
    if (!run)
        return !repeats_old_regions(into, from);
    char *list = memory_format("%s%s%s", runs ? runs : "", runs ? " " : "", run);
    char *known = memory_format(" %s ", runs ? runs : ""), *word = memory_format(" %s ", run);
    bool is_new = !strstr(known, word);
    if (is_new)
        profile_set_note(into, PROFILE_NOTE_REGIONS_OF, list);
    free(list);
    free(known);
    free(word);
    return is_new;
}

void region_notes_merge(struct profile *into, const struct profile *from) {
    if (!is_new_run(into, from))
        return;
    struct string_pool names = {0};
    struct map indices = {0};
    struct region_note added, sum;
    uint32_t count = 0;
    for (; region_note_read(into, count, &sum); count++)
        map_set(&indices, string_pool_add(&names, sum.name), 0, count);
    for (size_t i = 0; region_note_read(from, i, &added); i++) {
        uint32_t index = map_intern(&indices, string_pool_add(&names, added.name), 0, count);
        count += index == count;
        if (!region_note_read(into, index, &sum))
            sum = (struct region_note){.name = added.name};
        sum.entries = cost_add(sum.entries, added.entries);
        for (size_t event = 0; event < from->event_count; event++) {
            int own = profile_find_event(into, profile_text(from, from->events[event].name));
            sum.costs[own] = cost_add(sum.costs[own], added.costs[event]);
            sum.events |= (added.events >> event & 1) << own;
        }
        region_note_write(into, index, &sum);
    }
    string_pool_free(&names);
    map_free(&indices);
}
