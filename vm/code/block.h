/* A translated block, and a transfer of control out of one. */
#pragma once

#include "isa/isa.h"

/* Code that counts polls at least once in each aligned range of this many bytes. */
enum { VM_POLL_SPAN = 4096 };

struct vm_place {
    uint64_t address;
    uint32_t module; /* for code that has no file, see tool_jit_module */
};

/* The tool may have a block translated in several ways, and numbers them below this. */
enum { VM_VARIANTS = 5 };
/* Added to one of those for a block of a single instruction, which the tool must have traced. */
enum { VM_STEPPED = 1 << 7 };

struct vm_block {
    uint64_t address;
    uint32_t hash_next, page_next; /* see cache.c */
    uint8_t variant;
    uint8_t ending; /* enum isa_ending */
    uint8_t count, stub_count;
    bool traced : 1, watches_accesses : 1, checked : 1, switches_stack : 1;
    bool binds_lazily : 1; /* part of a PLT's path to the dynamic linker */
    bool diverted : 1;     /* its source may have changed, so its entry leaves generated code */
    bool changed : 1;      /* its check has failed */
    bool is_watched : 1;   /* the tool wants to see each call to it, so none is linked */
    bool counts : 1, polls : 1;
    bool is_in_tree : 1, is_copied : 1;
    bool is_copy : 1;        /* in a tree, where no search finds it */
    bool has_called_jit : 1; /* see struct vm_transfer */
    uint8_t linked : 2;      /* a bit for each exit that has been */
    uint8_t layout : 4;      /* which one placed it, or 0; see layout.h */
    uint8_t last_offset;     /* of the last instruction, a stub's aside */
    uint16_t size;
    uint16_t prologue_size; /* up to where a tail call that needs no frame joins it */
    uint32_t id;            /* the tool's, shared by all translations of the same code */
    uint32_t module;
    uint32_t function;      /* the tool's, once it has a prologue */
    uint32_t function_size; /* if a function starts here */
    uint32_t original;      /* see cache_original */
    uint64_t target;        /* of a direct branch, or the stub's address */
    struct isa_translation code;
    const struct isa_traits *last;
    union {
        void *tool_data;        /* which a block lacks if it could be in a tree */
        struct tree_node *node; /* if is_in_tree; see tree.h */
        uint64_t copied_heat;   /* if is_copied: the executions that its copies should take over */
    };
    union {
        struct {
            const uint8_t *prologue;
            struct indirect_site *site;
        };
        struct vm_block *followers[2]; /* of a traced block, as last seen at each exit */
    };
    struct isa_mark marks[]; /* and after them, vm_stub_offsets */
};

/* What only a checked block needs, since no other comes back once it has been diverted. It lies
 * just before the block. */
struct vm_checked {
    const uint8_t *stale_stub;
    struct vm_caller *callers; /* see renaming.h */
    uint8_t entry_bytes[8];    /* while diverted */
};

static inline struct vm_checked *vm_checked(struct vm_block *block) {
    RUNTIME_CHECK(block->checked);
    return (struct vm_checked *)block - 1;
}

/* A JIT's code has no symbols to say where its functions start. So the tool looks at the stack when
 * a jump arrives there, and says whether the jump is a call. */
enum vm_jit_call {
    VM_NO_JIT_CALL,
    VM_JIT_TAIL_CALL, /* the stack is as on entry, which generated code can test */
    VM_JIT_OTHER_CALL,
};

struct vm_transfer {
    enum isa_ending ending;
    bool taken;        /* false for a conditional branch that was not, or no branch at all */
    bool needs_lookup; /* it may leave calls, or it binds a symbol, so it is not linked */
    enum vm_jit_call jit_call : 8;
    bool has_called_jit; /* this jump has been linked as a tail call before */
    bool from_lazy_stub, loads_stack_pointer;
    bool is_indirect_branch; /* to the processor, for which a retpoline is a return */
    uint32_t from;           /* the block's id */
    struct vm_place site;    /* the instruction that a call is charged to */
    uint64_t branch;         /* the same, or the stub's jump */
    uint64_t end;            /* the address after that */
    uint64_t next;           /* the address after the site */
    uint64_t target;
};

/* A hash that keeps neighbours together, so that a small program touches little of a table. */
static inline uint32_t vm_address_slot(uint64_t address, unsigned bits) {
    return ((address >> 4) + (address >> (bits + 4)) * 40503) % (1U << bits);
}

/* Only a block that checks its own source can come back once it has been diverted. */
static inline bool vm_is_dead(const struct vm_block *block) {
    return block->diverted && !block->checked;
}

static inline bool vm_is_call(const struct vm_transfer *transfer) {
    return transfer->ending == ISA_END_CALL || transfer->ending == ISA_END_INDIRECT_CALL;
}

/* A jump to the start of another function. It is a call if the stack is as on entry. */
static inline bool vm_may_be_tail_call(const struct vm_transfer *transfer,
                                       const struct vm_block *to) {
    if (transfer->jit_call)
        return true;
    return to->function_size && transfer->taken && !vm_is_call(transfer) &&
           transfer->ending != ISA_END_RETURN &&
           transfer->site.address - to->address >= to->function_size;
}

/* A stub may jump about, so each of its instructions has its distance from the block's target. */
static inline int32_t *vm_stub_offsets(const struct vm_block *block) {
    _Static_assert(sizeof *block->marks % sizeof(int32_t) == 0, "they are aligned");
    return (int32_t *)(block->marks + block->count);
}

/* The guest address of one of the block's instructions, or with index == count, of its end. */
static inline uint64_t vm_instruction_address(const struct vm_block *block, unsigned index) {
    unsigned own = block->count - block->stub_count;
    if (block->stub_count && index == block->count)
        return block->target + vm_stub_offsets(block)[block->stub_count - 1] + block->last->length;
    if (block->stub_count && index >= own)
        return block->target + vm_stub_offsets(block)[index - own];
    uint64_t address = block->address;
    for (unsigned i = 0; i < index; i++)
        address += block->marks[i].length;
    return address;
}

/* The exit is 1 for a direct branch that was taken, and otherwise 0. */
static inline void vm_describe_transfer(struct vm_transfer *transfer, const struct vm_block *block,
                                        unsigned exit, uint64_t indirect_target) {
    enum isa_ending ending = block->ending;
    bool is_computed = isa_is_indirect(ending) || ending == ISA_END_RETURN;
    uint64_t next = block->address + block->size;
    uint64_t end = block->stub_count ? vm_instruction_address(block, block->count) : next;
    *transfer = (struct vm_transfer){
        .ending = ending,
        .taken = is_computed || exit,
        .needs_lookup =
            ending == ISA_END_INDIRECT_JUMP && (block->switches_stack || block->binds_lazily),
        .from_lazy_stub = block->binds_lazily,
        .loads_stack_pointer = block->switches_stack,
        .is_indirect_branch = isa_is_indirect(block->last->ending),
        .has_called_jit = block->has_called_jit,
        .from = block->id,
        .site = {block->address + block->last_offset, block->module},
        .branch = end - block->last->length,
        .end = end,
        .next = next,
        .target = is_computed ? indirect_target
                  : exit      ? block->target
                              : next,
    };
}

/* If not, the dispatcher has work to do each time that the block ends. */
static inline bool vm_can_be_linked(const struct vm_block *block,
                                    const struct vm_transfer *transfer) {
    return !block->traced && !transfer->needs_lookup && transfer->jit_call != VM_JIT_OTHER_CALL &&
           (block->ending < ISA_END_RETURN ||
            (block->ending == ISA_END_GATHER && !block->watches_accesses));
}
