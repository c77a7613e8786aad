/* Single-stepping on x86-64: registers, debug registers and the kinds of instruction. */
#include "isa/host/step.h"

#include "isa/isa.h"
#include "isa/x86_64/kernel/host_features.h"

#include <Zydis/Zydis.h>
#include <cpuid.h>
#include <errno.h>
#include <stddef.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>

enum {
    /* The kernel's private results for an interrupted call: ERESTARTSYS to ERESTART_RESTARTBLOCK.
     */
    FIRST_RESTART_ERROR = 512,
    RESTART_UNLESS_HANDLED = 514,
    LAST_RESTART_ERROR = 516,
    DEBUG_ADDRESS = 0,
    DEBUG_CONTROL = 7,
    BREAK_ON_EXECUTION = 1,
};

static bool read_registers(pid_t thread, struct user_regs_struct *registers) {
    return ptrace(PTRACE_GETREGS, thread, NULL, registers) == 0;
}

static bool read_word(pid_t thread, uint64_t address, uint64_t *word) {
    errno = 0;
    *word = (uint64_t)ptrace(PTRACE_PEEKDATA, thread, address, NULL);
    return errno == 0;
}

/* Reads by aligned words, so that the end of a mapping cuts nothing off. */
static bool decode(pid_t thread, uint64_t address, ZydisDecodedInstruction *instruction) {
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    uint64_t words[3];
    size_t skipped = address % sizeof *words;
    ZyanStatus status = ZYDIS_STATUS_NO_MORE_DATA;
    for (size_t i = 0; i < 3 && status == ZYDIS_STATUS_NO_MORE_DATA; i++) {
        if (!read_word(thread, address - skipped + i * sizeof *words, &words[i]))
            return false;
        status = ZydisDecoderDecodeInstruction(&decoder, NULL, (char *)words + skipped,
                                               (i + 1) * sizeof *words - skipped, instruction);
    }
    return ZYAN_SUCCESS(status);
}

static unsigned traits_of(const ZydisDecodedInstruction *instruction) {
    switch (instruction->mnemonic) {
    case ZYDIS_MNEMONIC_SYSCALL:
        return STEP_SYSCALL;
    case ZYDIS_MNEMONIC_CPUID:
    case ZYDIS_MNEMONIC_XGETBV:
        return STEP_SHOWS_CPU;
    case ZYDIS_MNEMONIC_RET:
        return STEP_BRANCH;
    case ZYDIS_MNEMONIC_JMP:
    case ZYDIS_MNEMONIC_CALL:
        return instruction->raw.imm[0].is_relative ? STEP_BRANCH : STEP_BRANCH | STEP_INDIRECT;
    default:
        break;
    }
    if (instruction->meta.category == ZYDIS_CATEGORY_COND_BR)
        return STEP_BRANCH | STEP_CONDITIONAL;
    const ZydisInstructionAttributes repeats =
        ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE;
    return instruction->attributes & repeats ? STEP_REPEATS : 0;
}

bool step_locate(pid_t thread, struct step_position *position) {
    struct user_regs_struct registers;
    if (!read_registers(thread, &registers))
        return false;
    *position = (struct step_position){
        .address = registers.rip,
        .syscall = (long)registers.rax,
        .in_interrupted_syscall = (long)registers.orig_rax >= 0 &&
                                  -registers.rax >= FIRST_RESTART_ERROR &&
                                  -registers.rax <= LAST_RESTART_ERROR,
    };
    ZydisDecodedInstruction instruction;
    if (decode(thread, registers.rip, &instruction)) {
        position->next_address = registers.rip + instruction.length;
        position->traits = traits_of(&instruction);
    }
    return true;
}

bool step_show_simulated_cpu(pid_t thread, const struct step_position *position,
                             const struct isa_identity *identity) {
    struct user_regs_struct registers;
    ZydisDecodedInstruction instruction;
    if (!read_registers(thread, &registers) || !decode(thread, registers.rip, &instruction))
        return false;
    isa_set_identity(identity);
    if (instruction.mnemonic == ZYDIS_MNEMONIC_CPUID) {
        struct cpuid_result answer = guest_cpuid((uint32_t)registers.rax, (uint32_t)registers.rcx);
        registers.rax = answer.eax;
        registers.rbx = answer.ebx;
        registers.rcx = answer.ecx;
        registers.rdx = answer.edx;
    } else if ((uint32_t)registers.rcx == 0 && host_cpuid(1, 0).ecx & bit_OSXSAVE) {
        registers.rax = (uint32_t)guest_xgetbv(0);
        registers.rdx = guest_xgetbv(0) >> 32;
    } else {
        return false; /* the thread's own state, or a fault */
    }
    registers.rip = position->next_address;
    return ptrace(PTRACE_SETREGS, thread, NULL, &registers) == 0;
}

bool step_show_simulated_start(pid_t thread, const struct isa_identity *identity) {
    (void)thread;
    (void)identity;
    return true; /* Programs ask CPUID, and not the auxiliary vector. */
}

bool step_run_exclusive(pid_t thread, struct step_reservation *reservation) {
    (void)thread;
    (void)reservation;
    return false; /* No instruction has that trait. */
}

const char *step_hidden_feature(unsigned index) {
    static const struct isa_identity unpinned;
    static const struct {
        const char *name;
        uint32_t subleaf; /* of leaf 7 */
        struct cpuid_result bits;
    } features[] = {
        {"SGX", 0, {.ebx = 1 << 2}},    {"HLE", 0, {.ebx = 1 << 4}},
        {"RTM", 0, {.ebx = 1 << 11}},   {"CET", 0, {.ecx = 1 << 7, .edx = 1 << 20}},
        {"UINTR", 0, {.edx = 1 << 5}},  {"AMX", 0, {.edx = 1 << 24}},
        {"AVX10", 1, {.edx = 1 << 19}}, {"APX", 1, {.edx = 1 << 21}},
    };
    isa_set_identity(&unpinned);
    for (size_t i = 0; i < sizeof features / sizeof *features && host_cpuid(0, 0).eax >= 7; i++) {
        struct cpuid_result real = host_cpuid(7, features[i].subleaf);
        struct cpuid_result shown = guest_cpuid(7, features[i].subleaf);
        struct cpuid_result bits = features[i].bits;
        bool is_hidden = (real.ebx & ~shown.ebx & bits.ebx) | (real.ecx & ~shown.ecx & bits.ecx) |
                         (real.edx & ~shown.edx & bits.edx);
        if (is_hidden && index-- == 0)
            return features[i].name;
    }
    return NULL;
}

bool step_refuse_syscall(pid_t thread, const struct step_position *position, int error) {
    struct user_regs_struct registers;
    if (!read_registers(thread, &registers))
        return false;
    registers.rax = (unsigned long long)-error;
    registers.rip = registers.rcx = position->next_address;
    registers.r11 = registers.eflags;
    return ptrace(PTRACE_SETREGS, thread, NULL, &registers) == 0;
}

bool step_retry_interrupted_syscall(pid_t thread) {
    struct user_regs_struct registers;
    if (!read_registers(thread, &registers))
        return false;
    /* A close has freed its descriptor whatever it returns. */
    if ((long)registers.orig_rax < 0 || registers.orig_rax == SYS_close || -registers.rax != EINTR)
        return true;
    registers.rax = (unsigned long long)-RESTART_UNLESS_HANDLED;
    return ptrace(PTRACE_SETREGS, thread, NULL, &registers) == 0;
}

bool step_return_address(pid_t thread, uint64_t *address) {
    struct user_regs_struct registers;
    return read_registers(thread, &registers) && read_word(thread, registers.rsp, address);
}

static bool write_debug_register(pid_t thread, size_t number, uint64_t value) {
    size_t offset = offsetof(struct user, u_debugreg) + number * sizeof value;
    /* gVisor has no debug registers, yet accepts the write. */
    return ptrace(PTRACE_POKEUSER, thread, offset, value) == 0 &&
           (uint64_t)ptrace(PTRACE_PEEKUSER, thread, offset, NULL) == value;
}

bool step_set_breakpoint(pid_t thread, uint64_t address) {
    return write_debug_register(thread, DEBUG_ADDRESS, address) &&
           write_debug_register(thread, DEBUG_CONTROL, BREAK_ON_EXECUTION);
}

bool step_clear_breakpoint(pid_t thread) {
    return write_debug_register(thread, DEBUG_CONTROL, 0);
}
