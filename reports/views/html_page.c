/* Writes the template in page/ with its style, its script and the profile as JSON filled in.
 *
 * Apart from the title, text from the profile is only inside that JSON, and the script only ever
 * makes text nodes of it. */
#include "reports/views/html_page.h"

#include "reports/analysis/native_time.h"
#include "reports/base/text.h"
#include "reports/views/html_data.h"

#include <string.h>

static const char FRAME[] = {
#include <page.html.inc>
};
static const char STYLE[] = {
#include <page.css.inc>
};
static const char SCRIPT[] = {
#include <page.js.inc>
};

/* Copies the page's template up to a placeholder, "{{NAME}}", and returns what follows that. */
static const char *copy_up_to(const char *at, const char *blank, FILE *out) {
    const char *found = strstr(at, blank);
    fwrite(at, 1, (size_t)(found - at), out);
    return found + strlen(blank);
}

void html_page_choose_metrics(struct metrics *metrics, const struct profile *profile) {
    enum time_focus focus = focus_of_run(profile);
    if (focus == FOCUS_CYCLES)
        metrics_add_all(metrics, profile);
    if (time_split_total(time_of_threads(profile))) {
        metrics_add_times(metrics, profile, focus);
        metrics_add(metrics, profile, "Active");
    }
    metrics_add_all(metrics, profile);
    static const char *const sums[] = {"L1m", "LLm", "Bm"};
    for (size_t i = 0; i < LENGTH_OF(sums) && metrics->count < METRICS_MAX; i++)
        metrics_add(metrics, profile, sums[i]);
}

void html_page_write(const struct html_page *page, FILE *out) {
    const struct profile *profile = page->analysis->profile;
    const char *at = copy_up_to(FRAME, "{{TITLE}}", out);
    text_write_html(out, profile->command ? profile_text(profile, profile->command) : "Profile");
    at = copy_up_to(at, "{{STYLE}}", out);
    fputs(STYLE, out);
    at = copy_up_to(at, "{{DATA}}", out);
    html_data_write(page, out);
    at = copy_up_to(at, "{{SCRIPT}}", out);
    fputs(SCRIPT, out);
    fputs(at, out);
}
