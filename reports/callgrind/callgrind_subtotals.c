/* Reads the header lines that hold a part's subtotals:
 *
 *     desc: Process 1: pid=7 Ir=900 program=/usr/bin/make name=make -j2
 *     desc: Thread 1: tid=7 Ir=900 name=make
 *     desc: System call 1: Syscalls=12 name=read
 *
 * A thread belongs to the process above it. These lines come before the one that lists the events,
 * so they wait as text until their part ends. */
#include "reports/callgrind/callgrind_parser.h"

#include "reports/analysis/metric.h"
#include "reports/analysis/spinning.h"

#include <string.h>

/* Cuts the text off at " KEY=", and returns what followed that as a string of the profile. */
static uint32_t take_text(struct profile *profile, char *line, const char *key) {
    char *found = strstr(line, key);
    if (!found)
        return 0;
    *found = 0;
    return profile_string(profile, found + strlen(key));
}

static void read_subtotal(struct parser *parser, struct profile_subtotal *subtotal, char *line) {
    struct profile *profile = parser->profile;
    uint32_t name = take_text(profile, line, " name=");
    if (subtotal->kind == SUBTOTAL_PROCESS) {
        subtotal->command = name;
        subtotal->program = take_text(profile, line, " program=");
    } else {
        subtotal->name = name;
    }
    uint64_t values[PROFILE_MAX_EVENTS] = {0};
    for (char *word; (word = strsep(&line, " "));) {
        const char *key = strsep(&word, "=");
        uint64_t number = word ? strtoull(word, NULL, 10) : 0;
        int event = profile_find_event(profile, key);
        if (event >= 0)
            values[event] = number;
        else if (!strcmp(key, "pid"))
            subtotal->pid = (int32_t)number;
        else if (!strcmp(key, "tid"))
            subtotal->tid = (int32_t)number;
    }
    profile_add_subtotal(profile, parser->part, *subtotal, values);
}

/* A tool that merges or cuts profiles may pass on a header that no longer fits the costs. */
static bool adds_up(const struct parser *parser, enum subtotal_kind kind) {
    uint64_t sums[PROFILE_MAX_EVENTS] = {0}, values[PROFILE_MAX_EVENTS];
    ARRAY_EACH (const struct profile_subtotal, subtotal, &parser->part->subtotals) {
        profile_unpack(parser->profile, subtotal->values, values);
        if (subtotal->kind == kind)
            costs_add(sums, values, parser->profile->event_count);
    }
    const struct profile *profile = parser->profile;
    for (size_t i = 0; i < profile->event_count; i++)
        if (sums[i] != parser->part->totals[i] &&
            !spinning_is_event(profile_text(profile, profile->events[i].name)))
            return false;
    return true;
}

void parser_add_subtotals(struct parser *parser) {
    struct profile_subtotal process = {0};
    ARRAY_EACH (const struct subtotal_line, line, &parser->subtotal_lines) {
        struct profile_subtotal subtotal = {0};
        if (line->kind == SUBTOTAL_THREAD)
            subtotal = process;
        subtotal.kind = line->kind;
        read_subtotal(parser, &subtotal, line->text);
        if (line->kind == SUBTOTAL_PROCESS)
            process = subtotal;
    }
    parser_drop_subtotal_lines(parser);
    if (!adds_up(parser, SUBTOTAL_PROCESS) || !adds_up(parser, SUBTOTAL_THREAD)) {
        size_t kept = 0;
        ARRAY_EACH (const struct profile_subtotal, subtotal, &parser->part->subtotals) {
            if (subtotal->kind == SUBTOTAL_SYSTEM_CALL)
                parser->part->subtotals.items[kept++] = *subtotal;
        }
        parser->part->subtotals.count = kept;
    }
}

void parser_drop_subtotal_lines(struct parser *parser) {
    ARRAY_EACH (struct subtotal_line, line, &parser->subtotal_lines)
        free(line->text);
    ARRAY_FREE(&parser->subtotal_lines);
}
