/* The "key: value" lines of a callgrind file, and the checks that close each of its parts.
 *
 * A part is a header and a body; a header line after a body starts the next part. */
#include "reports/callgrind/callgrind_parser.h"

#include "reports/analysis/metric.h"
#include "reports/callgrind/viewer_graph.h"

#include <inttypes.h>
#include <string.h>

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Ends the text at the first of the separators, and returns what follows it, or "". */
static char *split(char *text, const char *separators) {
    char *end = text + strcspn(text, separators);
    char *rest = *end ? parser_skip_blanks(end + 1) : end;
    while (end > text && parser_is_blank(end[-1]))
        end--;
    *end = 0;
    return rest;
}

static const char *event_name(const struct parser *parser, size_t event) {
    return profile_text(parser->profile, parser->profile->events[event].name);
}

static bool is_from_cachegrind(const struct parser *parser) {
    return !parser->profile->creator && !parser->has_version &&
           profile_note(parser->profile, "I1 cache");
}

static bool check_sum(struct parser *parser, const char *key, const uint64_t *sum) {
    for (size_t i = 0; i < parser->profile->event_count; i++)
        if (sum[i] != parser->part->totals[i])
            return parser_fail(
                parser, "'%s:' gives %" PRIu64 " %.40s, but the cost lines add up to %" PRIu64, key,
                sum[i], event_name(parser, i), parser->part->totals[i]);
    return true;
}

/* The format does not require a closing line, but some programs always write one. If a file of
 * theirs lacks it, the file was truncated. */
static const char *missing_closing_line(const struct parser *parser) {
    const struct profile *profile = parser->profile;
    const char *creator = profile_text(profile, profile->creator);
    if (parser->has_totals)
        return NULL;
    if (parser->is_from_callgrind || starts_with(creator, "simprof"))
        return "totals:";
    return is_from_cachegrind(parser) && !parser->has_summary ? "summary:" : NULL;
}

static bool close_part(struct parser *parser) {
    struct profile *profile = parser->profile;
    const char *missing = missing_closing_line(parser);
    if (missing)
        return parser_fail(parser, "the file is truncated: its closing '%s' line is missing",
                           missing);
    /* Newer versions of cachegrind do not name themselves. Without cache simulation, this
     * combination of header lines is the only way to recognise their files. */
    if (!profile->creator && !parser->has_version && profile->command && !parser->has_summary &&
        !parser->has_totals && !parser->part->calls.count && !parser->part->pid)
        parser_fail(parser, "no 'summary:' line; if cachegrind wrote this file, it is truncated");
    uint64_t excess[PROFILE_MAX_EVENTS], any = 0;
    for (size_t i = 0; i < profile->event_count; i++) {
        uint64_t counted = parser->part->totals[i];
        excess[i] = parser->summary[i] > counted ? parser->summary[i] - counted : 0;
        any |= excess[i];
    }
    if (!any) {
        parser_add_subtotals(parser);
        return true;
    }
    parser_drop_subtotal_lines(parser); /* they cannot account for the excess */
    if (!parser->has_totals)
        parser_fail(parser, "the costs add up to less than 'summary:'; the file may be truncated");
    struct profile_function owner = {.name = profile_string(profile, CALLGRIND_UNATTRIBUTED)};
    profile_add_cost(profile, parser->part, profile_add_function(profile, owner),
                     (struct profile_position){0}, excess);
    return true;
}

static bool enter_header(struct parser *parser) {
    struct profile_part *previous = parser->part;
    if (previous && !parser->in_body && !parser->has_totals)
        return true;
    if (previous && !close_part(parser))
        return false;
    parser->part = profile_add_part(parser->profile);
    if (previous) {
        parser->part->pid = previous->pid;
        parser->part->command = previous->command;
    }
    parser->in_body = parser->has_totals = parser->has_summary = false;
    memset(parser->summary, 0, sizeof parser->summary);
    memset(parser->position, 0, sizeof parser->position);
    return true;
}

bool parser_enter_body(struct parser *parser) {
    if (!parser->column_count)
        return parser_fail(parser, "not a profile: no 'events:' line comes before this one");
    if (parser->has_totals)
        return parser_fail(parser, "the part goes on after its 'totals:' line");
    for (size_t i = 0; i < parser->subposition_count; i++) {
        parser->profile->has_addresses |= parser->subpositions[i] == SUBPOSITION_ADDRESS;
        parser->profile->has_lines |= parser->subpositions[i] == SUBPOSITION_LINE;
    }
    parser->in_body = true;
    return true;
}

static bool read_events(struct parser *parser, char *value) {
    parser->column_count = 0;
    while (*value) {
        char *name = value;
        value = split(value, " \t");
        int event = profile_add_event(parser->profile, name, NULL);
        if (event < 0)
            return parser_fail(parser, "more than %d events", PROFILE_MAX_EVENTS);
        if (memchr(parser->columns, event, parser->column_count))
            return parser_fail(parser, "the event %.40s is named twice", name);
        parser->columns[parser->column_count++] = (uint8_t)event;
    }
    return parser->column_count || parser_fail(parser, "'events:' names no event");
}

/* Reads a line of the form "event: NAME [= FORMULA] [: MEANING]". */
static bool read_event(struct parser *parser, char *name) {
    struct profile *profile = parser->profile;
    uint32_t meaning = profile_string(profile, split(name, ":"));
    bool is_derived = strchr(name, '=') != NULL;
    const char *formula = split(name, "=");
    if (!*name)
        return parser_fail(parser, "'event:' names no event");
    struct profile_event event = {profile_string(profile, name), meaning, 0};
    if (meaning)
        map_set(&parser->meanings, event.name, 0, meaning);
    if (!is_derived)
        return true;
    if (!metric_formula_is_valid(formula))
        return parser_fail(parser, "'%.60s' is not a formula such as 'Ir + 10 * Bm'", formula);
    event.formula = profile_string(profile, formula);
    ARRAY_EACH (struct profile_event, known, &profile->derived_events) {
        if (known->name == event.name) {
            *known = event;
            return true;
        }
    }
    if (profile->derived_events.count == PROFILE_MAX_EVENTS)
        return parser_fail(parser, "more than %d derived events", PROFILE_MAX_EVENTS);
    ARRAY_PUSH(&profile->derived_events, event);
    return true;
}

static bool read_positions(struct parser *parser, char *value) {
    static const char *const names[SUBPOSITION_KINDS] = {"instr", "bb", "line"};
    parser->subposition_count = 0;
    for (enum subposition kind = 0; *value; kind++) {
        char *name = value;
        value = split(value, " \t");
        while (kind < SUBPOSITION_KINDS && strcmp(name, names[kind]) != 0)
            kind++;
        if (kind == SUBPOSITION_KINDS)
            return parser_fail(parser, "'positions:' takes instr, bb and line, in that order");
        parser->subpositions[parser->subposition_count++] = kind;
    }
    return parser->subposition_count || parser_fail(parser, "'positions:' names no position");
}

/* Whether the key is the given words and a number, as in "Notice 2". */
static bool is_numbered(const char *key, const char *words) {
    if (!starts_with(key, words))
        return false;
    const char *number = key + strlen(words);
    return *number == ' ' && number[1] && !number[1 + strspn(number + 1, "0123456789")];
}

static void read_description(struct parser *parser, char *key) {
    struct profile *profile = parser->profile;
    char *value = split(key, ":");
    for (enum subtotal_kind kind = 0; kind < SUBTOTAL_KINDS; kind++) {
        if (is_numbered(key, SUBTOTAL_KEYS[kind]) && strstr(value, " name=")) {
            ARRAY_PUSH(&parser->subtotal_lines,
                       (struct subtotal_line){kind, memory_copy_string(value)});
            return;
        }
    }
    if (!strcmp(key, "Build ID")) {
        const char *path = split(value, " ");
        profile_set_build_id(profile, profile_string(profile, path),
                             profile_string(profile, value));
    } else if (!strcmp(key, "Recursion") && !strcmp(value, "outermost")) {
        profile->outermost_calls = true;
    } else if (!strcmp(key, CALLGRIND_NOTE_CALLS) && !strcmp(value, CALLGRIND_NOT_COUNTED)) {
        parser->ignores_call_counts = true;
    } else if (!strcmp(key, VIEWER_NOTE_KEY) && !strcmp(value, VIEWER_NOTE_VALUE)) {
        parser->cut_caller.name = profile_string(profile, VIEWER_CALLER_NAME);
        parser->cut_caller.object = profile_string(profile, VIEWER_CALLER_OBJECT);
    } else if (!strcmp(key, "Thread name")) {
        parser->part->name = profile_string(profile, value);
    } else if (is_numbered(key, "Notice")) {
        profile_add_notice(profile, value);
    } else if (!strcmp(key, "Trigger")) {
        parser->part->trigger = profile_string(profile, value);
    } else if (*value && strcmp(key, "Timerange") != 0) { /* which is one part's alone */
        profile_set_note(profile, key, value);
    }
}

static bool read_identifier(struct parser *parser, char *value, int32_t *identifier) {
    uint64_t number = 0;
    if (!parser_number(parser, value, &number))
        return false;
    *identifier = (int32_t)number;
    return number <= UINT32_MAX || parser_fail(parser, "%" PRIu64 " is too large", number);
}

static bool read_summary(struct parser *parser, char *value) {
    if (!parser_values(parser, value, parser->summary))
        return false;
    parser->has_summary = true;
    parser->ends_in_sum =
        parser->in_body && !memcmp(parser->summary, parser->part->totals, sizeof parser->summary);
    return !is_from_cachegrind(parser) || !parser->in_body ||
           check_sum(parser, "summary", parser->summary);
}

static bool read_totals(struct parser *parser, char *value) {
    uint64_t totals[PROFILE_MAX_EVENTS];
    if (!parser_values(parser, value, totals) || !check_sum(parser, "totals", totals))
        return false;
    parser->has_totals = parser->ends_in_sum = true;
    parser->in_body = false;
    return true;
}

bool parser_header_line(struct parser *parser, const char *key, char *value) {
    struct profile *profile = parser->profile;
    if (!strcmp(key, "summary"))
        return read_summary(parser, value);
    if (!strcmp(key, "totals"))
        return read_totals(parser, value);
    if (!enter_header(parser))
        return false;
    if (!strcmp(key, "events"))
        return read_events(parser, value);
    if (!strcmp(key, "event"))
        return read_event(parser, value);
    if (!strcmp(key, "positions"))
        return read_positions(parser, value);
    if (!strcmp(key, "pid"))
        return read_identifier(parser, value, &parser->part->pid);
    if (!strcmp(key, "thread"))
        return read_identifier(parser, value, &parser->part->tid);
    if (!strcmp(key, "part"))
        return read_identifier(parser, value, (int32_t *)&parser->part->number);
    if (!strcmp(key, "version")) {
        parser->has_version = true;
        split(value, ".");
        if (strcmp(value, "0") != 0 && strcmp(value, "1") != 0)
            return parser_fail(parser, "version %.20s of the format is unknown", value);
    } else if (!strcmp(key, "creator")) {
        profile->creator = profile_string(profile, value);
        parser->is_from_callgrind = starts_with(value, "callgrind-");
    } else if (!strcmp(key, "cmd")) {
        parser->part->command = profile_string(profile, value);
        profile->command = profile->command ? profile->command : parser->part->command;
    } else if (!strcmp(key, "desc")) {
        read_description(parser, value);
    }
    return true; /* other keys are their writers' own */
}

static bool totals_fit(struct parser *parser) {
    for (size_t i = 0; i < parser->profile->event_count; i++) {
        uint64_t sum = 0;
        ARRAY_EACH (struct profile_part *, part, &parser->profile->parts) {
            if (__builtin_add_overflow(sum, (*part)->totals[i], &sum))
                return parser_fail(parser, "the parts add up to more than 64 bits");
        }
    }
    return true;
}

bool parser_finish(struct parser *parser) {
    struct profile *profile = parser->profile;
    if (!parser->input.number)
        return parser_fail(parser, "the file is empty");
    if (!parser->column_count)
        return parser_fail(parser, "no 'events:' line: the file is truncated, or is not a profile");
    for (size_t i = 0; i < profile->event_count; i++) {
        uint32_t meaning = map_get(&parser->meanings, profile->events[i].name, 0);
        profile->events[i].meaning = meaning == MAP_ABSENT ? 0 : meaning;
    }
    return close_part(parser) && totals_fit(parser);
}
