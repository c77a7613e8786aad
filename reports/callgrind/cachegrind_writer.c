/* Writes cachegrind's format; see callgrind_writer.h. Its readers are strict, so every line has
 * every column, and the summary is the last line. */
#include "reports/callgrind/callgrind_writer.h"

#include "reports/base/output_file.h"
#include "reports/base/text.h"

#include <inttypes.h>
#include <string.h>

static void put_field(FILE *out, const char *key, const struct profile *profile, uint32_t string) {
    fputs(key, out);
    text_write_terminal(out, string ? profile_text(profile, string) : "???");
    fputc('\n', out);
}

static void put_values(FILE *out, const struct profile *profile, const uint64_t *values) {
    for (size_t i = 0; i < profile->event_count; i++)
        fprintf(out, " %" PRIu64, values[i]);
    fputc('\n', out);
}

/* Inlined code is listed under its own file, with the name of the function that holds it. */
static void put_costs(FILE *out, const struct profile *profile, const struct profile_part *part) {
    const struct profile_cost *last = NULL;
    ARRAY_EACH (const struct profile_cost, cost, &part->costs) {
        bool is_new_file = !last || last->position.file != cost->position.file;
        if (is_new_file)
            put_field(out, "fl=", profile, cost->position.file);
        if (is_new_file || last->function != cost->function)
            put_field(out, "fn=", profile, profile->functions.items[cost->function].name);
        uint64_t values[PROFILE_MAX_EVENTS];
        profile_unpack(profile, cost->values, values);
        fprintf(out, "%" PRIu32, cost->position.line);
        put_values(out, profile, values);
        last = cost;
    }
}

int cachegrind_write(const struct profile *profile, const struct profile_part *part, int fd) {
    char *text = NULL;
    size_t size = 0;
    FILE *out = memory_open_stream(&text, &size);
    ARRAY_EACH (const struct profile_note, note, &profile->notes) {
        const char *key = profile_text(profile, note->key);
        if (strstr(key, " cache"))
            fprintf(out, "desc: %s:         %s\n", key, profile_text(profile, note->value));
    }
    put_field(out, "cmd: ", profile, part->command ? part->command : profile->command);
    fputs("events:", out);
    for (size_t i = 0; i < profile->event_count; i++)
        fprintf(out, " %s", profile_text(profile, profile->events[i].name));
    fputc('\n', out);
    put_costs(out, profile, part);
    fputs("summary:", out);
    put_values(out, profile, part->totals);
    memory_close_stream(out);
    int error = output_write(fd, text, size);
    free(text);
    return error;
}
