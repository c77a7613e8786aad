/* Emits the probes of isa/meter.h, under the vm's lock. Metered code is compiled C, so the
 * direction flag is clear, and a hook can be called without the checks that the slow paths of
 * routines.S make. */
#include "isa/x86_64/emit/emit_meter.h"

#include "isa/x86_64/emit/routines.h"

enum { BELOW = 2, NOT_BELOW = 3 };              /* conditions */
enum { SUBTRACT_FROM = 0x29, SUBTRACT = 0x2b }; /* opcodes */
enum { MOVE_TO_MEMORY = 0x89, MOVE_FROM_MEMORY = 0x8b };
enum { EXCLUSIVE_OR = 6 };

/* The registers that are saved around a hook. There are eight, which keeps the stack aligned. */
static const uint8_t kept_from_hooks[] = {X86_RAX, X86_RCX, X86_RDX, X86_RSI,
                                          X86_RDI, X86_R8,  X86_R9,  X86_R11};

/* The hook's arguments after the first are set up between these two. */
static uint8_t *begin_hook(uint8_t *p) {
    RUNTIME_CHECK((emitting.has_base || emitting.has_cycles) == is_stolen(X86_R8));
    p = store(p, THREAD(anchor.guest_sp), X86_RSP);
    p = load(p, X86_RSP, THREAD(anchor.self));
    for (size_t i = 0; i < sizeof kept_from_hooks; i++)
        p = push(p, kept_from_hooks[i]);
    p = store(p, THREAD(totals), X86_R11);
    if (emitting.has_cycles)
        p = store(p, THREAD(totals[1]), X86_R8);
    emitting.has_base = false; /* r8 may be an argument */
    return p;
}

static uint8_t *end_hook(uint8_t *p, struct address hook) {
    p = lea(p, X86_RDI, at(X86_RSP, 8 * sizeof kept_from_hooks));
    p = memory_form(p, DWORD, 0xff, 2, hook); /* call */
    for (size_t i = sizeof kept_from_hooks; i--;)
        p = pop(p, kept_from_hooks[i]);
    emitting.has_base = emitting.convention == X86_THROUGH_R8;
    return pop(p, X86_RSP);
}

static uint8_t *set_running(uint8_t *p, bool is_running) {
    return put(memory_form(p, DWORD, 0xc6, 0, THREAD(meter.is_running)), is_running, 1);
}

static uint8_t *switch_meter(uint8_t *p, unsigned words, bool on) {
    RUNTIME_CHECK(words >= 1 && words <= ISA_METER_WORDS);
    for (unsigned word = 0; word < words; word++) {
        struct address amount = in_thread(offsetof(struct isa_thread, meter.amounts) + 8 * word);
        unsigned total = !word ? X86_R11 : word == 1 && emitting.has_cycles ? X86_R8 : X86_R10;
        if (total == X86_R10)
            p = load(p, total, in_thread(offsetof(struct isa_thread, totals) + 8 * word));
        p = on ? memory_form(p, QWORD, SUBTRACT_FROM, total, amount) : add_to(p, amount, total);
    }
    return set_running(p, on);
}

void isa_emit_meter_start(struct isa_edge *edge, unsigned words) {
    struct isa_code *code = edge->code;
    uint8_t *p = load(switch_meter(edge_destroy_flags(edge), words, true), X86_R10, in_bank(0));
    code->hot = branch(compare(p, QWORD, THREAD(meter.floor), X86_R10), BELOW, code->cold);
    code->cold = jump(end_hook(begin_hook(code->cold), THREAD(meter.hooks.below_floor)), code->hot);
}

void isa_emit_meter_stop(struct isa_edge *edge, unsigned words) {
    edge->code->hot = switch_meter(edge_destroy_flags(edge), words, false);
}

static uint8_t *call_enter_hook(uint8_t *p, uint32_t site) {
    p = move(move(begin_hook(p), X86_RDX, X86_RSI), X86_RSI, X86_RDI);
    return end_hook(move_constant(p, X86_RCX, site), THREAD(meter.hooks.enter));
}

void isa_emit_enter_hook(struct isa_edge *edge, bool always, uint32_t site) {
    struct isa_code *code = edge->code;
    uint8_t *p = edge_destroy_flags(edge);
    if (always) {
        code->hot = call_enter_hook(p, site);
        return;
    }
    code->hot = branch(compare_constant(p, 1, THREAD(meter.is_running), 0), IF_ZERO, code->cold);
    code->cold = jump(call_enter_hook(code->cold, site), code->hot);
}

void isa_emit_owners_arc(struct isa_edge *edge, uint32_t function) {
    _Static_assert(sizeof(struct isa_arc_slot) * ISA_METER_ARCS == 1 << 16, "a 16-bit offset");
    struct isa_code *code = edge->code;
    RUNTIME_CHECK(function % 8 == 0);
    uint8_t *again = edge_destroy_flags(edge), *p = load(again, X86_R10, THREAD(meter.watch.owner));
    p = with_constant(p, QWORD, (enum arithmetic)EXCLUSIVE_OR, X86_R10, isa_function_key(function));
    p = put(p, 0xcab70f45, 4); /* movzx r9d, r10w */
    p = compare(p, QWORD, in_thread_at(X86_R9, offsetof(struct isa_thread, meter.arcs[0].key)),
                X86_R10);
    p = branch(p, IF_NOT_ZERO, code->cold);
    code->hot = memory_form(p, DWORD, MOVE_FROM_MEMORY, X86_R9,
                            in_thread_at(X86_R9, offsetof(struct isa_thread, meter.arcs[0].arc)));
    p = move_constant(begin_hook(code->cold), X86_RSI, function);
    code->cold = jump(end_hook(p, THREAD(meter.hooks.find_arc)), again);
}

uint8_t *probe_metered_return(uint8_t *p, const struct isa_block_plan *plan) {
    if (plan->meter.calls_leave)
        p = end_hook(begin_hook(p), THREAD(meter.hooks.leave));
    return switch_meter(p, plan->simulates ? ISA_METER_WORDS : 2, false);
}

/* The REX prefix of an instruction with a one-byte opcode and a ModRM byte, or 0. */
static unsigned rex_of(const struct isa_instruction *instruction) {
    const struct shape *shape = shape_of(instruction->traits);
    return shape->prefix_count ? instruction->bytes[shape->prefix_count - 1] : 0;
}

bool isa_is_watched(const struct isa_instruction *instruction, const struct isa_meter_plan *plan) {
    const struct shape *shape = shape_of(instruction->traits);
    return shape->traits.access_count == 1 && shape->traits.accesses[0].size == plan->store_size &&
           instruction->bytes[shape->prefix_count] == MOVE_TO_MEMORY &&
           shape->prefix_count == ((rex_of(instruction) & 0xf0) == 0x40) &&
           shape->operand.base < X86_NO_REGISTER && shape->operand.base != X86_RSP &&
           shape->operand.index == X86_NO_REGISTER &&
           displacement_of(instruction) == plan->store_offset;
}

static uint8_t *copy_guest_register(uint8_t *p, unsigned to, unsigned from) {
    if (!is_stolen(from))
        return move(p, to, from);
    return load(p, to, in_thread(offsetof(struct isa_thread, registers.general) + 8 * from));
}

uint8_t *probe_watched_store(uint8_t *p, struct isa_code *code, const struct isa_block_plan *plan,
                             const struct isa_instruction *instruction, unsigned index) {
    const struct shape *shape = shape_of(instruction->traits);
    unsigned base = shape->operand.base;
    unsigned value = (instruction->bytes[shape->modrm_offset] >> 3 & 7) | (rex_of(instruction) & 4)
                                                                              << 1;
    if (plan->traced) {
        size_t slot = offsetof(struct isa_thread, addresses) + 8 * index * ISA_MAX_ACCESSES;
        p = lea(copy_guest_register(p, X86_R9, base), X86_R9, at(X86_R9, plan->meter.store_offset));
        p = copy_guest_register(store(p, in_thread(slot), X86_R9), X86_R9, value);
        p = register_form(p, DWORD, MOVE_FROM_MEMORY, X86_R9, X86_R9); /* clears the upper half */
        return store(p, in_thread(slot + 8), X86_R9);
    }
    if (is_stolen(base))
        p = copy_guest_register(p, X86_R10, base);
    p = compare(p, QWORD, THREAD(meter.watch.base), is_stolen(base) ? X86_R10 : base);
    p = copy_guest_register(branch(p, IF_NOT_ZERO, code->cold), X86_R9, value);
    p = memory_form(p, DWORD, SUBTRACT, X86_R9, THREAD(meter.watch.low));
    p = memory_form(p, DWORD, 0x3b, X86_R9, THREAD(meter.watch.span)); /* cmp r9d, span */
    p = branch(p, NOT_BELOW, code->cold);

    uint8_t *cold = copy_guest_register(begin_hook(code->cold), X86_R10, value);
    cold = move(copy_guest_register(cold, X86_RSI, base), X86_RDX, X86_R10);
    cold = move_constant(cold, X86_RCX, plan->counts ? plan->first_increment : 0);
    cold = move_constant(cold, X86_R8, plan->counts ? (uint64_t)plan->second_increment : 0);
    if (plan->counts && (plan->simulates || plan->is_in_gap))
        cold = add_from(cold, X86_R8, in_bank(plan->correction));
    code->cold = jump(end_hook(cold, THREAD(meter.hooks.store)), p);
    return p;
}

uint64_t isa_named_address(const struct isa_block *block, unsigned index) {
    const struct isa_instruction *instruction = &block->instructions[index];
    const struct shape *shape = shape_of(instruction->traits);
    uint64_t next = instruction->address + shape->traits.length;
    enum isa_ending ending = shape->traits.ending;
    if (ending == ISA_END_JUMP || ending == ISA_END_BRANCH || ending == ISA_END_CALL)
        return next + immediate_of(instruction);
    if (shape->properties & SHAPE_IS_LEA && shape->operand.base == X86_RIP)
        return next + displacement_of(instruction);
    return shape->immediate_size == 4 ? immediate_of(instruction) : 0;
}
