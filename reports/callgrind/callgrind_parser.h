/* What the two halves of the callgrind reader share: callgrind_header.c takes the "key: value"
 * lines and closes parts, and callgrind_reader.c takes the rest.
 *
 * A function that returns false or NULL has described the problem. */
#pragma once

#include "reports/callgrind/callgrind_reader.h"
#include "reports/callgrind/line_input.h"

enum subposition { SUBPOSITION_ADDRESS, SUBPOSITION_BLOCK, SUBPOSITION_LINE, SUBPOSITION_KINDS };

struct subtotal_line {
    enum subtotal_kind kind;
    char *text;
};

struct parser {
    struct profile *profile;
    struct callgrind_problem *problem;
    struct line_input input;

    /* These fields come from the header. A later part inherits those that it does not set. */
    enum subposition subpositions[SUBPOSITION_KINDS];
    size_t subposition_count;
    uint8_t columns[PROFILE_MAX_EVENTS]; /* the event of each number in a cost line */
    size_t column_count;
    struct map meanings; /* from an event's name */
    bool has_version, is_from_callgrind, ignores_call_counts;
    struct profile_function cut_caller; /* has a name if the graph is one of viewer_graph.h */

    struct profile_part *part; /* NULL before the first line that says anything */
    bool in_body, has_totals, has_summary;
    bool ends_in_sum; /* the last line was a sum that agrees with the cost lines */
    uint64_t summary[PROFILE_MAX_EVENTS];
    ARRAY(struct subtotal_line) subtotal_lines;

    /* These fields come from the body. */
    struct map aliases;                /* from a kind of name and a number */
    struct profile_function current;   /* as fn=, fl= and ob= have left it */
    uint32_t function;                 /* its index; MAP_ABSENT until it is needed */
    uint32_t function_file, line_file; /* the last fl=, and the last of fl=, fi= and fe= */
    struct profile_function callee;    /* MAP_ABSENT where a field was not given */
    struct profile_call call;          /* waits for its cost line if in_call */
    bool in_call, in_jump;
    uint64_t position[SUBPOSITION_KINDS];
};

static inline bool parser_is_blank(char character) {
    return character == ' ' || character == '\t';
}

static inline char *parser_skip_blanks(char *at) {
    while (parser_is_blank(*at))
        at++;
    return at;
}

__attribute__((format(printf, 2, 3))) bool parser_fail(struct parser *parser, const char *format,
                                                       ...);

/* Reads a number, and returns what follows it and the blanks after it. */
char *parser_number(struct parser *parser, char *at, uint64_t *number);

/* Reads the rest of a line, as one value for each event of the profile. */
bool parser_values(struct parser *parser, char *at, uint64_t *values);

bool parser_header_line(struct parser *parser, const char *key, char *value);
bool parser_enter_body(struct parser *parser);
bool parser_finish(struct parser *parser);

/* Turns the waiting lines into subtotals of the part, whose costs must be complete. */
void parser_add_subtotals(struct parser *parser);
void parser_drop_subtotal_lines(struct parser *parser);
