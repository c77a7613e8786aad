/* The costs of named regions, which a profile keeps in notes:
 *
 *     desc: Region 1: entries=2 Ir=600310 Dr=1200 name=parsing
 *
 * Each of a run's separate files has the regions of the whole run. So that a sum counts them once,
 * those files share a word in the note "Regions of", which no other run has. */
#pragma once

#include "reports/profile.h"

struct region_note {
    const char *name;
    uint64_t entries;
    uint64_t events;                    /* a bit for each of the profile's events that it has */
    uint64_t costs[PROFILE_MAX_EVENTS]; /* by the profile's events */
};

/* Regions are indexed from 0. Returns false past the last one. */
bool region_note_read(const struct profile *profile, size_t index, struct region_note *region);
void region_note_write(struct profile *profile, size_t index, const struct region_note *region);

/* Adds one profile's regions to another's, which must have all its events already. */
void region_notes_merge(struct profile *into, const struct profile *from);
