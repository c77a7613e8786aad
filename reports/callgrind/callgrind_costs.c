/* Costs that the format forbids, but that some writers give and callgrind_annotate adds up:
 * negative ones, as from cg_diff or for memory that Xdebug saw freed, and fractions.
 *
 * A profile's costs are unsigned. So an event's negative costs go, without their sign, to a further
 * event, and the difference of the two is the figure that other tools show. */
#include "reports/callgrind/callgrind_parser.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

static bool add_negative_event(struct parser *parser, size_t event, uint64_t *values) {
    struct profile *profile = parser->profile;
    char *name = memory_format("%s_negative", parser_event_name(parser, event));
    bool is_taken = profile_find_event(profile, name) >= 0;
    int added = is_taken ? -1 : profile_add_event(profile, name, NULL);
    free(name);
    if (added < 0)
        return parser_fail(parser, "no event is free for the negative costs of %.40s",
                           parser_event_name(parser, event));
    parser->negative_events[event] = (uint8_t)added;
    values[added] = 0;
    return true;
}

/* What is rounded away from one self cost is carried to the next, so that the total stays right. */
static char *take_fraction(struct parser *parser, char *at, double *carry, uint64_t *number) {
    char *end = at;
    double value = strtod(at, &end);
    if (end != at + strcspn(at, " \t") || !(value < 0x1p63))
        return parser_number(parser, at, number); /* which says what is wrong */
    double rounded = fmax(round(value + *carry), 0);
    *carry += value - rounded;
    *number = (uint64_t)rounded;
    if (rounded != value)
        profile_add_notice(parser->profile, "costs with fractions were rounded to whole numbers");
    return parser_skip_blanks(end);
}

char *parser_unusual_cost(struct parser *parser, char *at, size_t event, bool is_self_cost,
                          uint64_t *values) {
    if (*at == '.' && (!at[1] || parser_is_blank(at[1]))) /* cachegrind's zero */
        return parser_skip_blanks(at + 1);
    if (parser->is_ours)
        return parser_number(parser, at, &values[event]);
    if (*at == '-' && parser_is_digit(at[1])) {
        if (!parser->negative_events[event] && !add_negative_event(parser, event, values))
            return NULL;
        event = parser->negative_events[event];
        at++;
    }
    size_t digits = strspn(at, "0123456789");
    double unused = 0;
    if (digits && at[digits] && strchr(".eE", at[digits]))
        return take_fraction(parser, at, is_self_cost ? &parser->carries[event] : &unused,
                             &values[event]);
    return parser_number(parser, at, &values[event]);
}

net_cost parser_net_cost(const struct parser *parser, const uint64_t *values, size_t event) {
    size_t negative = parser->negative_events[event];
    return (net_cost)values[event] - (negative ? values[negative] : 0);
}

void parser_explain_negative_costs(struct parser *parser) {
    struct profile *profile = parser->profile;
    for (size_t event = 0; event < profile->event_count; event++) {
        if (!parser->negative_events[event])
            continue;
        net_cost total = 0;
        ARRAY_EACH (struct profile_part *, part, &profile->parts)
            total += parser_net_cost(parser, (*part)->totals, event);
        const char *name = parser_event_name(parser, event);
        char *text =
            memory_format("%s has only the positive costs, and %s_negative the others; "
                          "the net total is %s%" PRIu64,
                          name, name, total < 0 ? "-" : "", (uint64_t)(total < 0 ? -total : total));
        profile_add_notice(profile, text);
        free(text);
    }
}
