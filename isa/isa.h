/* The contract between an instruction set and the rest of the runtime.
 *
 * The vm decodes a block, lets the tool plan its probes, and has it emitted. Blocks end in jumps to
 * exit stubs. When an exit is first taken, the vm has an edge emitted (predictor, call frame,
 * fetch) and patches the jump, so that code is only ever generated for paths that ran. */
#pragma once

#include "isa/check.h"
#include "isa/identity.h"
#include "isa/models/filters.h"

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __x86_64__
#include "isa/meter.h"
#include "isa/x86_64/arch.h"
#endif

/* ---- Threads ---- */

enum {
    ISA_MAX_INSTRUCTIONS = 64, /* in a block, apart from a PLT stub */
    ISA_MAX_STUB = 2,
    ISA_MAX_BLOCK = ISA_MAX_INSTRUCTIONS + ISA_MAX_STUB,
    ISA_MAX_BYTES = 256,
    ISA_MAX_ACCESSES = 2, /* of one instruction */
    ISA_MAX_LANES = 16,
    ISA_TOTAL_WORDS = 4,
    ISA_VERDICT_SHIFT = 16,
    ISA_SITE_WORD_SHIFT = 6,
    ISA_GUARD_OFFSET = 16,
    ISA_PROBE_STACK_SIZE = 1 << 16, /* lies just below struct isa_thread */
    ISA_BANK_OFFSET = 1 << 24,      /* from struct isa_thread to the tool's counters */
};

/* Running totals are packed, four 16-bit fields to a word. A poll leaves generated code when the
 * first word has a bit of the thread's guard set. */
#define ISA_FIELD_GUARDS UINT64_C(0x8000800080008000)

/* A function that removes its own arguments returns with the stack pointer up to this much higher.
 */
enum { ISA_MOST_ARGUMENT_BYTES = 512 };

/* One open call. The stack grows down, and its top is the first word of the bank. */
struct isa_frame {
    uint64_t totals[ISA_TOTAL_WORDS]; /* at entry */
    uint64_t function;                /* bank offset of a 32-bit count of open calls */
    uint64_t stack_pointer;           /* the guest's, at entry */
    uint64_t return_address;
    const void *landing; /* the generated code that a return goes to */
    uint32_t arc;        /* bank offset of a call count followed by packed costs */
    uint32_t marks;      /* the tool's; the outermost call of a function with any is settled in C */
};

struct isa_thread;
typedef void isa_hook(struct isa_thread *thread, uint64_t first, uint64_t second, uint32_t site);

/* Slow paths. They run on the probe stack with the guest's vector registers live. */
struct isa_hooks {
    isa_hook *access;     /* the first line's offset in the filter, last line */
    isa_hook *fetch;      /* unused, line */
    isa_hook *mispredict; /* of a conditional branch; neither is used */
    isa_hook *indirect;   /* branch, target */
    isa_hook *settle;     /* charge the top frame to its arc, which generated code could not */
    /* In place of the first two where generated code has done most itself: what outer_miss_data or
     * outer_miss_code gives, and the line. Data is in L1 by then, and code is not. */
    isa_hook *data_miss, *code_miss;
    const uint64_t *site_words; /* by site >> ISA_SITE_WORD_SHIFT, what they will add to */
};

/* Generated code addresses this through a segment or a reserved register. */
struct isa_thread {
    struct isa_anchor anchor;
    struct filters filters; /* so near the start that probes reach it with a short displacement */
    uint64_t totals[ISA_TOTAL_WORDS];
    struct isa_registers registers; /* the guest's, while it is outside generated code */
    uint64_t pc;
    uint64_t target;               /* of the indirect branch or return that left generated code */
    volatile uint32_t interrupted; /* a signal waits for delivery */
    bool traps_each_step;          /* the guest has asked for SIGTRAP after each instruction */
    struct isa_hooks hooks;
    uint64_t addresses[ISA_MAX_BLOCK * ISA_MAX_ACCESSES]; /* of a traced block's accesses */
    struct isa_meter meter;
    struct isa_landings landings;
};

/* It is the bank's third word, so that whoever maps the bank can raise it. */
static inline volatile uint64_t *isa_guard(struct isa_thread *thread) {
    return (uint64_t *)((char *)thread + ISA_BANK_OFFSET + ISA_GUARD_OFFSET);
}

/* Relocates the runtime itself. Nothing that uses a global pointer may run before it. */
void isa_relocate_self(void);
/* Takes the decoder library, mapped at base. Returns whether it could be linked. */
bool isa_init(uint64_t base, const void *dynamic_section);
/* What the guest is told about the processor. It must outlive the process. */
void isa_set_identity(const struct isa_identity *identity);
/* Has the instructions that read the cycle counter or a random number ask these functions instead.
 * Call it before any decoding. */
struct isa_sources {
    uint64_t (*time_stamp)(void);
    uint64_t (*random)(void);
};
void isa_replace_sources(struct isa_sources sources);
void isa_thread_init(struct isa_thread *thread);
/* Makes the thread the current one. Returns 0 or a negative errno. */
long isa_thread_install(struct isa_thread *thread);
/* Sets the registers as exec does. */
void isa_thread_start(struct isa_thread *thread, uint64_t pc, uint64_t stack_pointer);
void isa_copy_registers(struct isa_thread *to, const struct isa_thread *from);
void isa_set_thread_pointer(struct isa_thread *thread, uint64_t address);

_Noreturn void isa_switch_stack(void *stack_top, void (*function)(void *), void *argument);

/* Copies memory that may fault. Returns how many bytes were copied. */
size_t isa_copy(void *to, const void *from, size_t size);

/* ---- Decoding ---- */

enum isa_ending {
    ISA_END_NEXT, /* runs on into the next block */
    ISA_END_JUMP,
    ISA_END_BRANCH, /* conditional */
    ISA_END_CALL,
    ISA_END_INDIRECT_JUMP,
    ISA_END_INDIRECT_CALL,
    ISA_END_RETURN,
    ISA_END_SYSCALL,
    ISA_END_EMULATED, /* isa_emulate carries it out */
    ISA_END_STRING,   /* isa_string_accesses tells afterwards what it touched */
    ISA_END_GATHER,   /* likewise, isa_gather_accesses */
};

static inline bool isa_is_indirect(enum isa_ending ending) {
    return ending == ISA_END_INDIRECT_JUMP || ending == ISA_END_INDIRECT_CALL;
}

enum isa_unit { ISA_UNIT_NONE, ISA_UNIT_INTEGER, ISA_UNIT_SCALAR, ISA_UNIT_VECTOR };

struct isa_access {
    uint8_t size; /* at most one cache line */
    bool reads, writes;
};

/* A masked move notes its address and then a bit for each lane: in its two slots of the thread's
 * addresses if it is traced, and otherwise in the first two, with this in the third. */
static inline uint32_t isa_lanes(unsigned size, unsigned lane_size) {
    return size << 8 | lane_size;
}

/* What all instructions that differ only in displacement and immediate have in common. */
struct isa_traits {
    uint8_t length;
    uint8_t ending; /* enum isa_ending */
    uint8_t unit;   /* enum isa_unit */
    uint8_t flops;
    uint8_t lane_size : 4; /* of a masked move, and otherwise 0 */
    bool atomic : 1;
    bool
        prefetches : 1; /* it has no access, but a traced block notes an address as if it had one */
    uint8_t access_count; /* 0 for string instructions */
    struct isa_access accesses[ISA_MAX_ACCESSES];
};

struct isa_instruction {
    uint64_t address;
    const uint8_t *bytes;
    const struct isa_traits *traits; /* valid until isa_forget_instructions */
    uint8_t live_flags;              /* before it runs */
    uint8_t covered; /* a bit for each access whose lines other accesses of the block touch too */
};

struct isa_block {
    uint64_t address;
    uint64_t next;   /* the address after it, or that a call returns to */
    uint64_t target; /* of a direct branch */
    uint32_t size;   /* in bytes, without a stub */
    uint32_t count;
    uint32_t stub_count; /* how many of the instructions are a PLT stub's */
    enum isa_ending ending;
    bool switches_stack;                        /* it loads the stack pointer, as longjmp does */
    bool needs_flags;                           /* the condition flags matter on entry */
    uint8_t final_flags;                        /* those that are live at its end */
    const struct isa_instruction *flags_source; /* gives them again, so that none need be */
    struct isa_instruction instructions[ISA_MAX_BLOCK];
    uint8_t bytes[ISA_MAX_BYTES + 16], stub_bytes[32];
};

enum isa_decoded { ISA_DECODED, ISA_INVALID, ISA_TRUNCATED };

/* These and everything under "Emitting" need the vm's lock. */

/* Decodes from block->bytes, of which `available` are valid. */
enum isa_decoded isa_decode(struct isa_block *block, uint64_t address, size_t available);
/* If block->stub_bytes, read from block->target, are a PLT stub, makes it part of the block. */
void isa_absorb_stub(struct isa_block *block);
bool isa_is_stub(const uint8_t bytes[32]);
/* Works out which flags are live. With `precise`, all are wherever a fault may show them. */
void isa_analyse(struct isa_block *block, bool precise, bool live_at_end);
/* Whether some flag would come out of the block as it went in. */
bool isa_passes_flags_on(const struct isa_block *block);
/* Whether this code sets every flag before it reads one or branches. Reads 16 bytes beyond. */
bool isa_overwrites_flags(const uint8_t *bytes, size_t available, bool precise);
/* Finds the accesses that need no probe. */
void isa_cover_accesses(struct isa_block *block);
bool isa_decoder_full(void);
void isa_forget_instructions(void);
/* For diagnostics. Returns the instruction's length, or 0. */
size_t isa_disassemble(const uint8_t *bytes, size_t size, uint64_t address, char *text,
                       size_t text_size);

/* ---- Emitting ---- */

/* Where the guest's condition flags are. Probes overwrite the real ones. */
enum isa_flags {
    ISA_FLAGS_DEAD = 0,
    ISA_FLAGS_REAL = 1,
    ISA_FLAGS_SAVED = 2,
    ISA_FLAGS_BOTH = ISA_FLAGS_REAL | ISA_FLAGS_SAVED,
};

/* Cursors into the code cache. One block and one edge need at most ISA_CODE_RESERVE of each. */
struct isa_code {
    uint8_t *hot, *cold;
};
enum { ISA_CODE_RESERVE = 1 << 15 };

/* How much a call records. The first makes no frame, and notes only where its return will land. */
enum isa_frames { ISA_FRAMES_NONE, ISA_FRAMES_BARE, ISA_FRAMES_COUNT, ISA_FRAMES_FULL };

static inline bool isa_frames_have_costs(enum isa_frames frames) {
    return frames >= ISA_FRAMES_COUNT;
}

/* isa_run returns one of these, or the number that the vm gave to an exit. */
enum {
    ISA_EXIT_RETURN = 7,  /* a return to thread->target that did not match the top frame */
    ISA_EXIT_RESUME = 15, /* go on at thread->target */
    ISA_EXIT_FAULT = 23,
};

struct isa_block_plan {
    /* From the tool. A traced block only notes its addresses, and leaves all else to C. */
    bool traced, counts, simulates;
    bool reports_heat; /* in place of counting: its poll also leaves every so many executions */
    enum isa_frames frames;
    uint64_t first_increment; /* of the first two words of the totals */
    int32_t second_increment;
    uint32_t counter;    /* bank offset; 0 for none */
    uint32_t correction; /* bank offset of an addend to second_increment, if it simulates */
    uint32_t fetch_sites[ISA_MAX_BLOCK]; /* for the instructions that enter a line */
    uint32_t access_sites[ISA_MAX_BLOCK][ISA_MAX_ACCESSES];
    struct isa_meter_plan meter;

    /* From the vm. */
    bool checked; /* compare the guest's bytes on entry */
    bool polls;
    bool is_hot;       /* it is worth more bytes */
    uint32_t exits[2]; /* for the next address or an indirect target, and for a direct target */
    uint32_t poll_exit, stale_exit;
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

struct isa_translation {
    uint8_t *entry;
    struct isa_jump exits[2];
    uint8_t entry_flags, exit_flags; /* enum isa_flags */
    uint8_t convention;              /* the same in all blocks that are linked together */
    bool is_fixed; /* it is hot, and has no room at its entry for isa_divert_entry's jump */
    uint8_t flags_again_size; /* of code at the start of its stub that saves the flags belatedly */
};

/* Copies the routines and constants that generated code shares to the start of the cache. */
void isa_emit_routines(struct isa_code *code);
/* Says how the block is to be entered, given where its first predecessor has the flags. */
void isa_plan_entry(const struct isa_block *block, const struct isa_block_plan *plan,
                    enum isa_flags incoming, struct isa_translation *result);
/* Follows that plan. Fills in a mark for each instruction. */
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
const uint8_t *isa_emit_exit(struct isa_code *code, uint32_t exit);
/* Goes on if the indirect target is this one. Returns the jump taken otherwise. */
uint8_t *isa_emit_target_check(struct isa_edge *edge, uint64_t target, const uint8_t *otherwise);
/* Comes first on an indirect branch's edge, after any check. */
void isa_emit_flags_again(struct isa_edge *edge, const struct isa_translation *from);
/* A hash table of the targets of one branch, within reach of the code. A search looks at the entry
 * that the masked target gives, and then from that of its masked hash up to an empty one. */
struct isa_targets {
    uint64_t mask; /* for an offset in bytes; raise it only after the entries are replaced */
    struct isa_target {
        uint64_t target;
        const uint8_t *code;
    } * entries;
};
void isa_emit_target_search(struct isa_code *code, const struct isa_targets *targets,
                            const uint8_t *otherwise);
uint32_t isa_target_hash(uint64_t target);

enum isa_prediction { ISA_PREDICT_NOTHING, ISA_PREDICT_DIRECTION, ISA_PREDICT_TARGET };
/* Checks the filter if there is something to predict, and extends the history if taken. */
void isa_emit_branch(struct isa_edge *edge, enum isa_prediction prediction, uint64_t branch,
                     uint64_t target, bool taken, uint32_t site);
void isa_emit_fetch(struct isa_edge *edge, uint64_t line, uint32_t site);
void isa_emit_poll(struct isa_edge *edge, uint32_t exit);
/* Puts the flags where the target wants them. */
void isa_emit_arrival(struct isa_edge *edge);
void isa_emit_jump(struct isa_code *code, const uint8_t *to);

/* A call enters its function through a prologue that all callers share. With no prologue yet, it
 * must be emitted next. Returns the jump that follows the return, and where the call can be aimed
 * anew until it first runs. */
struct isa_jump isa_emit_call(struct isa_edge *edge, enum isa_frames frames, uint32_t arc,
                              const uint8_t *prologue, uint64_t return_address,
                              uint32_t landing_exit, uint8_t **aim);
void isa_aim_call(uint8_t *aim, const uint8_t *prologue);
/* Likewise for a jump to a function's entry. It goes on at `plain` if the stack pointer is not the
 * top frame's, and also, counting the call, if the function is already open. */
void isa_emit_tail_call(struct isa_edge *edge, enum isa_frames frames, uint32_t arc,
                        uint32_t function, const uint8_t *prologue, const uint8_t *plain);
void isa_emit_prologue(struct isa_edge *edge, enum isa_frames frames, uint32_t function);
/* Leaves if the top frame is below the word at this bank offset. */
void isa_emit_depth_check(struct isa_edge *edge, uint32_t floor, uint32_t exit);

/* For ISA_FRAMES_NONE. A return that finds a wrong landing, or none, takes ISA_EXIT_RETURN. */
void isa_forget_landings(struct isa_thread *thread);
void isa_note_call(struct isa_thread *thread);

/* Landings for frames that C pushes. */
const void *isa_resume_landing(void);
const void *isa_tail_landing(enum isa_frames frames);

void isa_patch_jump(uint8_t *site, const uint8_t *to);
/* If the exit's jump is, or can be made, the last thing emitted, takes it back so that the edge
 * can follow in line, and returns true. No other thread may be running. */
bool isa_fall_through(struct isa_code *code, struct isa_translation *translation, unsigned exit,
                      bool keep_jump);
/* Likewise for any jump. */
bool isa_drop_jump(struct isa_code *code, struct isa_jump *jump);
/* Overwrites a block's entry with a jump, keeping what was there; and undoes that. */
void isa_divert_entry(uint8_t *entry, const uint8_t *to, uint8_t saved[8]);
void isa_restore_entry(uint8_t *entry, const uint8_t saved[8]);

/* ---- Running ---- */

/* Runs generated code until it takes an exit. */
uint32_t isa_run(struct isa_thread *thread, const struct isa_translation *translation);
/* Completes the registers after an exit, given where the flags were. */
void isa_recover_flags(struct isa_thread *thread, enum isa_flags flags);

struct isa_signal;
enum isa_emulated { ISA_EMULATED, ISA_FAULTED, ISA_UNSUPPORTED };
/* Carries out the instruction, with thread->pc already past it. */
enum isa_emulated isa_emulate(struct isa_thread *thread, const struct isa_traits *instruction,
                              struct isa_signal *fault);

/* A run of elements that a string instruction went through, from its lowest address. */
struct isa_run_of_accesses {
    uint64_t address, count;
    struct isa_access element;
};
unsigned isa_string_accesses(const struct isa_thread *thread, const struct isa_traits *instruction,
                             struct isa_run_of_accesses runs[ISA_MAX_ACCESSES]);
/* The addresses of the active lanes, for a block that simulates or is traced. */
unsigned isa_gather_accesses(const struct isa_thread *thread, const struct isa_traits *instruction,
                             uint64_t addresses[ISA_MAX_LANES]);

/* ---- System calls ---- */

struct isa_call {
    long number;
    uint64_t arguments[6];
};

#define ISA_NOT_STARTED (-512L) /* ERESTARTSYS, which the kernel never returns */

void isa_read_call(const struct isa_thread *thread, struct isa_call *call);
void isa_finish_call(struct isa_thread *thread, long result);
/* Makes the call unless a signal waits or arrives first, or the kernel wants it restarted. */
long isa_guest_call(const struct isa_call *call);
/* Answers the calls that concern this architecture's registers. Returns whether it did. */
bool isa_answer_call(struct isa_thread *thread, const struct isa_call *call, long *result);
/* Code to run in place of an entry that the kernel carries out without an instruction, or 0. */
uint64_t isa_kernel_entry_stand_in(uint64_t address);
/* Makes a clone call whose child has a new stack, and runs function(argument) in the child. */
long isa_clone(const struct isa_call *call, void (*function)(void *), void *argument);
/* Clears *in_use and makes the exit call, without touching memory in between. */
_Noreturn void isa_exit_thread(volatile uint32_t *in_use, const struct isa_call *call);

/* ---- Signals ---- */

/* The kernel's struct sigaction. */
struct isa_action {
    uint64_t handler, flags, restorer, mask;
};

struct isa_signal {
    siginfo_t info;
    uint64_t mask; /* in force when it arrived, and restored when its handler returns */
    struct isa_fault_details details;
};

/* Returns 0 or a negative errno. */
long isa_install_handler(int number, void (*handler)(int, siginfo_t *, void *), uint64_t flags);

/* These run in the host's signal handler, on its context. */
void isa_context_entered(const void *context); /* before all else */
const uint8_t *isa_context_pc(const void *context);
uint64_t *isa_context_mask(void *context);
void isa_context_details(const void *context, struct isa_signal *signal);
bool isa_context_abandon_copy(void *context);
void isa_context_abandon_call(void *context);
bool isa_context_after_call(const void *context);
void isa_context_leave_code(struct isa_thread *thread, void *context);

/* Whether the signal is reported after its instruction has retired. */
bool isa_is_trap(const siginfo_t *info);
void isa_recover_fault(struct isa_thread *thread, struct isa_mark mark);
/* The signal that fetching from the address raises, or an invalid instruction or a step there. */
void isa_describe_fault(struct isa_signal *signal, int number, int code, uint64_t address);

/* Builds the kernel's frame below stack_top and enters the handler. False if it does not fit. */
bool isa_enter_handler(struct isa_thread *thread, const struct isa_signal *signal,
                       const struct isa_action *action, uint64_t stack_top,
                       const stack_t *alternate_stack);
/* Undoes that, from the frame as the handler left it. False if it is unreadable. */
bool isa_leave_handler(struct isa_thread *thread, uint64_t *mask, stack_t *alternate_stack);
/* For testing: does both, on a stack of its own. */
bool isa_rehearse_signal(struct isa_thread *thread, const struct isa_signal *signal);
