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

static bool has_creator(const struct parser *parser, const char *prefix) {
    return starts_with(profile_text(parser->profile, parser->profile->creator), prefix);
}

/* Cachegrind does not name itself, and neither do we in its format. */
static bool is_from_cachegrind(const struct parser *parser) {
    return !parser->profile->creator && !parser->has_version &&
           profile_note(parser->profile, "I1 cache");
}

/* Without cache simulation, only what its files lack can tell them from others. */
static bool may_be_from_cachegrind(const struct parser *parser) {
    const struct profile *profile = parser->profile;
    return !profile->creator && !parser->has_version && profile->command && !parser->part->pid &&
           !parser->part->calls.count && !parser->aliases.count &&
           profile_find_event(profile, "Ir") == 0;
}

bool parser_expects_sum(const struct parser *parser) {
    return parser->is_ours || parser->is_from_callgrind || is_from_cachegrind(parser) ||
           may_be_from_cachegrind(parser);
}

/* Returns the first event of which the costs do not add up to the sum, or -1. */
static int first_difference(const struct parser *parser, const uint64_t *sum) {
    for (size_t i = 0; i < parser->column_count; i++)
        if (parser_net_cost(parser, sum, parser->columns[i]) !=
            parser_net_cost(parser, parser->part->totals, parser->columns[i]))
            return parser->columns[i];
    return -1;
}

static bool check_sum(struct parser *parser, const char *key, const uint64_t *sum) {
    int event = first_difference(parser, sum);
    return event < 0 ||
           parser_fail(
               parser, "'%s:' gives %" PRIu64 " %.40s, but the cost lines add up to %" PRIu64, key,
               sum[event], parser_event_name(parser, (size_t)event), parser->part->totals[event]);
}

/* The format does not require a closing line, but some programs always write one. If a file of
 * theirs lacks it, the file was truncated. Returns false if that is certain; where it is only
 * likely, the problem stays as a warning. */
static bool check_ending(struct parser *parser) {
    static const char missing[] = "the file is truncated: its closing '%s' line is missing";
    if (parser->has_totals)
        return check_sum(parser, "totals", parser->totals) || !parser->is_ours;
    if (parser->is_from_callgrind || parser->is_ours)
        return parser_fail(parser, missing, "totals:");
    if (is_from_cachegrind(parser) && !parser->has_summary)
        return parser_fail(parser, missing, "summary:");
    if (is_from_cachegrind(parser))
        check_sum(parser, "summary", parser->summary);
    else if (!parser->has_summary && has_creator(parser, "xdebug"))
        parser_fail(parser, "no 'summary:' line: the file is truncated, or PHP did not finish");
    else if (!parser->has_summary && may_be_from_cachegrind(parser))
        parser_fail(parser, "no 'summary:' line; if cachegrind wrote this file, it is truncated");
    return true;
}

/* As for callgrind_annotate, the total is the summary, or failing that the totals. A summary may
 * exceed the costs in a whole file: Xdebug's is the elapsed time. */
static bool close_part(struct parser *parser) {
    static const uint64_t zeros[PROFILE_MAX_EVENTS];
    struct profile *profile = parser->profile;
    if (!check_ending(parser))
        return false;
    if (!*parser->warning.text)
        parser->warning = *parser->problem;
    *parser->problem = (struct callgrind_problem){0};
    const uint64_t *stated =
        memcmp(parser->summary, zeros, sizeof zeros) ? parser->summary : parser->totals;
    bool is_stated = memcmp(stated, zeros, sizeof zeros) != 0;
    uint64_t excess[PROFILE_MAX_EVENTS] = {0};
    for (size_t i = 0; is_stated && i < parser->column_count; i++) {
        size_t event = parser->columns[i];
        net_cost rest = parser_net_cost(parser, stated, event) -
                        parser_net_cost(parser, parser->part->totals, event);
        if (rest > ~parser->part->totals[event])
            return parser_fail(parser, "the costs add up to more than 64 bits");
        excess[event] = rest > 0 ? (uint64_t)rest : 0;
    }
    if (!memcmp(excess, zeros, sizeof zeros)) {
        parser_add_subtotals(parser);
        return true;
    }
    parser_drop_subtotal_lines(parser); /* they cannot account for the excess */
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
    memset(parser->totals, 0, sizeof parser->totals);
    memset(parser->position, 0, sizeof parser->position);
    return true;
}

bool parser_enter_body(struct parser *parser) {
    if (!parser->column_count)
        return parser_fail(parser, "not a profile: no 'events:' line comes before this one");
    if (parser->has_totals && parser->is_ours)
        return parser_fail(parser, "the part goes on after its 'totals:' line");
    for (size_t i = 0; i < parser->subposition_count; i++) {
        parser->profile->has_addresses |= parser->subpositions[i] == SUBPOSITION_ADDRESS;
        parser->profile->has_lines |= parser->subpositions[i] == SUBPOSITION_LINE;
    }
    parser->is_from_old_xdebug = !parser->profile->creator && parser->has_early_version &&
                                 profile_find_event(parser->profile, "Time") == 0;
    parser->in_body = true;
    return true;
}

static bool read_summary(struct parser *parser, char *value) {
    if (!parser->column_count) {
        free(parser->early_summary);
        parser->early_summary = memory_copy_string(value);
        return true;
    }
    if (!parser_values(parser, value, parser->summary))
        return false;
    parser->has_summary = true;
    parser->ends_in_sum = parser->in_body && first_difference(parser, parser->summary) < 0;
    return true;
}

static bool read_events(struct parser *parser, char *value) {
    bool is_first = !parser->column_count;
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
    if (!parser->column_count)
        return parser_fail(parser, "'events:' names no event");
    return !is_first || !parser->early_summary || read_summary(parser, parser->early_summary);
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
        const char *name = value;
        value = split(value, " \t");
        if (!strcmp(name, "addr")) /* callgrind_annotate knows it by both names */
            name = "instr";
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

/* Some writers put the totals before the costs, where they close nothing. */
static bool read_totals(struct parser *parser, char *value) {
    if (!parser_values(parser, value, parser->totals))
        return false;
    if (!parser->in_body && !parser_expects_sum(parser) && !parser->part->costs.count)
        return true;
    parser->ends_in_sum = first_difference(parser, parser->totals) < 0;
    parser->has_totals = true;
    parser->in_body = false;
    return true;
}

static bool is_header_key(const char *key) {
    static const char *const keys[] = {"events", "event",   "positions", "pid", "thread",
                                       "part",   "version", "creator",   "cmd", "desc"};
    for (size_t i = 0; i < LENGTH_OF(keys); i++)
        if (!strcmp(key, keys[i]))
            return true;
    return false;
}

static bool read_header_line(struct parser *parser, const char *key, char *value) {
    struct profile *profile = parser->profile;
    if (!strcmp(key, "events"))
        return read_events(parser, value);
    if (!strcmp(key, "positions"))
        return read_positions(parser, value);
    if (!strcmp(key, "event"))
        return read_event(parser, value) || parser_skip_line(parser);
    if (!strcmp(key, "pid"))
        return read_identifier(parser, value, &parser->part->pid) || parser_skip_line(parser);
    if (!strcmp(key, "thread"))
        return read_identifier(parser, value, &parser->part->tid) || parser_skip_line(parser);
    if (!strcmp(key, "part"))
        return read_identifier(parser, value, (int32_t *)&parser->part->number) ||
               parser_skip_line(parser);
    if (!strcmp(key, "version")) {
        parser->has_version = true;
        parser->has_early_version = *value == '0';
        if (strtoul(value, NULL, 10) > 1)
            return parser_fail(parser, "version %.20s of the format is unknown", value);
    } else if (!strcmp(key, "creator")) {
        profile->creator = profile_string(profile, value);
        parser->is_ours = starts_with(value, "simprof");
        parser->is_from_callgrind = starts_with(value, "callgrind-") && parser_is_digit(value[10]);
    } else if (!strcmp(key, "cmd")) {
        parser->part->command = profile_string(profile, value);
        profile->command = profile->command ? profile->command : parser->part->command;
    } else if (!strcmp(key, "desc")) {
        read_description(parser, value);
    }
    return true;
}

bool parser_header_line(struct parser *parser, const char *key, char *value) {
    if (!strcmp(key, "summary"))
        return read_summary(parser, value);
    if (!strcmp(key, "totals"))
        return read_totals(parser, value);
    if (!is_header_key(key))
        return true; /* other keys are their writers' own */
    parser->is_refused = !enter_header(parser) || !read_header_line(parser, key, value);
    return !parser->is_refused;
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
    if (!close_part(parser) || !totals_fit(parser))
        return false;
    parser_explain_negative_costs(parser);
    return true;
}
