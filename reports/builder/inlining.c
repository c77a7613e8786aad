/* One sweep in order of address takes the rows of inlined code from their hosts, and sums them for
 * each copy of an inlined function. Once the copies have names, the rows are dealt out to them.
 * Each function thus gets its rows in order, and they need no sorting. */
#include "reports/builder/inlining.h"

#include "reports/base/helper.h"
#include "reports/base/sort.h"
#include "reports/builder/inlined_copies.h"
#include "reports/inlined.h"

#include <string.h>

enum { MANY_ROWS = 50000 }; /* worth a second thread */

/* The rows of one host in one range of addresses. A function's cold part is another stretch. */
struct stretch {
    uint64_t start;
    struct symbols *symbols; /* NULL if the object has no inlined code */
    uint32_t host;
    uint32_t first_cost, end_cost, first_call, end_call;
    uint32_t end_copy; /* its copies follow those of the stretch before */
};

struct inlining {
    struct profile *profile;
    struct profile_part *part;
    struct copies copies;
    ARRAY(struct stretch) stretches;
    struct map originals, files;

    /* Until the copies have names, costs refer to copy n as the function first_copy + n. */
    uint32_t first_copy;
    uint32_t *callers; /* likewise, for each real call, which copies_name needs as it is */

    /* The state of the sweep within a stretch. */
    const struct stretch *stretch;
    uint32_t stretch_copy;         /* its first */
    ARRAY(uint32_t) copy_of_call;  /* by the table's numbers; see known_copy */
    ARRAY(uint32_t) call_of_copy;  /* from stretch_copy on */
    ARRAY(uint64_t) sums;          /* likewise, with one for each event */
    ARRAY(uint32_t) unknown_calls; /* room for copy_of */
};

static struct symbols *symbols_of(const inlining_objects *objects, uint32_t path) {
    ARRAY_EACH (const struct object_symbols, object, objects) {
        if (object->path == path)
            return object->symbols;
    }
    return NULL;
}

static void cut_into_stretches(struct inlining *inlining, const inlining_objects *objects) {
    const struct profile_part *part = inlining->part;
    const struct profile_cost *costs = part->costs.items;
    const struct profile_call *calls = part->calls.items;
    for (uint32_t cost = 0, call = 0; cost < part->costs.count || call < part->calls.count;) {
        struct stretch next = {.host = UINT32_MAX, .first_cost = cost, .first_call = call};
        if (cost < part->costs.count) {
            next.host = costs[cost].function;
            next.start = costs[cost].position.address;
        }
        if (call < part->calls.count &&
            (calls[call].caller != next.host ? calls[call].caller < next.host
                                             : calls[call].site.address < next.start)) {
            next.host = calls[call].caller;
            next.start = calls[call].site.address;
        }
        struct symbols *symbols =
            symbols_of(objects, inlining->profile->functions.items[next.host].object);
        next.symbols = symbols;
        uint64_t last = symbols ? symbols_function(symbols, next.start).end - 1 : UINT64_MAX;
        last = last > next.start ? last : next.start;
        while (cost < part->costs.count && costs[cost].function == next.host &&
               costs[cost].position.address <= last)
            cost++;
        while (call < part->calls.count && calls[call].caller == next.host &&
               calls[call].site.address <= last)
            call++;
        next.end_cost = cost;
        next.end_call = call;
        ARRAY_PUSH(&inlining->stretches, next);
    }
    ARRAY_SORT_BY_KEY(&inlining->stretches);
}

static uint32_t file_string(struct inlining *inlining, uint32_t file) {
    const struct symbols *symbols = inlining->stretch->symbols;
    uint32_t string = map_get(&inlining->files, (uintptr_t)symbols, file);
    if (string == MAP_ABSENT) {
        string = profile_string(inlining->profile, symbols_inlined_text(symbols, file));
        map_set(&inlining->files, (uintptr_t)symbols, file, string);
    }
    return string;
}

static uint32_t original_of(struct inlining *inlining, const struct inlined_call *call) {
    const struct symbols *symbols = inlining->stretch->symbols;
    uint32_t index =
        map_intern(&inlining->originals, (uintptr_t)symbols,
                   (uint64_t)call->name << 32 | (call->is_inferred ? 0 : call->own_file),
                   (uint32_t)inlining->copies.originals.count);
    if (index == inlining->copies.originals.count)
        ARRAY_PUSH(&inlining->copies.originals,
                   (struct original){symbols_inlined_text(symbols, call->name),
                                     file_string(inlining, call->own_file), call->own_line});
    return index;
}

/* Returns NO_COPY unless the call has a copy in this stretch. What earlier stretches left in
 * copy_of_call is never cleared, so an entry counts only if the copy leads back to it. */
static inline uint32_t known_copy(const struct inlining *inlining, uint32_t call) {
    if (call >= inlining->copy_of_call.count)
        return NO_COPY;
    uint32_t index = inlining->copy_of_call.items[call];
    return index < inlining->call_of_copy.count && inlining->call_of_copy.items[index] == call
               ? inlining->stretch_copy + index
               : NO_COPY;
}

static uint32_t add_copy(struct inlining *inlining, uint32_t number, uint32_t outer,
                         uint64_t address) {
    struct inlined_call call = symbols_inlined_call(inlining->stretch->symbols, number);
    uint32_t copy = (uint32_t)inlining->copies.all.count, host = inlining->stretch->host;
    uint32_t original = original_of(inlining, &call);
    struct profile_position site = {address, file_string(inlining, call.file), call.line};
    ARRAY_PUSH(&inlining->copies.all, (struct copy){site, original, host, outer, 0, 0});
    while (inlining->copy_of_call.count <= number)
        ARRAY_PUSH(&inlining->copy_of_call, 0);
    inlining->copy_of_call.items[number] = (uint32_t)inlining->call_of_copy.count;
    ARRAY_PUSH(&inlining->call_of_copy, number);
    size_t width = inlining->profile->event_count;
    ARRAY_RESERVE(&inlining->sums, width);
    memset(inlining->sums.items + inlining->sums.count, 0, width * sizeof(uint64_t));
    inlining->sums.count += width;
    return copy;
}

/* Adds the copies that are new at this address, the outermost first. */
static uint32_t copy_of(struct inlining *inlining, uint32_t call, uint64_t address) {
    uint32_t copy = NO_COPY;
    for (; call && (copy = known_copy(inlining, call)) == NO_COPY;
         call = symbols_inlined_call(inlining->stretch->symbols, call).outer)
        ARRAY_PUSH(&inlining->unknown_calls, call);
    while (inlining->unknown_calls.count)
        copy = add_copy(inlining, inlining->unknown_calls.items[--inlining->unknown_calls.count],
                        copy, address);
    return copy;
}

static uint64_t *sums_of(const struct inlining *inlining, uint32_t copy) {
    return inlining->sums.items + (copy - inlining->stretch_copy) * inlining->profile->event_count;
}

/* Takes the rows from the stretch's first ones up to an address. */
static void take_rows(struct inlining *inlining, struct stretch *rest, uint32_t copy,
                      uint64_t last) {
    const struct profile *profile = inlining->profile;
    struct profile_cost *costs = inlining->part->costs.items;
    const struct profile_call *calls = inlining->part->calls.items;
    uint64_t *sums = copy == NO_COPY ? NULL : sums_of(inlining, copy);
    uint32_t i = rest->first_cost;
    for (; i < rest->end_cost && costs[i].position.address <= last; i++) {
        if (!sums)
            continue;
        packed_add(profile_packed(profile, costs[i].values), sums);
        costs[i].function = inlining->first_copy + copy;
    }
    rest->first_cost = i;
    for (i = rest->first_call; i < rest->end_call && calls[i].site.address <= last; i++) {
        inlining->callers[i] = sums ? inlining->first_copy + copy : calls[i].caller;
        if (!sums)
            continue;
        packed_add(profile_packed(profile, calls[i].values), sums);
        ARRAY_PUSH(&inlining->copies.calls, (struct copy_call){copy, calls[i].callee});
    }
    rest->first_call = i;
}

/* An inner copy comes after its outer one, so going backwards completes each sum in time. */
static void close_copies(struct inlining *inlining) {
    for (uint32_t i = (uint32_t)inlining->copies.all.count; i-- > inlining->stretch_copy;) {
        struct copy *copy = &inlining->copies.all.items[i];
        const uint64_t *sums = sums_of(inlining, i);
        copy->values = profile_pack(inlining->profile, sums);
        uint64_t *outer = copy->outer == NO_COPY ? NULL : sums_of(inlining, copy->outer);
        for (size_t event = 0; outer && event < inlining->profile->event_count; event++)
            outer[event] += sums[event];
    }
    inlining->call_of_copy.count = inlining->sums.count = 0;
}

static void sweep(struct inlining *inlining, const struct stretch *stretch) {
    const struct profile_part *part = inlining->part;
    inlining->stretch = stretch;
    inlining->stretch_copy = (uint32_t)inlining->copies.all.count;
    struct stretch rest = *stretch;
    if (!stretch->symbols) {
        rest.first_cost = rest.end_cost;
        take_rows(inlining, &rest, NO_COPY, UINT64_MAX);
        return;
    }
    struct address_rows rows = symbols_inlined_rows(stretch->symbols, stretch->start);
    struct address_row row = {0};
    while (rest.first_cost < rest.end_cost || rest.first_call < rest.end_call) {
        uint64_t address = UINT64_MAX;
        if (rest.first_cost < rest.end_cost)
            address = part->costs.items[rest.first_cost].position.address;
        if (rest.first_call < rest.end_call &&
            part->calls.items[rest.first_call].site.address < address)
            address = part->calls.items[rest.first_call].site.address;
        address_rows_advance(&rows, address, &row);
        uint64_t end = address_rows_change(&rows);
        take_rows(inlining, &rest, copy_of(inlining, row.call, address),
                  end > address ? end - 1 : address);
    }
    close_copies(inlining);
}

static uint32_t named(const struct inlining *inlining, uint32_t function) {
    return function < inlining->first_copy
               ? function
               : inlining->copies.all.items[function - inlining->first_copy].function;
}

/* Turns the number of each function's rows into the place of its first. */
static void make_places(uint32_t *counts, size_t function_count) {
    for (size_t i = 0, first = 0; i < function_count; i++) {
        uint32_t count = counts[i];
        counts[i] = (uint32_t)first;
        first += count;
    }
}

/* The rows of real functions close up, and those of inlined ones follow them. */
static void deal_costs(void *context) {
    const struct inlining *inlining = context;
    struct profile_part *part = inlining->part;
    struct profile_cost *costs = part->costs.items;
    size_t moved_count = 0, kept = 0, function_count = inlining->profile->functions.count;
    uint32_t *places = memory_allocate(function_count, sizeof *places);
    ARRAY_EACH (const struct profile_cost, cost, &part->costs) {
        if (cost->function >= inlining->first_copy) {
            places[named(inlining, cost->function)]++;
            moved_count++;
        }
    }
    make_places(places, function_count);
    struct profile_cost *moved = memory_resize(NULL, moved_count, sizeof *moved);
    ARRAY_EACH (const struct stretch, stretch, &inlining->stretches) {
        for (uint32_t i = stretch->first_cost; stretch->symbols && i < stretch->end_cost; i++) {
            if (costs[i].function < inlining->first_copy)
                continue;
            uint32_t function = named(inlining, costs[i].function);
            moved[places[function]++] =
                (struct profile_cost){costs[i].position, function, costs[i].values};
        }
    }
    ARRAY_EACH (const struct profile_cost, cost, &part->costs) {
        costs[kept] = *cost;
        kept += cost->function < inlining->first_copy;
    }
    if (moved_count)
        memcpy(costs + kept, moved, moved_count * sizeof *moved);
    free(moved);
    free(places);
}

static uint32_t caller_of(const struct inlining *inlining, const struct copy *copy) {
    return copy->outer == NO_COPY ? copy->host : inlining->copies.all.items[copy->outer].function;
}

static struct profile_call call_into(const struct inlining *inlining, const struct copy *copy) {
    const struct original *callee = &inlining->copies.originals.items[copy->original];
    return (struct profile_call){.site = copy->site,
                                 .target = {copy->site.address, callee->file, callee->line},
                                 .caller = caller_of(inlining, copy),
                                 .callee = copy->function,
                                 .values = copy->values};
}

/* Each caller gets its real calls and its calls into copies, together in order of address. */
static void deal_calls(struct inlining *inlining) {
    struct profile_part *part = inlining->part;
    const struct copy *copies = inlining->copies.all.items;
    const struct profile_call *real = part->calls.items;
    size_t function_count = inlining->profile->functions.count;
    size_t count = part->calls.count + inlining->copies.all.count, copy = 0;
    uint32_t *places = memory_allocate(function_count, sizeof *places);
    for (size_t i = 0; i < part->calls.count; i++)
        places[inlining->callers[i] = named(inlining, inlining->callers[i])]++;
    for (size_t i = 0; i < inlining->copies.all.count; i++)
        places[caller_of(inlining, &copies[i])]++;
    make_places(places, function_count);
    struct profile_call *dealt = memory_resize(NULL, count, sizeof *dealt);
    ARRAY_EACH (const struct stretch, stretch, &inlining->stretches) {
        for (uint32_t i = stretch->first_call; i < stretch->end_call || copy < stretch->end_copy;) {
            if (copy < stretch->end_copy &&
                (i == stretch->end_call || copies[copy].site.address <= real[i].site.address)) {
                struct profile_call call = call_into(inlining, &copies[copy++]);
                dealt[places[call.caller]++] = call;
            } else {
                struct profile_call *call = &dealt[places[inlining->callers[i]]++];
                *call = real[i];
                call->caller = inlining->callers[i++];
            }
        }
    }
    free(part->calls.items);
    part->calls.items = dealt;
    part->calls.count = part->calls.capacity = count;
    free(places);
}

static void choose_objects(struct profile *profile, inlining_objects *objects,
                           uint64_t instructions) {
    size_t kept = 0;
    ARRAY_EACH (const struct object_symbols, object, objects) {
        if (!symbols_is_worth_inlining(object->symbols, instructions)) {
            profile_note_not_inlined(profile, object->path);
            continue;
        }
        symbols_read_deferred(object->symbols);
        if (symbols_has_inlined(object->symbols))
            objects->items[kept++] = *object;
    }
    objects->count = kept;
}

void separate_inlined(struct profile *profile, struct profile_part *part, inlining_objects *objects,
                      uint64_t instructions) {
    choose_objects(profile, objects, instructions);
    if (!objects->count)
        return;
    struct inlining inlining = {
        .profile = profile, .part = part, .first_copy = (uint32_t)profile->functions.count};
    cut_into_stretches(&inlining, objects);
    inlining.callers = memory_resize(NULL, part->calls.count, sizeof *inlining.callers);
    ARRAY_EACH (struct stretch, stretch, &inlining.stretches) {
        sweep(&inlining, stretch);
        stretch->end_copy = (uint32_t)inlining.copies.all.count;
    }
    copies_name(&inlining.copies, profile, part);
    struct helper helper;
    helper_start_if(part->costs.count > MANY_ROWS, &helper, deal_costs, &inlining);
    deal_calls(&inlining);
    helper_wait(&helper);
    ARRAY_FREE(&inlining.copies.originals);
    ARRAY_FREE(&inlining.copies.all);
    ARRAY_FREE(&inlining.copies.calls);
    ARRAY_FREE(&inlining.stretches);
    free(inlining.callers);
    ARRAY_FREE(&inlining.copy_of_call);
    ARRAY_FREE(&inlining.call_of_copy);
    ARRAY_FREE(&inlining.sums);
    ARRAY_FREE(&inlining.unknown_calls);
    map_free(&inlining.originals);
    map_free(&inlining.files);
    profile_normalize(profile, part);
}
