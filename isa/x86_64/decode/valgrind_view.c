/* The x86-64 instructions that Valgrind splits, merges or carries out through memory.
 *
 * Runs in the runtime, during translation and in the dispatcher. */
#include "isa/valgrind_view.h"

#include "isa/x86_64/decode/shape.h"

enum { TWO_BYTE_ESCAPE = 0x0f, THREE_BYTE_VEX = 0xc4, REPEAT_WHILE_EQUAL = 0xf3 };
enum { ZERO_FLAG = 1 << 6, DIRECTION_FLAG = 1 << 10 };

/* The counts are those for the state that the dynamic linker saves. */
enum { XSAVE_WRITES = 34, XRSTOR_READS = 36, XSAVE_STRIDE = 23 };

static void add(struct valgrind_view *view, enum valgrind_kind kind, unsigned size, unsigned slot) {
    view->accesses[view->access_count++] = (struct valgrind_access){kind, size, slot, 1, 0};
}

static bool is_compare_and_swap(const uint8_t *opcode) {
    return opcode[0] == TWO_BYTE_ESCAPE &&
           (opcode[1] == 0xb0 || opcode[1] == 0xb1 || opcode[1] == 0xc7);
}

static bool is_packed_fused_multiply(const uint8_t *opcode) {
    if (opcode[0] != THREE_BYTE_VEX || (opcode[1] & 31) != 2)
        return false;
    unsigned order = opcode[3] >> 4, operation = opcode[3] & 15;
    return order >= 9 && order <= 11 && operation >= 6 && (operation == 7 || operation % 2 == 0);
}

/* bt, bts, btr and btc on a register put it on the stack and work on a byte of that. */
static void view_bit_test(struct valgrind_view *view, const uint8_t *opcode, unsigned size) {
    if (opcode[0] != TWO_BYTE_ESCAPE || (opcode[1] & 0xe7) != 0xa3 || opcode[2] < 0xc0)
        return;
    add(view, VALGRIND_WRITE, size, VALGRIND_SCRATCH_SLOT);
    if (opcode[1] != 0xa3)
        add(view, VALGRIND_MODIFY, 1, VALGRIND_SCRATCH_SLOT);
    add(view, VALGRIND_READ, 1, VALGRIND_SCRATCH_SLOT);
}

struct valgrind_view isa_valgrind_view(const struct isa_instruction *instruction) {
    const struct shape *shape = shape_of(instruction->traits);
    const struct isa_traits *traits = instruction->traits;
    const uint8_t *opcode = instruction->bytes + shape->prefix_count;
    struct valgrind_view view = {.branches = traits->ending == ISA_END_STRING};
    if (traits->ending == ISA_END_STRING || traits->ending == ISA_END_GATHER)
        return view;
    if (!traits->access_count) {
        view_bit_test(&view, opcode, shape->properties & SHAPE_WIDE ? 8 : 4);
        return view;
    }
    if (traits->atomic && !is_compare_and_swap(opcode)) { /* load, compare and swap, retry */
        add(&view, VALGRIND_READ, traits->accesses[0].size, 0);
        view.branches = true;
    }
    for (unsigned slot = 0; slot < traits->access_count; slot++) {
        struct isa_access access = traits->accesses[slot];
        enum valgrind_kind written = access.reads ? VALGRIND_MODIFY : VALGRIND_WRITE;
        add(&view, access.writes ? written : VALGRIND_READ, access.size, slot);
    }

    struct valgrind_access *first = view.accesses;
    unsigned state_group =
        opcode[0] == TWO_BYTE_ESCAPE && opcode[1] == 0xae ? opcode[2] >> 3 & 7 : 0;
    if (state_group == 4) {
        *first = (struct valgrind_access){VALGRIND_WRITE, 1, 0, XSAVE_WRITES, XSAVE_STRIDE};
    } else if (state_group == 5) {
        *first = (struct valgrind_access){VALGRIND_READ, 1, 0, XRSTOR_READS, XSAVE_STRIDE};
    } else if (is_packed_fused_multiply(opcode)) {
        uint8_t lane = opcode[2] & 0x80 ? 8 : 4;
        *first = (struct valgrind_access){VALGRIND_READ, lane, 0, first->size / lane, lane};
    }
    return view;
}

struct valgrind_loop isa_valgrind_loop(const struct isa_thread *thread,
                                       const struct isa_traits *instruction) {
    const struct shape *shape = shape_of(instruction);
    const uint8_t *bytes = (const uint8_t *)&shape->key;
    uint8_t operation = bytes[shape->prefix_count] & ~1;
    bool while_equal = false, is_equal = thread->registers.flags & ZERO_FLAG;
    for (unsigned i = 0; i < shape->prefix_count; i++)
        while_equal |= bytes[i] == REPEAT_WHILE_EQUAL;

    struct valgrind_loop loop = {.compares = operation == 0xa6 || operation == 0xae};
    loop.run_count = isa_string_accesses(thread, instruction, loop.runs);
    loop.elements = loop.run_count ? loop.runs[0].count : 0;
    loop.ended_by_comparison = loop.compares && loop.elements && is_equal != while_equal;
    loop.step = (int8_t)loop.runs[0].element.size;
    if (thread->registers.flags & DIRECTION_FLAG) {
        for (unsigned i = 0; i < loop.run_count; i++)
            loop.runs[i].address += (loop.elements - 1) * loop.runs[i].element.size;
        loop.step = (int8_t)-loop.step;
    }
    if (loop.compares && loop.run_count == 2) { /* the destination is read first */
        loop.runs[0].address = thread->registers.string_start[2];
        loop.runs[1].address = thread->registers.string_start[1];
    }
    return loop;
}

/* Whether it is add or sub of a constant to rsp, by which it then moves *offset. */
static bool adjusts_stack(const struct isa_instruction *instruction, int64_t *offset) {
    enum { REX_W = 0x48, LONG_CONSTANT = 0x81, SHORT_CONSTANT = 0x83, ADD = 0xc4, SUB = 0xec };
    const uint8_t *bytes = instruction->bytes;
    if (bytes[0] != REX_W || (bytes[1] != LONG_CONSTANT && bytes[1] != SHORT_CONSTANT) ||
        (bytes[2] != ADD && bytes[2] != SUB))
        return false;
    *offset += bytes[2] == ADD ? immediate_of(instruction) : -immediate_of(instruction);
    return true;
}

bool isa_add_stack_steps(const struct isa_block *block, unsigned first, int32_t *offset) {
    int64_t moved = *offset;
    for (unsigned i = first; i < block->count; i++) {
        const struct isa_instruction *instruction = &block->instructions[i];
        const struct shape *shape = shape_of(instruction->traits);
        if (shape->traits.ending == ISA_END_EMULATED) /* it runs after the block has ended */
            break;
        if (shape->traits.ending == ISA_END_RETURN)
            moved += (int64_t)sizeof(uint64_t) + (uint16_t)immediate_of(instruction);
        else if (!(shape->registers_written & 1U << X86_RSP))
            moved += shape->stack_step;
        else if (!adjusts_stack(instruction, &moved))
            return false;
    }
    *offset = (int32_t)moved;
    return moved == *offset;
}
