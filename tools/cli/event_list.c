/* A small recursive-descent parser for perf's event lists; see event_list.h. The first mistake ends
 * the parse. */
#include "tools/cli/event_list.h"

#include "isa/host/raw_event.h"
#include "tools/base/message.h"
#include "tools/pmu/pmu.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>
#include <strings.h>

static const char MODIFIERS[] = "ukhIGHpPSDWeb";

struct parser {
    const char *text, *at;
    const struct guest_options *guest;
    struct event_list *list;
    char *error;
};

static bool fail(struct parser *parser, char *error) {
    parser->error = error;
    return false;
}

static bool accept(struct parser *parser, char wanted) {
    bool found = *parser->at == wanted;
    parser->at += found;
    return found;
}

static void skip_spaces(struct parser *parser) {
    while (isspace((unsigned char)*parser->at))
        parser->at++;
}

static char *take_word(struct parser *parser) {
    int size = (int)strcspn(parser->at, ",:/{}= \t\r\n");
    parser->at += size;
    return memory_format("%.*s", size, parser->at - size);
}

static bool resolve_raw(struct parser *parser, struct listed_event *listed, uint64_t code) {
    listed->event = pmu_raw_event(parser->guest, code);
    return listed->event ||
           fail(parser, memory_format("the simulator has no event for the raw code r%llx on this "
                                      "CPU; see simprof list",
                                      (unsigned long long)code));
}

static bool resolve(struct parser *parser, struct listed_event *listed, const char *name) {
    listed->event = named_event_find(name);
    if (listed->event)
        return true;
    if (!*name)
        return fail(parser, memory_format("an event's name is missing in '%s'", parser->text));
    size_t digits = strspn(name + 1, "0123456789abcdefABCDEF");
    if (name[0] == 'r' && digits > 0 && digits <= 16 && !name[1 + digits])
        return resolve_raw(parser, listed, strtoull(name + 1, NULL, 16));
    bool is_vendors = false;
    const char *meant = strpbrk(name, "._")
                            ? raw_event_with_name(&parser->guest->cpu.identity, name, &is_vendors)
                            : NULL;
    if (meant)
        return resolve(parser, listed, meant);
    if (is_vendors)
        return fail(parser,
                    memory_format("the simulator has no event for %s; see simprof list", name));
    const char *suffix = parser->at + 1;
    if (*parser->at == ':' && strspn(suffix, MODIFIERS) < strcspn(suffix, ",} "))
        return fail(
            parser,
            memory_format("'%s:' starts a tracepoint or a breakpoint, which need the real perf",
                          name));
    return fail(parser, memory_format("unknown event '%s'; did you mean '%s'? See simprof list",
                                      name, named_event_nearest(name)));
}

static bool take_number(struct parser *parser, const char *term, uint64_t *number) {
    char *end;
    errno = 0;
    *number = strtoull(parser->at, &end, strncasecmp(parser->at, "0x", 2) ? 10 : 16);
    bool good = isdigit((unsigned char)*parser->at) && !errno && *number <= INT64_MAX;
    parser->at = end;
    return good || fail(parser, memory_format("%s needs a number in '%s'", term, parser->text));
}

struct raw_code {
    uint64_t event, unit_mask, config;
};

static bool parse_term(struct parser *parser, struct listed_event *listed, const char *term,
                       struct raw_code *raw) {
    if (!accept(parser, '='))
        return listed->event ? fail(parser, memory_format("the term '%s' needs a value", term))
                             : resolve(parser, listed, term);
    if (!strcmp(term, "name")) {
        free(listed->label);
        listed->label = take_word(parser);
        return true;
    }
    const struct {
        const char *name;
        uint64_t *value;
    } numbers[] = {{"period", &listed->period},       {"freq", &listed->frequency},
                   {"ldlat", &listed->least_latency}, {"event", &raw->event},
                   {"umask", &raw->unit_mask},        {"config", &raw->config}};
    for (size_t i = 0; i < LENGTH_OF(numbers); i++)
        if (!strcmp(term, numbers[i].name))
            return take_number(parser, term, numbers[i].value);
    return fail(parser, memory_format("unknown term '%s'; the terms are name, period, freq, ldlat, "
                                      "event, umask and config",
                                      term));
}

static bool parse_terms(struct parser *parser, struct listed_event *listed) {
    struct raw_code raw = {0};
    while (!accept(parser, '/')) {
        if (!*parser->at)
            return fail(parser, memory_format("a closing '/' is missing in '%s'", parser->text));
        char *term = take_word(parser);
        bool good = parse_term(parser, listed, term, &raw);
        free(term);
        if (!good)
            return false;
        accept(parser, ',');
    }
    return listed->event ||
           resolve_raw(parser, listed, raw.config | raw.unit_mask << 8 | raw.event);
}

/* Samples are always precise and only user mode is simulated, so few modifiers matter. */
static bool parse_modifiers(struct parser *parser, bool *kernel_only) {
    char *letters = take_word(parser);
    bool good = !letters[strspn(letters, MODIFIERS)];
    if (!good)
        fail(parser, memory_format("unknown modifier ':%s'", letters));
    *kernel_only = strpbrk(letters, "kh") && !strchr(letters, 'u');
    free(letters);
    return good;
}

static bool parse_event(struct parser *parser) {
    skip_spaces(parser);
    const char *start = parser->at;
    ARRAY_PUSH(parser->list, (struct listed_event){0});
    struct listed_event *listed = &ARRAY_LAST(parser->list);
    char *name = take_word(parser);
    bool has_terms = accept(parser, '/');
    bool good = (has_terms && raw_event_is_pmu(name)) || resolve(parser, listed, name);
    free(name);
    if (!good || (has_terms && !parse_terms(parser, listed)))
        return false;
    if ((accept(parser, ':') || has_terms) && !parse_modifiers(parser, &listed->kernel_only))
        return false;
    if (!listed->label)
        listed->label = memory_format("%.*s", (int)(parser->at - start), start);
    skip_spaces(parser);
    return true;
}

static bool parse_group(struct parser *parser) {
    size_t first = parser->list->count;
    do {
        if (!parse_event(parser))
            return false;
    } while (accept(parser, ','));
    if (!accept(parser, '}'))
        return fail(parser, memory_format("a closing '}' is missing in '%s'", parser->text));
    const char *modifiers = parser->at;
    bool kernel_only = false;
    if (accept(parser, ':') && !parse_modifiers(parser, &kernel_only))
        return false;
    for (size_t i = first; i < parser->list->count; i++) {
        struct listed_event *listed = &parser->list->items[i];
        if (strchr(listed->label, ':'))
            continue;
        char *label =
            memory_format("%s%.*s", listed->label, (int)(parser->at - modifiers), modifiers);
        free(listed->label);
        listed->label = label;
        listed->kernel_only |= kernel_only;
    }
    skip_spaces(parser);
    return true;
}

/* Returns NULL, or an allocated message. */
static char *parse_list(struct event_list *list, const char *text,
                        const struct guest_options *guest) {
    struct parser parser = {text, text, guest, list, NULL};
    do {
        skip_spaces(&parser);
        if (!(accept(&parser, '{') ? parse_group(&parser) : parse_event(&parser)))
            return parser.error;
    } while (accept(&parser, ','));
    return *parser.at ? memory_format("unexpected '%s' in the events '%s'", parser.at, text) : NULL;
}

void event_list_add(struct event_list *list, const char *text, const struct guest_options *guest) {
    char *error = parse_list(list, text, guest);
    if (error)
        message_fatal("%s", error);
}

void event_list_choose_model(const struct event_list *list, enum model least,
                             struct guest_options *guest) {
    if (!guest->model_given)
        guest->settings.model = least;
    ARRAY_EACH (const struct listed_event, listed, list) {
        enum model needed = quantities_model(named_event_needs(listed->event));
        if (needed <= guest->settings.model || listed->kernel_only)
            continue;
        if (guest->model_given)
            message_fatal("%s needs --model=sim or --model=detail", listed->label);
        guest->settings.model = needed;
    }
    ARRAY_EACH (const struct listed_event, listed, list) {
        if (listed->event->parts & QUANTITY_BIT(EVENT_COH) && !listed->kernel_only &&
            !guest_options_follow_data(guest))
            message_fatal("%s needs --model=sim or --model=detail, and a CPU other than valgrind",
                          listed->label);
    }
}
