/* Decodes the instructions that ran, and marks where blocks start. See blocks.h. */
#include "tools/cli/annotate/blocks.h"

#include "isa/host/disassembly.h"

/* If two samples of a function are further apart than this, the code between them probably belongs
 * to another function. */
enum { WIDEST_GAP = 2048 };

static struct listed_instruction decode(const struct code_file *code, uint64_t address,
                                        struct hot_spot *row) {
    struct listed_instruction listed = {address, row, .is_branch = row && row->calls};
    uint8_t bytes[DISASSEMBLY_MAX_LENGTH];
    size_t size = address ? code_file_read(code, address, bytes, sizeof bytes) : 0;
    struct disassembly decoded;
    if (size && code->disassembler->find_flow(bytes, size, address, &decoded)) {
        listed.length = (uint8_t)decoded.length;
        listed.is_branch = decoded.ends_block;
        listed.target = decoded.target;
    }
    return listed;
}

/* Sampling misses most instructions. This lists the missed ones up to the next sample, or else to
 * the end of the block. */
static void fill_gap(struct listing *listing, const struct code_file *code,
                     const struct hot_spot *row, const struct hot_spot *next) {
    uint64_t limit = row->position.address + WIDEST_GAP;
    bool is_near = next && next->position.address <= limit;
    bool is_joined = is_near && next->function == row->function;
    limit = is_near ? next->position.address : limit;
    struct listed_instruction last = ARRAY_LAST(&listing->instructions);
    while (last.length && (is_joined || !last.is_branch)) {
        last = decode(code, last.address + last.length, NULL);
        if (!last.length || last.address + last.length > limit)
            return;
        ARRAY_PUSH(&listing->instructions, last);
    }
}

static bool continues_block(const struct listed_instruction *previous,
                            const struct listed_instruction *next) {
    uint64_t distance = next->address - previous->address;
    if (previous->is_branch || !previous->address ||
        (previous->length ? distance != previous->length : distance >= DISASSEMBLY_MAX_LENGTH))
        return false;
    /* A branch to a PLT stub is also charged the stub's instructions. */
    return !previous->row || !next->row || next->is_branch ||
           previous->row->executions == next->row->executions;
}

static int compare_address(const void *key, const void *instruction) {
    uint64_t address = *(const uint64_t *)key;
    return COMPARE(address, ((const struct listed_instruction *)instruction)->address);
}

static struct listed_instruction *listing_find(const struct listing *listing, uint64_t address) {
    if (!address || !listing->instructions.count)
        return NULL;
    return bsearch(&address, listing->instructions.items, listing->instructions.count,
                   sizeof(struct listed_instruction), compare_address);
}

void listing_build(struct listing *listing, const struct analysis *analysis,
                   const struct code_file *code, struct hot_spot *rows, size_t count) {
    bool is_sampled = profile_find_event(analysis->profile, "Ir") < 0;
    *listing = (struct listing){0};
    for (size_t i = 0; i < count; i++) {
        ARRAY_PUSH(&listing->instructions, decode(code, rows[i].position.address, &rows[i]));
        if (is_sampled)
            fill_gap(listing, code, &rows[i], i + 1 < count ? &rows[i + 1] : NULL);
    }
    ARRAY_EACH (struct listed_instruction, listed, &listing->instructions) {
        listed->starts_block |=
            listed == listing->instructions.items || !continues_block(listed - 1, listed);
        struct listed_instruction *target = listing_find(listing, listed->target);
        if (target)
            target->starts_block = true;
    }
}

static void absorb(struct hot_spot *block, const struct hot_spot *row,
                   const struct analysis *analysis) {
    costs_add(block->self, row->self, analysis->metrics.count);
    costs_add(block->inclusive, row->inclusive, analysis->metrics.count);
    block->calls = cost_add(block->calls, row->calls);
    block->is_approximate |= row->is_approximate;
    block->is_shared |= row->is_shared || row->function != block->function;
    hot_spot_limit(block, analysis);
}

/* Folds instruction rows into block rows in place, overwriting only rows that have been read
 * already. */
static size_t fold_listing(const struct listing *listing, const struct analysis *analysis,
                           struct hot_spot *blocks) {
    size_t count = 0;
    struct hot_spot *block = NULL;
    const struct listed_instruction *first = listing->instructions.items;
    ARRAY_EACH (const struct listed_instruction, listed, &listing->instructions) {
        if (listed->starts_block) {
            first = listed;
            block = NULL;
        }
        if (listed->row && block) {
            absorb(block, listed->row, analysis);
        } else if (listed->row) {
            block = &blocks[count++];
            *block = *listed->row;
            block->position.address = first->address;
        }
        if (block)
            block->instruction_count = (uint32_t)(listed - first + 1);
    }
    return count;
}

void blocks_fold(struct hot_spots *spots, const struct analysis *analysis) {
    hot_spots_sort_by_position(spots, analysis);
    struct hot_spot *rows = spots->rows.items;
    size_t block_count = 0;
    for (size_t start = 0, end = 0; start < spots->rows.count; start = end) {
        uint32_t object = hot_spot_function(analysis, &rows[start])->object;
        while (end < spots->rows.count && hot_spot_function(analysis, &rows[end])->object == object)
            end++;
        struct code_file code;
        struct listing listing;
        code_file_open(&code, analysis->profile, object);
        listing_build(&listing, analysis, &code, rows + start, end - start);
        block_count += fold_listing(&listing, analysis, rows + block_count);
        ARRAY_FREE(&listing.instructions);
        code_file_close(&code);
    }
    spots->rows.count = block_count;
    spots->grouping = BY_BLOCK;
}
