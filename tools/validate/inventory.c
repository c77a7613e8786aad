/* Lists which real counters this host has and, for the rest, the cause and the remedy. */
#include "tools/validate/validation.h"

#include "reports/base/array.h"
#include "reports/base/text.h"

#include <errno.h>
#include <string.h>

enum { MOST_COUNTERS = 32, LABEL_WIDTH = 12, LINE_WIDTH = 100 };

struct inventory {
    struct host_facts facts;
    struct {
        const char *name;
        struct diagnosis why_missing; /* no id if the counter is there */
    } counters[MOST_COUNTERS];
    size_t count;
};

static void note_counter(struct inventory *inventory, const char *name, int error) {
    inventory->counters[inventory->count].name = name;
    if (error)
        inventory->counters[inventory->count].why_missing =
            diagnose_counter(&inventory->facts, error);
    inventory->count++;
}

static void take_inventory(struct inventory *inventory) {
    static const char *const software[] = {"task-clock", "cpu-clock", "page-faults"};
    struct host_pmu pmu = host_pmu_of(host_cpu_name());
    *inventory = (struct inventory){.facts = host_facts_gather()};
    for (const struct tolerance *event = PMU_EVENTS; event->name; event++) {
        struct real_event real = real_event_of(named_event_find(event->name), &pmu);
        if (real.has_code)
            note_counter(inventory, event->name, real_event_probe(&real));
    }
    for (size_t i = 0; i < LENGTH_OF(software); i++) {
        struct real_event real = real_event_of(named_event_find(software[i]), &pmu);
        note_counter(inventory, software[i], real_event_probe(&real));
    }
    int error =
        counter_probe((struct counter_event){PERF_TYPE_BREAKPOINT, (uintptr_t)note_counter});
    note_counter(inventory, "breakpoints", error);
    if (error && !inventory->facts.software_error && error != -ENOSPC)
        inventory->counters[inventory->count - 1].why_missing =
            (struct diagnosis){"no-breakpoints", "the kernel offers no hardware breakpoints", NULL};
}

/* Wraps the text at spaces, beside the label. */
static void print_paragraph(const char *label, const char *text) {
    int column = printf("%-*s", LABEL_WIDTH - 1, label);
    while (*text) {
        int size = (int)strcspn(text, " ");
        if (column + 1 + size > LINE_WIDTH)
            column = printf("\n%*s", LABEL_WIDTH - 1, "") - 1;
        column += printf(" %.*s", size, text);
        text += size + (text[size] != '\0');
    }
    putchar('\n');
}

static bool same_fate(const struct inventory *inventory, size_t a, size_t b) {
    return inventory->counters[a].why_missing.cause == inventory->counters[b].why_missing.cause;
}

/* Prints a counter together with all others that have the same diagnosis, unless it was printed
 * with an earlier one. */
static void print_group(const struct inventory *inventory, size_t first) {
    char names[MOST_COUNTERS * 32] = "";
    size_t size = 0;
    for (size_t i = 0; i < inventory->count; i++) {
        if (!same_fate(inventory, i, first))
            continue;
        if (i < first)
            return;
        size += (size_t)snprintf(names + size, sizeof names - size, "%s%s", size ? ", " : "",
                                 inventory->counters[i].name);
    }
    const struct diagnosis *why = &inventory->counters[first].why_missing;
    print_paragraph(why->id ? "Missing:" : "Available:", names);
    if (why->id)
        print_paragraph("  cause:", why->cause);
    if (why->remedy)
        print_paragraph("  remedy:", why->remedy);
}

void inventory_print(void) {
    struct inventory inventory;
    struct host_cpu_name cpu = host_cpu_name();
    take_inventory(&inventory);
    printf("%-*s", LABEL_WIDTH, "Host:");
    text_write_terminal(stdout, cpu.vendor);
    printf(" family %u model %u%s%s", cpu.family, cpu.model, cpu.is_hybrid ? ", hybrid" : "",
           inventory.facts.under_hypervisor ? ", in a virtual machine" : "");
    if (inventory.facts.paranoid != PARANOID_UNKNOWN)
        printf("; perf_event_paranoid is %d", inventory.facts.paranoid);
    putchar('\n');
    for (size_t i = 0; i < inventory.count; i++)
        print_group(&inventory, i);
    putchar('\n');
    fflush(stdout);
}

void inventory_print_json(struct json *json) {
    struct inventory inventory;
    take_inventory(&inventory);
    json_break(json, "\n  ");
    json_open(json, "counters", '[');
    for (size_t i = 0; i < inventory.count; i++) {
        const struct diagnosis *why = &inventory.counters[i].why_missing;
        json_break(json, "\n    ");
        json_open(json, NULL, '{');
        json_text(json, "name", inventory.counters[i].name);
        json_bool(json, "available", !why->id);
        json_text(json, "problem", why->id);
        json_text(json, "cause", why->cause);
        json_text(json, "remedy", why->remedy);
        json_close(json, '}');
    }
    json_close(json, ']');
}
