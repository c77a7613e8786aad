/* Single-stepping on AArch64: registers, breakpoints and the kinds of instruction.
 *
 * Every stop clears the core's exclusive monitor, so a stepped store-exclusive would fail for ever.
 * The tracer therefore carries out exclusive loads and stores itself. */
#include "isa/host/step.h"

#include "isa/aarch64/host/flow.h"
#include "isa/aarch64/kernel/features.h"

#include <asm/ptrace.h>
#include <elf.h>
#include <errno.h>
#include <stddef.h>
#include <sys/auxv.h>
#include <sys/ptrace.h>
#include <sys/uio.h>

enum {
    /* The kernel's private results for an interrupted call: ERESTARTSYS to ERESTART_RESTARTBLOCK.
     */
    FIRST_RESTART_ERROR = 512,
    LAST_RESTART_ERROR = 516,
    CALL_NUMBER = 8,
    LINK = 30,
    ZERO_OR_STACK = 31,
};

/* The top byte of a data address is ignored, and so are the bits of a code address's signature. */
#define DATA_ADDRESS_BITS (UINT64_MAX >> 8)
#define CODE_ADDRESS_BITS (UINT64_MAX >> 16)

static bool transfer(int request, pid_t thread, long set, void *values, size_t size) {
    return ptrace(request, thread, set, &(struct iovec){values, size}) == 0;
}

static bool read_registers(pid_t thread, struct user_pt_regs *registers) {
    return transfer(PTRACE_GETREGSET, thread, NT_PRSTATUS, registers, sizeof *registers);
}

static bool go_on_after(pid_t thread, struct user_pt_regs *registers) {
    registers->pc += WORD_SIZE;
    return transfer(PTRACE_SETREGSET, thread, NT_PRSTATUS, registers, sizeof *registers);
}

static bool peek(pid_t thread, uint64_t address, uint64_t *value) {
    errno = 0;
    *value = (uint64_t)ptrace(PTRACE_PEEKDATA, thread, address, NULL);
    return errno == 0;
}

/* Reads an aligned doubleword, so that the end of a mapping cuts nothing off. */
static bool read_instruction(pid_t thread, uint64_t address, uint32_t *word) {
    uint64_t both;
    bool is_read = address % WORD_SIZE == 0 && peek(thread, address & ~UINT64_C(7), &both);
    *word = is_read ? (uint32_t)(both >> 8 * (address & 7)) : 0;
    return is_read;
}

static bool is_exclusive_access(uint32_t word) {
    return (word & 0x3fa00000) == 0x08000000 || (word & 0xbfa00000) == 0x88200000;
}

static bool is_clrex(uint32_t word) {
    return (word & 0xfffff0ff) == 0xd503305f;
}

static unsigned traits_of(uint32_t word) {
    static const uint32_t READ_CTR = 0xd53b0020;
    if ((word & 0xffe0001f) == 0xd4000001)
        return STEP_SYSCALL;
    if ((word & 0xffe0001f) == 0xd4200000)
        return STEP_TRAPS;
    if ((word & 0xfffff800) == 0xd5380000 || (word & ~31U) == READ_CTR)
        return STEP_SHOWS_CPU;
    if (is_exclusive_access(word) || is_clrex(word))
        return STEP_EXCLUSIVE;
    struct word_flow flow = flow_of(word);
    switch (flow.kind) {
    case DISASSEMBLY_CONDITIONAL:
        return STEP_BRANCH | STEP_CONDITIONAL;
    case DISASSEMBLY_JUMP:
    case DISASSEMBLY_CALL:
        return flow.is_direct ? STEP_BRANCH : STEP_BRANCH | STEP_INDIRECT;
    case DISASSEMBLY_RETURN:
        return STEP_BRANCH;
    default:
        return 0;
    }
}

static bool is_in_interrupted_call(pid_t thread, const struct user_pt_regs *registers) {
    int call = -1;
    return -registers->regs[0] >= FIRST_RESTART_ERROR &&
           -registers->regs[0] <= LAST_RESTART_ERROR &&
           transfer(PTRACE_GETREGSET, thread, NT_ARM_SYSTEM_CALL, &call, sizeof call) && call >= 0;
}

bool step_locate(pid_t thread, struct step_position *position) {
    struct user_pt_regs registers;
    if (!read_registers(thread, &registers))
        return false;
    uint32_t word;
    *position = (struct step_position){
        .address = registers.pc,
        .next_address = registers.pc + WORD_SIZE,
        .traits = read_instruction(thread, registers.pc, &word) ? traits_of(word) : 0,
        .syscall = (int)registers.regs[CALL_NUMBER],
        .in_interrupted_syscall = is_in_interrupted_call(thread, &registers),
    };
    return true;
}

static uint64_t value_in(const struct user_pt_regs *registers, uint32_t field) {
    return (field & 31) == ZERO_OR_STACK ? 0 : registers->regs[field & 31];
}

static void set_value(struct user_pt_regs *registers, uint32_t field, uint64_t value) {
    if ((field & 31) != ZERO_OR_STACK)
        registers->regs[field & 31] = value;
}

bool step_run_exclusive(pid_t thread, struct step_reservation *reservation) {
    struct user_pt_regs registers;
    uint32_t word;
    if (!read_registers(thread, &registers) || !read_instruction(thread, registers.pc, &word))
        return false;
    struct step_reservation earlier = *reservation, now = {0};
    *reservation = now;
    if (is_clrex(word))
        return go_on_after(thread, &registers);

    bool is_load = word >> 22 & 1, is_pair = word >> 21 & 1;
    size_t part = (size_t)1 << (word >> 30), size = part << is_pair;
    unsigned base = word >> 5 & 31;
    now.address = (base == ZERO_OR_STACK ? registers.sp : registers.regs[base]) & DATA_ADDRESS_BITS;
    now.size = size;
    struct iovec ours = {now.bytes, size}, theirs = {(void *)now.address, size};
    if (now.address % size || process_vm_readv(thread, &ours, 1, &theirs, 1, 0) != (ssize_t)size)
        return false; /* Stepping it gives the program its fault. */

    const uint32_t fields[] = {word, word >> 10};
    bool is_undisturbed = memcmp(&earlier, &now, sizeof now) == 0;
    for (unsigned i = 0; i <= is_pair; i++) {
        uint64_t value = is_load ? 0 : value_in(&registers, fields[i]);
        if (is_load) {
            memcpy(&value, now.bytes + i * part, part);
            set_value(&registers, fields[i], value);
        } else {
            memcpy(now.bytes + i * part, &value, part);
        }
    }
    if (is_load)
        *reservation = now;
    else if (is_undisturbed && process_vm_writev(thread, &ours, 1, &theirs, 1, 0) != (ssize_t)size)
        return false;
    else
        set_value(&registers, word >> 16, !is_undisturbed);
    return go_on_after(thread, &registers);
}

bool step_show_simulated_cpu(pid_t thread, const struct step_position *position,
                             const struct isa_identity *identity) {
    struct user_pt_regs registers;
    uint32_t word;
    uint64_t value;
    isa_set_identity(identity);
    if (!read_registers(thread, &registers) ||
        !read_instruction(thread, position->address, &word) ||
        !features_read_register(word, &value))
        return false;
    set_value(&registers, word, value);
    return go_on_after(thread, &registers);
}

/* The auxiliary vector follows the count of arguments, their list and that of the environment. */
bool step_show_simulated_start(pid_t thread, const struct isa_identity *identity) {
    struct user_pt_regs registers;
    if (!read_registers(thread, &registers))
        return false;
    uint64_t at = registers.sp + sizeof at, type, value;
    for (unsigned lists = 2; lists && peek(thread, at, &value); at += sizeof at)
        lists -= !value;
    isa_set_identity(identity);
    for (; peek(thread, at, &type) && peek(thread, at + sizeof at, &value); at += 2 * sizeof at) {
        uint64_t shown = isa_filter_auxiliary(type, value);
        if (type == AT_NULL)
            return true;
        if (shown != value && ptrace(PTRACE_POKEDATA, thread, at + sizeof at, shown) != 0)
            return false;
    }
    return false;
}

const char *step_hidden_feature(unsigned index) {
    static const struct {
        const char *name;
        unsigned long type, bit;
    } features[] = {{"SVE", AT_HWCAP, 22},
                    {"GCS", AT_HWCAP, 32},
                    {"MTE", AT_HWCAP2, 18},
                    {"SME", AT_HWCAP2, 23},
                    {"MOPS", AT_HWCAP2, 43}};
    for (size_t i = 0; i < sizeof features / sizeof *features; i++)
        if (getauxval(features[i].type) >> features[i].bit & 1 && index-- == 0)
            return features[i].name;
    return NULL;
}

bool step_refuse_syscall(pid_t thread, const struct step_position *position, int error) {
    struct user_pt_regs registers;
    (void)position;
    if (!read_registers(thread, &registers))
        return false;
    registers.regs[0] = (uint64_t)-error;
    return go_on_after(thread, &registers);
}

/* The result has replaced the call's first argument, and the kernel shows a tracer no copy of that.
 * So such a call cannot be made again, and stays failed. */
bool step_retry_interrupted_syscall(pid_t thread) {
    struct user_pt_regs registers;
    return read_registers(thread, &registers);
}

bool step_return_address(pid_t thread, uint64_t *address) {
    struct user_pt_regs registers;
    bool is_read = read_registers(thread, &registers);
    *address = is_read ? registers.regs[LINK] & CODE_ADDRESS_BITS : 0;
    return is_read;
}

static bool write_first_breakpoint(pid_t thread, uint64_t address, uint32_t control) {
    struct user_hwdebug_state state = {.dbg_regs = {{.addr = address, .ctrl = control}}};
    return transfer(PTRACE_SETREGSET, thread, NT_ARM_HW_BREAK, &state,
                    offsetof(struct user_hwdebug_state, dbg_regs[1]));
}

enum { ENABLED = 1, IN_USER_MODE = 2 << 1, ALL_FOUR_BYTES = 15 << 5 };

bool step_set_breakpoint(pid_t thread, uint64_t address) {
    return write_first_breakpoint(thread, address, ALL_FOUR_BYTES | IN_USER_MODE | ENABLED);
}

bool step_clear_breakpoint(pid_t thread) {
    return write_first_breakpoint(thread, 0, ALL_FOUR_BYTES | IN_USER_MODE);
}
