/* A handler finds every register in its frame, laid out as Linux does it, and what it writes there
   is what the program goes on with. It returns through the vDSO, and can be unwound through. */
#include "tests/guests/check.h"

#include <execinfo.h>
#include <sys/auxv.h>

struct registers {
    uint64_t general[31], flags, vectors[32][2];
};

/* Loads all registers, runs brk, and stores them all again. */
void trap_with(struct registers *registers);
extern const char trap_instruction[];
asm("    .text\n"
    "    .globl trap_instruction\n"
    "trap_with:\n"
    "    sub  sp, sp, #0x100\n"
    "    .irp n, 0, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30\n"
    "    str  x\\n, [sp, #8 * \\n]\n"
    "    .endr\n"
    "    .irp n, 8, 9, 10, 11, 12, 13, 14, 15\n"
    "    str  d\\n, [sp, #8 * \\n]\n"
    "    .endr\n"
    "    .macro each_register operation\n"
    "    .irp n, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30\n"
    "    \\operation x\\n, [x0, #8 * \\n]\n"
    "    \\operation q\\n, [x0, #256 + 16 * \\n]\n"
    "    .endr\n"
    "    \\operation q0, [x0, #256]\n"
    "    \\operation q31, [x0, #256 + 16 * 31]\n"
    "    .endm\n"
    "    ldr  x1, [x0, #8 * 31]\n"
    "    msr  nzcv, x1\n"
    "    each_register ldr\n"
    "    ldr  x0, [x0]\n"
    "trap_instruction:\n"
    "    brk  #0\n"
    "    str  x0, [sp, #8]\n"
    "    ldr  x0, [sp]\n"
    "    each_register str\n"
    "    ldr  x1, [sp, #8]\n"
    "    str  x1, [x0]\n"
    "    mrs  x1, nzcv\n"
    "    str  x1, [x0, #8 * 31]\n"
    "    .irp n, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30\n"
    "    ldr  x\\n, [sp, #8 * \\n]\n"
    "    .endr\n"
    "    .irp n, 8, 9, 10, 11, 12, 13, 14, 15\n"
    "    ldr  d\\n, [sp, #8 * \\n]\n"
    "    .endr\n"
    "    add  sp, sp, #0x100\n"
    "    ret\n");

#define CONDITION_FLAGS UINT64_C(0xf0000000)
static struct registers before;

static void invert_everything(int sig, siginfo_t *info, void *context) {
    mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;
    struct fpsimd_context *vectors = (struct fpsimd_context *)machine->__reserved;
    CHECK(info->si_code == TRAP_BRKPT && info->si_addr == trap_instruction);
    CHECK(machine->pc == (uintptr_t)trap_instruction);
    CHECK(memcmp(machine->regs, before.general, sizeof before.general) == 0);
    CHECK((machine->pstate & CONDITION_FLAGS) == before.flags);
    CHECK(vectors->head.magic == FPSIMD_MAGIC && vectors->head.size == sizeof *vectors);
    CHECK(memcmp(vectors->vregs, before.vectors, sizeof before.vectors) == 0);
    /* The frame pointers lead on through a record of the interrupted code's. */
    const uint64_t *link = *(uint64_t **)__builtin_frame_address(0);
    CHECK(link[0] == before.general[29] && link[1] == before.general[30]);
    CHECK((uintptr_t)link + 16 == machine->sp);

    for (int i = 0; i < 31; i++)
        machine->regs[i] = ~machine->regs[i];
    for (int i = 0; i < 32; i++)
        vectors->vregs[i] = ~vectors->vregs[i];
    machine->pstate ^= CONDITION_FLAGS;
    machine->pc += 4;
}

static void *volatile expected_caller;

static void look_back(int sig, siginfo_t *info, void *context) {
    const uint32_t *trampoline = __builtin_return_address(0);
    CHECK(trampoline[0] == (0xd2800008 | SYS_rt_sigreturn << 5) && trampoline[1] == 0xd4000001);
    void *callers[16];
    int count = backtrace(callers, 16);
    while (count > 0 && callers[count - 1] != expected_caller)
        count--;
    CHECK(count > 2);
}

static __attribute__((noinline)) void raise_here(void) {
    expected_caller = __builtin_return_address(0);
    raise(SIGUSR1);
    expected_caller = NULL;
}

static void spoil_vectors(int sig, siginfo_t *info, void *context) {
    ((struct fpsimd_context *)((ucontext_t *)context)->uc_mcontext.__reserved)->head.magic = 0;
}

int main(void) {
    on_signal(SIGTRAP, invert_everything, 0);
    for (uint64_t round = 0; round < 16; round++) {
        uint64_t *words = (uint64_t *)&before;
        for (size_t i = 0; i < sizeof before / sizeof *words; i++)
            words[i] = (i + 1 + round * 100) * 0x9e3779b97f4a7c15;
        before.flags = round << 28;
        struct registers after = before;
        trap_with(&after);
        after.flags ^= ~CONDITION_FLAGS;
        for (size_t i = 0; i < sizeof before / sizeof *words; i++)
            CHECK(((uint64_t *)&after)[i] == ~words[i]);
    }

    backtrace((void *[1]){0}, 1); /* loads the unwinder outside a handler */
    on_signal(SIGUSR1, look_back, 0);
    raise_here();

    pid_t child = fork();
    if (!child) {
        on_signal(SIGUSR1, spoil_vectors, 0);
        raise(SIGUSR1);
        _exit(0);
    }
    int status = wait_status(child);
    CHECK(WIFSIGNALED(status) && WTERMSIG(status) == SIGSEGV);
    return 0;
}
