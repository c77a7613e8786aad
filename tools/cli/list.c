/* simprof list: the events and metrics that stat and record take. */
#include "reports/base/json.h"
#include "tools/base/message.h"
#include "tools/base/options.h"
#include "tools/base/verb.h"
#include "tools/cli/stat/stat.h"
#include "tools/host/counter.h"
#include "tools/host/diagnosis.h"
#include "tools/pmu/pmu.h"

#include <fnmatch.h>
#include <linux/perf_event.h>
#include <string.h>

static const char HELP[] =
    "usage: simprof list [--json] [hw | cache | sw | metric | PATTERN]...\n"
    "\n"
    "Lists the events for -e and the metrics for -M: what each means, the cheapest model that\n"
    "gives it, and whether this host has a real counter for it. A pattern is part of a name, or\n"
    "a name with wildcards.\n"
    "\n"
    "Options:\n"
    "  -j, --json             print the list as JSON\n"
    "\n"
    "Examples:\n"
    "  simprof list\n"
    "  simprof list metric\n"
    "  simprof list 'L2-*'\n";

struct entry {
    const char *name;
    const char *alias; /* of a metric, its group */
    const char *kind;  /* a word that selects it */
    const char *source;
    bool on_host;
    const char *meaning;
};

struct listing {
    char **patterns;
    bool as_json;
    struct json json;
    size_t count;
    const char *last_kind;
};

static bool host_has(const struct named_event *event) {
    if (event->kind == NAMED_REAL)
        return !(event->parts & usage_missing());
    return event->type != NAMED_NO_TYPE &&
           counter_probe((struct counter_event){event->type, event->config}) == 0;
}

static const char *source_of(uint64_t needs) {
    return !(needs & QUANTITIES_SIMULATED)          ? "real"
           : quantities_model(needs) == MODEL_COUNT ? "count"
                                                    : "sim";
}

static bool matches(const char *pattern, const char *name) {
    return name && (strcasestr(name, pattern) || fnmatch(pattern, name, FNM_CASEFOLD) == 0);
}

static bool is_selected(const struct listing *listing, const struct entry *entry) {
    for (char **pattern = listing->patterns; *pattern; pattern++) {
        bool is_kind = !strcmp(*pattern, "hw") || !strcmp(*pattern, "cache") ||
                       !strcmp(*pattern, "sw") || !strcmp(*pattern, "metric");
        if (is_kind ? !strcmp(*pattern, entry->kind)
                    : matches(*pattern, entry->name) || matches(*pattern, entry->alias))
            return true;
    }
    return !listing->patterns[0];
}

static void print_entry(struct listing *listing, const struct entry *entry) {
    bool is_metric = !strcmp(entry->kind, "metric");
    if (!is_selected(listing, entry))
        return;
    if (listing->as_json) {
        struct json *json = &listing->json;
        if (!listing->count)
            json_open(json, NULL, '[');
        json_break(json, "\n  ");
        json_open(json, NULL, '{');
        json_text(json, "name", entry->name);
        json_text(json, is_metric ? "group" : "alias", entry->alias);
        json_text(json, "kind", entry->kind);
        json_text(json, "source", entry->source);
        json_bool(json, "on_host", entry->on_host);
        json_text(json, "meaning", entry->meaning);
        json_close(json, '}');
    } else {
        if (!listing->count || (is_metric && strcmp(listing->last_kind, "metric") != 0))
            printf("%s%-27s %-6s %-10s %s\n", listing->count ? "\n" : "",
                   is_metric ? "Metric (-M)" : "Event (-e)", "Source", "Real here", "Meaning");
        printf("%-27s %-6s %-10s %s", entry->name, entry->source, entry->on_host ? "yes" : "no",
               entry->meaning);
        if (entry->alias)
            printf(" (%s %s)", is_metric ? "group" : "also", entry->alias);
        putchar('\n');
    }
    listing->count++;
    listing->last_kind = entry->kind;
}

static void print_entries(struct listing *listing) {
    for (const struct named_event *event = named_events; event->name; event++) {
        const char *kind = event->kind == NAMED_REAL                                    ? "sw"
                           : event->type == PERF_TYPE_HW_CACHE || event->name[0] == 'L' ? "cache"
                                                                                        : "hw";
        if (event->kind != NAMED_UNSUPPORTED)
            print_entry(listing, &(struct entry){event->name, event->alias, kind,
                                                 source_of(named_event_needs(event)),
                                                 host_has(event), event->meaning});
    }
    for (const struct stat_metric *metric = STAT_METRICS; metric->name; metric++) {
        const struct named_event *above = named_event_find(metric->numerator);
        const struct named_event *below = named_event_find(metric->denominator);
        print_entry(listing,
                    &(struct entry){metric->name, metric->group, "metric",
                                    source_of(named_event_needs(above) | named_event_needs(below)),
                                    host_has(above) && host_has(below), metric->meaning});
    }
}

static int list_main(int argc, char **argv) {
    struct listing listing = {.json.out = stdout};
    struct options options = options_start("list", argc, argv);
    while (options_next(&options)) {
        if (option_flag(&options, 'j', "json"))
            listing.as_json = true;
        else
            option_unknown(&options);
    }
    listing.patterns = options.rest;
    print_entries(&listing);
    if (!listing.count)
        return message_error("no event or metric matches '%s'; did you mean '%s'?",
                             listing.patterns[0], named_event_nearest(listing.patterns[0]));
    if (listing.as_json) {
        json_break(&listing.json, "\n");
        json_finish(&listing.json, ']');
        return finish_standard_output();
    }
    struct host_facts facts = host_facts_gather();
    if (facts.hardware_error)
        printf("\nThis host gives no real hardware counters: %s. See simprof validate.\n",
               diagnose_counter(&facts, facts.hardware_error).cause);
    return finish_standard_output();
}

VERB(list, .summary = "list the events and metrics", .help = HELP, .main = list_main);
