/* Writes JSON one value at a time; see json.h. */
#include "reports/base/json.h"

#include "reports/base/text.h"

#include <inttypes.h>
#include <math.h>

/* Writes all that comes before a value: a comma, white space and the key. */
static void start_value(struct json *json, const char *key) {
    static const char *const colons[] = {
        [JSON_SPACED] = ": ", [JSON_COMPACT] = ":", [JSON_AS_PERF] = " : "};
    if (json->needs_comma)
        putc(',', json->out);
    if (json->line_break)
        fputs(json->line_break, json->out);
    else if (json->needs_comma && json->spacing != JSON_COMPACT)
        putc(' ', json->out);
    if (key) {
        text_write_json(json->out, key);
        fputs(colons[json->spacing], json->out);
    }
    json->needs_comma = true;
    json->line_break = NULL;
}

void json_open(struct json *json, const char *key, char bracket) {
    start_value(json, key);
    putc(bracket, json->out);
    json->needs_comma = false;
}

void json_close(struct json *json, char bracket) {
    if (json->line_break)
        fputs(json->line_break, json->out);
    putc(bracket, json->out);
    json->needs_comma = true;
    json->line_break = NULL;
}

void json_finish(struct json *json, char bracket) {
    json_close(json, bracket);
    putc('\n', json->out);
    json->needs_comma = false;
}

void json_break(struct json *json, const char *white_space) {
    json->line_break = white_space;
}

void json_text(struct json *json, const char *key, const char *text) {
    start_value(json, key);
    if (text)
        text_write_json(json->out, text);
    else
        fputs("null", json->out);
}

void json_literal(struct json *json, const char *key, const char *text) {
    start_value(json, key);
    fprintf(json->out, "\"%s\"", text);
}

void json_bool(struct json *json, const char *key, bool value) {
    start_value(json, key);
    fputs(value ? "true" : "false", json->out);
}

void json_unsigned(struct json *json, const char *key, uint64_t value) {
    start_value(json, key);
    fprintf(json->out, "%" PRIu64, value);
}

void json_signed(struct json *json, const char *key, int64_t value) {
    start_value(json, key);
    fprintf(json->out, "%" PRId64, value);
}

void json_real(struct json *json, const char *key, const char *format, double value) {
    start_value(json, key);
    if (isnan(value))
        fputs("null", json->out);
    else
        fprintf(json->out, format, value);
}
