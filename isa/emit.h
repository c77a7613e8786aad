/* Emitting blocks and edges, and patching them. This is part of isa.h, which defines the terms.
 * These functions need the vm's lock. */
#pragma once

#include "isa/decode.h"

/* Where the guest's condition flags are. Probes overwrite the real ones. */
enum isa_flags {
    ISA_FLAGS_DEAD = 0,
    ISA_FLAGS_REAL = 1,
    ISA_FLAGS_SAVED = 2,
    ISA_FLAGS_BOTH = ISA_FLAGS_REAL | ISA_FLAGS_SAVED,
};

/* Where the next code goes in the two halves of the code cache: `hot` for the usual path, and
 * `cold` for stubs and slow paths. One block and one edge need at most ISA_CODE_RESERVE bytes of
 * each. */
struct isa_code {
    uint8_t *hot, *cold;
    /* Room that the emitter has set aside earlier in the hot code, for constants and for jumps that
     * extend a branch's reach. It is used from `pool` up, and both are NULL to begin with. */
    uint8_t *pool, *pool_end;
};
enum { ISA_CODE_RESERVE = 1 << 15 };

/* How much a call records. NONE pushes no frame, and notes only the call's landing. BARE pushes a
 * frame without costs. COUNT also charges the first two words of the totals to the call's arc (its
 * pair of call site and function), and FULL charges all four. GAP is COUNT for code that is_in_gap.
 */
enum isa_frames {
    ISA_FRAMES_NONE,
    ISA_FRAMES_BARE,
    ISA_FRAMES_COUNT,
    ISA_FRAMES_GAP,
    ISA_FRAMES_FULL,
    ISA_FRAMES_KINDS
};

static inline bool isa_frames_have_costs(enum isa_frames frames) {
    return frames >= ISA_FRAMES_COUNT;
}

/* isa_run returns one of these, or the number that the vm gave to an exit. */
enum {
    ISA_EXIT_RETURN = 7,  /* a return to thread->target that did not match the top frame */
    ISA_EXIT_RESUME = 15, /* go on at thread->target */
    ISA_EXIT_FAULT = 23,
};

/* What a block's translation is to do besides running the guest's instructions. */
struct isa_block_plan {
    /* The tool fills in this part. A block that `counts` updates its counter and the totals, and
     * one that `simulates` also probes the caches. A traced block does neither: it only notes the
     * addresses that it accesses, and leaves the rest to C. */
    bool traced, counts, simulates;
    /* A block that does not count can still show that it is hot: it raises its counter, and its
     * poll also returns to the dispatcher once in several hundred executions. */
    bool reports_heat;
    /* Or it can take its instructions off thread->fuel. It then polls, and its poll also returns to
     * the dispatcher if that has made the fuel negative. */
    bool burns_fuel;
    /* It counts and adds its correction, and only asks of each access that is not covered whether
     * its line is followed. It always polls, and does so as if it had been counted already, so
     * that a poll stops the very block that would complete an epoch. */
    bool is_in_gap;
    bool times_strings; /* before a string instruction, keep isa_read_counter in the thread */
    enum isa_frames frames;
    uint64_t first_increment; /* what one execution adds to the first word of the totals */
    int32_t second_increment;
    uint32_t counter; /* bank offset of its count of executions; 0 for none */
    /* If the block simulates, the word at this bank offset is added to second_increment. That lets
     * the tool change the block's cost without translating it again. */
    uint32_t correction;
    uint32_t ran_mark; /* bank offset of a byte that each execution sets to 1; 0 for none */
    uint32_t fetch_sites[ISA_MAX_BLOCK]; /* for the instructions that enter a line */
    uint32_t access_sites[ISA_MAX_BLOCK][ISA_MAX_ACCESSES];
    struct isa_meter_plan meter;
    /* If these are set, a block that simulates has these probes in place of the usual ones, and no
     * correction. isa/valgrind_view.h describes them. */
    const struct plain_models *plain_models;
    const struct plain_probe *plain_probes;
    const struct isa_data_plan *data; /* more probes, or NULL; see isa/data_probes.h */

    /* The vm fills in this part. */
    bool checked; /* the guest may rewrite this code, so compare its bytes on entry */
    bool polls;
    bool is_hot; /* it runs often enough to be worth longer but faster code */
    /* The numbers that isa_run returns: exits[0] for the next address or an indirect target, and
     * exits[1] for a direct target. */
    uint32_t exits[2];
    uint32_t poll_exit, stale_exit;
    /* All zero unless ISA_HAS_TREES; see isa/trees.h. */
    struct isa_tree_plan {
        bool is_member;        /* its exits may leave registers held */
        bool is_copy;          /* one edge leads to it, and its entry is never patched */
        bool is_counted_apart; /* by an edge, before or after it */
        bool returns_inline;   /* its return ends in exits[0], as a jump does */
        uint8_t held;          /* on entry to a copy, as its predecessor left them */
    } tree;
};

/* Where an instruction's translation starts, and what a fault in it must put right. */
struct isa_mark {
    uint16_t offset;
    uint8_t length; /* of the guest's instruction */
    uint8_t state;
};

/* A jump that can be redirected while other threads run through it. */
struct isa_jump {
    uint8_t *at;
    const uint8_t *stub; /* where it goes while it is not linked */
};

/* A block's generated code, as the vm needs to know it for linking. */
struct isa_translation {
    uint8_t *entry;
    struct isa_jump exits[2];
    uint8_t entry_flags, exit_flags; /* enum isa_flags */
    /* Which registers the code reserves. Only blocks that agree on this may be linked together. */
    uint8_t convention;
    /* The entry cannot be patched: the block is hot, and no room was left there for
     * isa_divert_entry's jump. */
    bool is_fixed;
    /* If the block has a flags_source, its exit stub starts with this many bytes of code that
     * recompute the flags and save them. */
    uint8_t flags_again_size;
    /* In a tree: which of the guest's values are still in stolen registers at its exits. */
    uint8_t held;
};

/* Copies the routines and constants that generated code shares to the start of the cache. */
void isa_emit_routines(struct isa_code *code);
/* Says how the block is to be entered, given where its first predecessor has the flags. */
void isa_plan_entry(const struct isa_block *block, const struct isa_block_plan *plan,
                    enum isa_flags incoming, struct isa_translation *result);
/* Emits the block, whose entry isa_plan_entry has planned in `result`. Fills in a mark for each
 * instruction. */
void isa_emit_block(struct isa_code *code, const struct isa_block *block,
                    const struct isa_block_plan *plan, struct isa_translation *result,
                    struct isa_mark *marks);

/* An edge is a sequence of the pieces below. Each knows where the flags are, and saves them first
 * if it would destroy them and `wanted` says that the target needs them. */
struct isa_edge {
    struct isa_code *code;
    enum isa_flags flags, wanted;
};

struct isa_edge isa_begin_edge(struct isa_code *code, enum isa_flags flags,
                               const struct isa_translation *to);
/* Emits a cold stub that makes isa_run return this number. */
const uint8_t *isa_emit_exit(struct isa_code *code, uint32_t exit);
/* Emits a check that falls through if the indirect target is this one. Returns the jump that is
 * taken otherwise, so that another check can be chained to it. */
uint8_t *isa_emit_target_check(struct isa_edge *edge, uint64_t target, const uint8_t *otherwise);
/* Recomputes the flags from the block's flags_source, if the target needs them. On an indirect
 * branch's edge this must come first, after any target check. */
void isa_emit_flags_again(struct isa_edge *edge, const struct isa_translation *from);
/* A hash table of one indirect branch's targets, which must lie within reach of the code. A search
 * first tries the entry at the byte offset `target & mask`, which needs no hashing. It then probes
 * linearly from `isa_target_hash(target) & mask` until it meets an empty entry.
 *
 * The vm changes the table while other threads search it. It stores `entries` before `mask`, so a
 * search must load `mask` first, with acquire order. An entry's two words may be loaded in any
 * order, each as a whole: until `code` is the target's edge, it leads to the dispatcher. */
struct isa_targets {
    uint64_t mask;
    struct isa_target {
        uint64_t target;
        const uint8_t *code;
    } * entries;
};
void isa_emit_target_search(struct isa_code *code, const struct isa_targets *targets,
                            const uint8_t *otherwise);
uint32_t isa_target_hash(uint64_t target);

enum isa_prediction {
    ISA_PREDICT_NOTHING,
    ISA_PREDICT_DIRECTION,
    ISA_PREDICT_TARGET,
    ISA_PREDICT_PLAIN_DIRECTION, /* these two use isa/models/plain_models.h */
    ISA_PREDICT_PLAIN_TARGET,
};
/* Emits the branch predictor's part of an edge: a check of the filter if there is something to
 * predict, and an update of the history if the branch is taken. */
void isa_emit_branch(struct isa_edge *edge, enum isa_prediction prediction, uint64_t branch,
                     uint64_t target, bool taken, uint32_t site);
void isa_emit_fetch(struct isa_edge *edge, uint64_t line, uint32_t site);
void isa_emit_plain_fetch(struct isa_edge *edge, const struct plain_models *shapes,
                          uint64_t address, unsigned size, uint32_t site);
/* Adds one to the word at this bank offset. */
void isa_emit_count(struct isa_edge *edge, uint32_t counter);
void isa_emit_poll(struct isa_edge *edge, uint32_t exit);
/* Puts the flags where the target wants them. */
void isa_emit_arrival(struct isa_edge *edge);
void isa_emit_jump(struct isa_code *code, const uint8_t *to);

/* Emits a call. All callers of a function share one prologue, which pushes the rest of the frame.
 * If `prologue` is NULL, the call goes to whatever is emitted next, which must be the prologue.
 * Returns the jump at the call's landing. `*aim` is set to a place through which isa_aim_call can
 * redirect the call, as long as it has not yet run. */
struct isa_jump isa_emit_call(struct isa_edge *edge, enum isa_frames frames, uint32_t arc,
                              const uint8_t *prologue, uint64_t return_address,
                              uint32_t landing_exit, uint8_t **aim);
void isa_aim_call(uint8_t *aim, const uint8_t *prologue);
/* Emits code that goes elsewhere unless the stack pointer is the top frame's. */
void isa_emit_entry_stack_check(struct isa_edge *edge, const uint8_t *otherwise);
/* Emits a jump to a function's entry as a call. No frame is pushed, and execution goes on at
 * `plain`, in two cases: if the stack pointer is not the top frame's, as this is then no tail call;
 * and if the function is already open, in which case the call is only counted. */
void isa_emit_tail_call(struct isa_edge *edge, enum isa_frames frames, uint32_t arc,
                        uint32_t function, const uint8_t *prologue, const uint8_t *plain);
void isa_emit_prologue(struct isa_edge *edge, enum isa_frames frames, uint32_t function);
/* Emits code that takes the exit if the call stack has grown past the limit that is stored at the
 * bank offset `floor`. */
void isa_emit_depth_check(struct isa_edge *edge, uint32_t floor, uint32_t exit);

/* With ISA_FRAMES_NONE a thread keeps only a ring of landings. These empty the ring, and add an
 * entry for a call that the dispatcher made. A return that finds a wrong landing, or none, takes
 * ISA_EXIT_RETURN. */
void isa_forget_landings(struct isa_thread *thread);
void isa_note_call(struct isa_thread *thread);

/* The landings for frames that C pushes: for an ordinary call, and for a tail call. */
const void *isa_resume_landing(void);
const void *isa_tail_landing(enum isa_frames frames);

/* Makes code that has been written fit to run, on every core. The vm calls it before anything can
 * lead to that code, unless ISA_FETCH_IS_COHERENT. The functions below publish their own changes.
 * A thread that is running generated code may go on with the old jump for a while. */
void isa_publish_code(const uint8_t *start, const uint8_t *end);

void isa_patch_jump(uint8_t *site, const uint8_t *to);
/* Only with ISA_HAS_VENEERS, where a conditional branch goes by way of a plain jump. Sends it
 * straight to that jump's target if it can, for good. No other thread may be running it. */
void isa_bypass_veneer(uint8_t *site);
/* If the exit's jump is, or can be made, the last thing emitted, takes it back so that the edge
 * can follow in line, and returns true. No other thread may be running. */
bool isa_fall_through(struct isa_code *code, struct isa_translation *translation, unsigned exit,
                      bool keep_jump);
/* Takes a jump back if it is the last thing emitted, and returns whether it did. */
bool isa_drop_jump(struct isa_code *code, struct isa_jump *jump);
/* The first overwrites a block's entry with a jump and keeps the old bytes in `saved`. The second
 * puts them back. */
void isa_divert_entry(uint8_t *entry, const uint8_t *to, uint8_t saved[8]);
void isa_restore_entry(uint8_t *entry, const uint8_t saved[8]);
