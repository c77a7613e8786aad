/* Lays a function out as a table: in the order of its source, or in the order of its machine code
 * with block headings and source lines between the instructions. */
#include "tools/cli/annotate/page.h"

#include "isa/host/disassembly.h"
#include "reports/analysis/names.h"
#include "reports/base/text.h"
#include "reports/views/prose.h"
#include "reports/views/time_text.h"

#include <inttypes.h>
#include <string.h>

enum { HOT_PERCENT = 10, WARM_PERCENT = 1, LONG_FUNCTION = 150, CONTEXT_LINES = 2 };
static const double LEAST_PERCENT_IF_LONG = 0.5;

/* What shares are of. */
static uint64_t whole_cost(const struct page *page) {
    return page->shows_inclusive ? page->inclusive : page->self[0];
}

static enum terminal_style heat(const struct page *page, uint64_t cost) {
    double share = percent_of(cost, whole_cost(page));
    return share >= HOT_PERCENT    ? TERMINAL_RED
           : share >= WARM_PERCENT ? TERMINAL_YELLOW
                                   : TERMINAL_PLAIN;
}

static bool is_worth_showing(const struct page *page, uint64_t self, uint64_t inclusive) {
    return percent_of(self, whole_cost(page)) >= page->least_percent ||
           percent_of(inclusive, page->inclusive) >= page->least_percent;
}

static void add_columns(struct page *page) {
    const struct metrics *metrics = &page->analysis->metrics;
    if (page->shows_inclusive)
        table_add_column(&page->table, "Inclusive", TABLE_NUMBER, 0);
    table_add_column(&page->table, page->shows_inclusive ? "Self" : "Share", TABLE_NUMBER, 0);
    for (size_t i = 0; i < metrics->count; i++)
        table_add_column(&page->table, metrics->items[i].name, TABLE_NUMBER, i > 0);
    table_add_column(&page->table, "", TABLE_TEXT, 0);
}

/* On a narrow terminal, costs are rounded to leave more room for the code. */
static struct text_number cost_text(const struct page *page, uint64_t cost) {
    return page->is_narrow ? text_rounded(cost) : text_count(cost);
}

static struct text_number metric_text(const struct page *page, size_t metric, uint64_t cost) {
    return page->analysis->metrics.items[metric].is_duration ? text_duration(cost)
                                                             : cost_text(page, cost);
}

/* Takes ownership of the text. The row may be NULL. */
static void add_row(struct page *page, const struct hot_spot *row, enum terminal_style style,
                    char *text) {
    struct table *table = &page->table;
    table_add_row(table, style);
    if (row && page->shows_inclusive)
        table_give_cell(table,
                        memory_format("%s%s", row->is_approximate ? "~" : "",
                                      text_percent(row->inclusive[0], page->inclusive).text));
    if (row)
        table_add_cell(table,
                       row->self[0] ? text_percent(row->self[0], whole_cost(page)).text : "");
    for (size_t i = 0; row && i < page->analysis->metrics.count; i++)
        table_add_cell(table, row->self[i] ? metric_text(page, i, row->self[i]).text : ".");
    table_skip_to(table, TABLE_TEXT);
    table_give_cell(table, text);
}

/* A source listing tells call sites apart by their lines, and a machine code listing by their
 * addresses. */
static struct profile_position site_key(const struct page *page, struct profile_position site) {
    if (page->listing.instructions.count && site.address)
        return (struct profile_position){.address = site.address};
    return (struct profile_position){.file = site.file, .line = site.line};
}

static int compare_calls(const void *left, const void *right, void *page) {
    const struct profile_call *a = *(const struct profile_call *const *)left;
    const struct profile_call *b = *(const struct profile_call *const *)right;
    struct profile_position first = site_key(page, a->site), second = site_key(page, b->site);
    int order = profile_compare_positions(&first, &second);
    return order ? order : COMPARE(a->callee, b->callee);
}

static void collect_calls(struct page *page) {
    ARRAY_EACH (struct profile_part *const, part, &page->profile->parts) {
        ARRAY_EACH (const struct profile_call, call, &(*part)->calls) {
            if (page->functions[call->caller])
                ARRAY_PUSH(&page->calls, call);
        }
    }
    if (page->calls.count)
        qsort_r((void *)page->calls.items, page->calls.count, sizeof *page->calls.items,
                compare_calls, page);
}

/* Samples give no count, and the cost of a recursive call is in this listing already. */
static void add_callee(struct page *page, uint32_t callee, uint64_t count, uint64_t cost) {
    const char *name = name_shown(page->profile, page->profile->functions.items[callee].name);
    char *times = memory_format("%s call%s, ", cost_text(page, count).text, count == 1 ? "" : "s");
    char *costs = memory_format("%s %s", metric_text(page, 0, cost).text,
                                page->analysis->metrics.items[0].name);
    char *fitted = text_fit_name(name, terminal_width(page->out) / 3);
    add_row(page, NULL, TERMINAL_GREEN,
            memory_format("    -> %s (%s%s)", fitted, count ? times : "",
                          page->members[callee] ? "recursive" : costs));
    free(fitted);
    free(costs);
    free(times);
}

static void add_calls(struct page *page, struct profile_position site) {
    const struct profile_call **calls = page->calls.items;
    struct profile_call probe = {.site = site};
    const struct profile_call *wanted = &probe;
    size_t at = 0;
    for (size_t end = page->calls.count; at < end;) {
        size_t middle = (at + end) / 2;
        if (compare_calls(&calls[middle], &wanted, page) < 0)
            at = middle + 1;
        else
            end = middle;
    }
    while (at < page->calls.count) {
        uint64_t count = 0, costs[METRICS_MAX] = {0};
        size_t first = at;
        probe.callee = calls[at]->callee;
        for (; at < page->calls.count && !compare_calls(&calls[at], &wanted, page); at++) {
            count = cost_add(count, calls[at]->count);
            metrics_accumulate(&page->analysis->metrics, page->profile, calls[at]->values, costs);
        }
        if (at == first)
            return;
        add_callee(page, probe.callee, count,
                   cost_min(costs[0], page->analysis->graph.nodes[probe.callee].inclusive[0]));
    }
}

static const char *source_text(const struct page *page, uint32_t file, uint32_t line) {
    const char *text = source_file_line(source_files_get(page->annotation->sources, file), line);
    return text ? text : "";
}

static void add_source_line(struct page *page, const struct hot_spot *row, uint32_t file,
                            uint32_t line) {
    const char *text = source_text(page, file, line);
    add_row(page, row,
            row ? heat(page, (page->shows_inclusive ? row->inclusive : row->self)[0])
                : TERMINAL_DIM,
            memory_format("%5" PRIu32 "%s%s", line, *text ? "  " : "", text));
    if (row)
        add_calls(page, row->position);
}

/* Adds lines from `first` to before `end` that have no costs, as far as the file has them. */
static void add_context(struct page *page, uint32_t file, uint64_t first, uint64_t end) {
    size_t count = source_files_get(page->annotation->sources, file)->lines.count;
    for (uint64_t line = first; line < end && line <= count; line++)
        add_source_line(page, NULL, file, (uint32_t)line);
}

static const struct hot_spot *next_worth_showing(const struct page *page,
                                                 const struct hot_spot *row) {
    for (; row < page->lines.rows.items + page->lines.rows.count; row++)
        if (is_worth_showing(page, row->self[0], row->inclusive[0]))
            return row;
    return NULL;
}

/* The lines of context around a costly line stop before any other line with costs, which would
 * otherwise appear to have none. */
static void add_source_listing(struct page *page) {
    const struct hot_spot *rows = page->lines.rows.items, *previous = NULL;
    const struct hot_spot *end = rows + page->lines.rows.count;
    uint64_t next_line = 0;
    for (const struct hot_spot *row = rows; (row = next_worth_showing(page, row)); row++) {
        uint32_t file = row->position.file;
        uint64_t line = row->position.line, after = line + 1 + CONTEXT_LINES;
        uint64_t first = line > CONTEXT_LINES ? line - CONTEXT_LINES : 1;
        if (row > rows && row[-1].position.file == file)
            first = cost_max(first, row[-1].position.line + UINT64_C(1));
        if (row + 1 < end && row[1].position.file == file)
            after = cost_min(after, row[1].position.line);
        if (!previous || previous->position.file != file)
            add_row(page, NULL, TERMINAL_CYAN,
                    text_fit_path(name_shown(page->profile, file), terminal_width(page->out) / 2));
        else if (first > next_line && *source_text(page, file, (uint32_t)line))
            add_row(page, NULL, TERMINAL_DIM, memory_copy_string("  ..."));
        else
            first = cost_max(first, next_line);
        add_context(page, file, first, line);
        add_source_line(page, row, file, (uint32_t)line);
        add_context(page, file, line + 1, line ? after : 0);
        next_line = after;
        previous = row;
    }
}

static void find_blocks(struct page *page) {
    ARRAY_EACH (const struct listed_instruction, listed, &page->listing.instructions) {
        if (listed->starts_block)
            ARRAY_PUSH(&page->blocks, (struct block){.first = listed});
        struct block *block = &ARRAY_LAST(&page->blocks);
        block->end = listed + 1;
        if (listed->row) {
            block->self = cost_add(block->self, listed->row->self[0]);
            block->inclusive = cost_add(block->inclusive, listed->row->inclusive[0]);
        }
    }
}

static int compare_block(const void *address, const void *block) {
    return COMPARE(*(const uint64_t *)address, ((const struct block *)block)->first->address);
}

static char *instruction_text(const struct page *page, const struct listed_instruction *listed) {
    uint8_t bytes[DISASSEMBLY_MAX_LENGTH];
    size_t size = code_file_read(&page->code, listed->address, bytes, sizeof bytes);
    struct disassembly decoded = {.text = "?"};
    if (size)
        disassemble(page->code.disassembler, bytes, size, listed->address, &decoded);
    const struct block *target = bsearch(&listed->target, page->blocks.items, page->blocks.count,
                                         sizeof *target, compare_block);
    if (!target || !listed->target || (listed->row && listed->row->calls))
        return memory_format(" %6" PRIx64 "  %s", listed->address, decoded.text);
    return memory_format(" %6" PRIx64 "  %s (%s block %td)", listed->address, decoded.text,
                         listed->target <= listed->address ? "back to" : "to",
                         target - page->blocks.items + 1);
}

/* The instructions of one line may be scattered. The line's total is shown where it first
 * appears. */
static void add_interleaved_line(struct page *page, const struct hot_spot *instruction) {
    struct profile_position position = instruction->position;
    uint32_t index = map_get(&page->line_rows, position.file, position.line);
    map_set(&page->line_rows, position.file, position.line, MAP_ABSENT);
    const char *text = source_text(page, position.file, position.line);
    text += strspn(text, " ");
    char *heading = memory_format(
        "%s:%" PRIu32, text_base_name(name_shown(page->profile, position.file)), position.line);
    if (!page->members[instruction->function]) {
        uint32_t name = hot_spot_function(page->analysis, instruction)->name;
        char *fitted =
            text_fit_name(name_shown(page->profile, name), terminal_width(page->out) / 3);
        memory_append(&heading, " in %s", fitted);
        free(fitted);
    }
    memory_append(&heading, "%s%s", *text ? "  " : "", text);
    add_row(page, index == MAP_ABSENT ? NULL : &page->lines.rows.items[index], TERMINAL_CYAN,
            heading);
}

static void add_block(struct page *page, const struct block *block) {
    enum terminal_style style = heat(page, block->self);
    uint64_t executions = block->first->row ? block->first->row->executions : 0;
    char *times = memory_format(", run %s time%s", cost_text(page, executions).text,
                                executions == 1 ? "" : "s");
    add_row(page, NULL, style == TERMINAL_PLAIN ? TERMINAL_BOLD : style,
            memory_format("-- block %td: %s%s", block - page->blocks.items + 1,
                          text_percent(block->self, page->self[0]).text, executions ? times : ""));
    free(times);
    struct profile_position shown = {0};
    for (const struct listed_instruction *listed = block->first; listed < block->end; listed++) {
        const struct hot_spot *row = listed->row;
        if (row && row->position.line &&
            (row->position.file != shown.file || row->position.line != shown.line)) {
            shown = row->position;
            add_interleaved_line(page, row);
        }
        add_row(page, row, style, instruction_text(page, listed));
        if (row)
            add_calls(page, row->position);
    }
}

static void add_code_listing(struct page *page) {
    for (uint32_t i = 0; i < page->lines.rows.count; i++) {
        struct profile_position position = page->lines.rows.items[i].position;
        map_set(&page->line_rows, position.file, position.line, i);
    }
    find_blocks(page);
    const struct block *end = page->blocks.items + page->blocks.count;
    for (const struct block *block = page->blocks.items; block < end;) {
        const struct block *first = block;
        uint64_t skipped = 0;
        for (; block < end && !is_worth_showing(page, block->self, block->inclusive); block++)
            skipped = cost_add(skipped, block->self);
        if (block == first)
            add_block(page, block++);
        else
            add_row(page, NULL, TERMINAL_DIM,
                    memory_format("-- %td cold block%s: %s", block - first,
                                  block - first == 1 ? "" : "s",
                                  text_percent(skipped, page->self[0]).text));
    }
}

void page_print_table(struct page *page) {
    collect_calls(page);
    size_t length = cost_max(page->listing.instructions.count, page->lines.rows.count);
    page->least_percent = page->annotation->least_percent;
    if (page->least_percent < 0 && length > LONG_FUNCTION && page->inclusive)
        page->least_percent = LEAST_PERCENT_IF_LONG;

    putc('\n', page->out);
    add_columns(page);
    if (page->listing.instructions.count)
        add_code_listing(page);
    else if (page->lines.rows.count)
        add_source_listing(page);
    table_write(&page->table, page->out);
    if (page->least_percent > 0)
        print_wrapped(page->out, TERMINAL_DIM, "Code under %g%% is left out; --all shows it.",
                      page->least_percent);
}
