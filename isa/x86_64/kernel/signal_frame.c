/* Signal contexts. The isa_context_ functions run in the host's signal handler, and edit its
 * context. The rest run in the dispatcher, and build and undo the guest's signal frame as Linux
 * does.
 *
 * The runtime never touches the vector registers, so the real ones are the guest's. */
#include "isa/native.h"
#include "isa/x86_64/emit/offsets.h"
#include "isa/x86_64/emit/routines.h"
#include "isa/x86_64/kernel/guest_flags.h"
#include "isa/x86_64/kernel/host_features.h"

#include <sys/syscall.h>
#include <ucontext.h>

extern const uint8_t x86_restorer[], x86_copy_step[], x86_copy_done[], x86_call_test[],
    x86_call_done[], x86_call_abandoned[];

enum { HAS_RESTORER = 0x04000000 };

long isa_install_handler(int number, void (*handler)(int, siginfo_t *, void *), uint64_t flags) {
    struct isa_action action = {(uintptr_t)handler, flags | HAS_RESTORER, (uintptr_t)x86_restorer,
                                UINT64_MAX};
    return isa_syscall(SYS_rt_sigaction, number, (long)&action, 0, sizeof action.mask, 0, 0);
}

static greg_t *registers_of(const void *context) {
    return ((ucontext_t *)context)->uc_mcontext.gregs;
}

/* The kernel clears the direction flag for a handler, but leaves alignment checks on. */
void isa_context_entered(const void *context) {
    if (registers_of(context)[REG_EFL] & FLAG_ALIGNMENT)
        __builtin_ia32_writeeflags_u64(FLAGS_INITIAL);
}

const uint8_t *isa_context_pc(const void *context) {
    return (const uint8_t *)registers_of(context)[REG_RIP];
}

uint64_t *isa_context_mask(void *context) {
    return (uint64_t *)&((ucontext_t *)context)->uc_sigmask;
}

void isa_context_details(const void *context, struct isa_signal *signal) {
    const greg_t *registers = registers_of(context);
    signal->details =
        (struct isa_fault_details){registers[REG_ERR], registers[REG_TRAPNO], registers[REG_CR2]};
}

bool isa_context_abandon_copy(void *context) {
    if (isa_context_pc(context) != x86_copy_step)
        return false;
    registers_of(context)[REG_RIP] = (greg_t)x86_copy_done;
    return true;
}

void isa_context_abandon_call(void *context) {
    greg_t *pc = &registers_of(context)[REG_RIP];
    if (*pc >= (greg_t)x86_call_test && *pc < (greg_t)x86_call_done)
        *pc = (greg_t)x86_call_abandoned;
}

bool isa_context_after_call(const void *context) {
    return isa_context_pc(context) == x86_call_done;
}

void isa_context_leave_code(struct isa_thread *thread, void *context) {
    greg_t *registers = registers_of(context);
    thread->registers.scratch_at_fault = registers[REG_R10];
    thread->registers.totals_at_fault[0] = thread->totals[0];
    thread->registers.totals_at_fault[1] = thread->totals[1];
    registers[REG_R10] = ISA_EXIT_FAULT;
    registers[REG_RIP] = (greg_t)routines.exit;
}

bool isa_is_trap(const siginfo_t *info) {
    return info->si_signo == SIGTRAP;
}

void isa_recover_fault(struct isa_thread *thread, struct isa_mark mark) {
    isa_recover_flags(thread, mark.state & MARK_FLAGS_SAVED ? ISA_FLAGS_SAVED : ISA_FLAGS_REAL);
    /* The way out of generated code has left r9 as the target, and r11 as the totals. */
    const uint64_t stolen[] = {thread->target, thread->registers.scratch_at_fault,
                               thread->totals[0]};
    for (unsigned reg = X86_R9; reg <= X86_R11; reg++)
        if (mark.state >> MARK_DIRTY_SHIFT & STOLEN_BIT(reg))
            thread->registers.general[reg] = stolen[reg - X86_R9];
    if (mark.state & MARK_TOTALS_SAVED)
        thread->totals[0] = thread->registers.totals_at_fault[0];
    if (mark.state & MARK_CYCLES_SAVED)
        thread->totals[1] = thread->registers.totals_at_fault[1];
    if (mark.state & MARK_RSI_BORROWED)
        thread->registers.general[X86_RSI] = thread->registers.scratch_at_fault;
    if (mark.state & MARK_RAX_BORROWED)
        thread->registers.general[X86_RAX] = thread->registers.scratch_at_fault;
}

void isa_describe_fault(struct isa_signal *signal, int number, int code, uint64_t address) {
    enum { DEBUG_TRAP = 1, INVALID_OPCODE = 6, GENERAL_PROTECTION = 13, PAGE_FAULT = 14 };
    enum { USER_FETCH = 0x14, PAGE_PRESENT = 1 };
    *signal = (struct isa_signal){.info = {.si_signo = number, .si_code = code}};
    signal->info.si_addr = code == SI_KERNEL ? NULL : (void *)address;
    if (code == SI_KERNEL)
        signal->details.trap = GENERAL_PROTECTION;
    else if (number == SIGILL || number == SIGTRAP)
        signal->details.trap = number == SIGILL ? INVALID_OPCODE : DEBUG_TRAP;
    else
        signal->details = (struct isa_fault_details){
            USER_FETCH | (code == SEGV_ACCERR ? PAGE_PRESENT : 0), PAGE_FAULT, address};
}

struct frame {
    uint64_t restorer;
    uint64_t context_flags, link;
    stack_t alternate_stack;
    greg_t registers[NGREG];
    uint64_t vector_state, reserved[8];
    uint64_t mask;
    siginfo_t info;
};

/* As xsave lays it out, with the kernel's note in the spare bytes of the fxsave area. */
struct vector_state {
    _Alignas(64) uint16_t x87_control;
    uint8_t x87_status[22];
    uint32_t mxcsr, mxcsr_mask;
    uint8_t legacy[432];
    uint32_t magic, size_with_magic;
    uint64_t features;
    uint32_t size, padding[7];
    uint64_t present, header_rest[7];
    uint8_t extended[4096 - 576];
};

enum { LEGACY_SIZE = 512, FIRST_MAGIC = 0x46505853, LAST_MAGIC = 0x46505845 };
enum { LEGACY_STATE = 3, PROTECTION_KEYS = 1 << 9, INITIAL_MXCSR = 0x1f80 };

/* What xsave saves on this host. It is found on first use, as cpuid is slow in a virtual machine.
 * Without xsave, features is 0. */
static struct saved_state host_state;
static uint32_t keys_offset;

static void find_host_state(void) {
    enum { OS_XSAVE = 1 << 27 };
    if (__atomic_load_n(&host_state.size, __ATOMIC_ACQUIRE))
        return;
    uint32_t size = LEGACY_SIZE;
    if (host_cpuid(1, 0).ecx & OS_XSAVE) {
        host_state.features = host_xgetbv(0) & KNOWN_XSAVE_STATE;
        keys_offset = host_state.features & PROTECTION_KEYS ? host_cpuid(0xd, 9).ebx : 0;
        struct cpuid_result last = host_cpuid(0xd, 31 - __builtin_clz(host_state.features));
        size = host_state.features > LEGACY_STATE ? last.ebx + last.eax
                                                  : offsetof(struct vector_state, extended);
    }
    RUNTIME_CHECK(size + sizeof(uint32_t) <= sizeof(struct vector_state));
    __atomic_store_n(&host_state.size, size, __ATOMIC_RELEASE);
}

/* Whether the program has used registers that its pinned CPU lacks. All of them start as zero, but
 * for the protection keys. */
static bool exceeds(const struct vector_state *state, struct saved_state pinned) {
    enum { INITIAL_KEYS = 0x55555554 };
    const uint32_t *words = (const uint32_t *)state;
    size_t start = pinned.size ? pinned.size : offsetof(struct vector_state, extended);
    for (size_t at = start; at < (keys_offset ? keys_offset : host_state.size); at += sizeof *words)
        if (words[at / sizeof *words])
            return true;
    return keys_offset && words[keys_offset / sizeof *words] != INITIAL_KEYS;
}

/* A pinned CPU's frame is the same on every host, unless that would lose registers in use. */
static struct saved_state clip(struct vector_state *state) {
    struct saved_state pinned = pinned_state();
    if (!pinned.features || exceeds(state, pinned))
        return host_state;
    state->present &= pinned.features;
    if (keys_offset)
        memset((uint8_t *)state + keys_offset, 0, sizeof(uint32_t));
    return pinned;
}

/* Returns the size, with the closing magic number. */
static size_t save_vectors(struct vector_state *state) {
    find_host_state();
    memset(state, 0, host_state.size > pinned_state().size ? host_state.size : pinned_state().size);
    if (!host_state.features) {
        __asm__ volatile("fxsave64 %0" : "+m"(*state));
        return LEGACY_SIZE;
    }
    __asm__ volatile("xsave64 %0" : "+m"(*state) : "a"(host_state.features), "d"(0));
    struct saved_state shown = clip(state);
    if (!shown.size)
        return LEGACY_SIZE;
    uint32_t last_magic = LAST_MAGIC;
    state->present |= LEGACY_STATE; /* so that a handler's edits take effect */
    state->magic = FIRST_MAGIC;
    state->features = shown.features;
    state->size = shown.size;
    state->size_with_magic = shown.size + sizeof last_magic;
    memcpy((uint8_t *)state + shown.size, &last_magic, sizeof last_magic);
    return state->size_with_magic;
}

static void load_vectors(const struct vector_state *state, uint32_t features) {
    if (features)
        __asm__ volatile("xrstor64 %0" : : "m"(*state), "a"(features), "d"(0));
    else
        __asm__ volatile("fxrstor64 %0" : : "m"(*state));
}

static void reset_vectors(void) {
    static const struct vector_state initial = {.x87_control = 0x37f, .mxcsr = INITIAL_MXCSR};
    load_vectors(&initial, host_state.features & ~PROTECTION_KEYS);
}

static bool restore_vectors(uint64_t address) {
    struct vector_state state;
    find_host_state();
    if (!address) {
        reset_vectors();
        return true;
    }
    if (isa_copy(&state, (void *)address, LEGACY_SIZE) != LEGACY_SIZE)
        return false;
    bool is_extended = host_state.features && state.magic == FIRST_MAGIC;
    size_t size = is_extended && state.size < host_state.size ? state.size : host_state.size;
    memset(&state.present, 0, host_state.size - LEGACY_SIZE);
    if (is_extended && isa_copy(&state, (void *)address, size) != size)
        return false;
    uint32_t features = is_extended ? state.features & host_state.features : LEGACY_STATE;
    /* Whatever the handler wrote, loading it must not fault. */
    state.present = is_extended ? state.present & features : LEGACY_STATE;
    memset(state.header_rest, 0, sizeof state.header_rest);
    state.mxcsr &= 0xffff;
    load_vectors(&state, host_state.features & (features | ~PROTECTION_KEYS));
    return true;
}

const uint8_t x86_context_slots[16] = {REG_RAX, REG_RCX, REG_RDX, REG_RBX, REG_RSP, REG_RBP,
                                       REG_RSI, REG_RDI, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                       REG_R12, REG_R13, REG_R14, REG_R15};

bool isa_enter_handler(struct isa_thread *thread, const struct isa_signal *signal,
                       const struct isa_action *action, uint64_t stack_top,
                       const stack_t *alternate_stack) {
    enum { HAS_XSTATE = 1, STRICT_STACK_SEGMENT = 6 };
    const uint64_t user_segments = UINT64_C(0x002b000000000033);
    struct vector_state state;
    size_t state_size = save_vectors(&state);
    uint64_t *general = thread->registers.general;
    struct frame frame = {
        .restorer = action->restorer,
        .context_flags = STRICT_STACK_SEGMENT | (state_size > LEGACY_SIZE ? HAS_XSTATE : 0),
        .alternate_stack = *alternate_stack,
        .vector_state = (stack_top - state_size) & -64,
        .mask = signal->mask,
        .info = signal->info,
    };
    for (unsigned i = 0; i < 16; i++)
        frame.registers[x86_context_slots[i]] = (greg_t)general[i];
    frame.registers[REG_RIP] = (greg_t)thread->pc;
    frame.registers[REG_EFL] = (greg_t)guest_flags(thread);
    frame.registers[REG_CSGSFS] = (greg_t)user_segments;
    frame.registers[REG_ERR] = (greg_t)signal->details.error;
    frame.registers[REG_TRAPNO] = (greg_t)signal->details.trap;
    frame.registers[REG_OLDMASK] = (greg_t)signal->mask;
    frame.registers[REG_CR2] = (greg_t)signal->details.address;

    uint64_t address = ((frame.vector_state - sizeof frame) & -16) - 8;
    uint64_t alternate_bottom = (uintptr_t)alternate_stack->ss_sp;
    bool overflows =
        stack_top - alternate_bottom <= alternate_stack->ss_size && address <= alternate_bottom;
    if (overflows || !(action->flags & HAS_RESTORER) ||
        isa_copy((void *)frame.vector_state, &state, state_size) != state_size ||
        isa_copy((void *)address, &frame, sizeof frame) != sizeof frame)
        return false;

    reset_vectors();
    general[X86_RSP] = address;
    general[X86_RDI] = signal->info.si_signo;
    general[X86_RSI] = address + offsetof(struct frame, info);
    general[X86_RDX] = address + offsetof(struct frame, context_flags);
    general[X86_RAX] = 0;
    thread->registers.flags &= ~(uint64_t)FLAG_DIRECTION;
    thread->traps_each_step = false;
    thread->pc = action->handler;
    return true;
}

bool isa_leave_handler(struct isa_thread *thread, uint64_t *mask, stack_t *alternate_stack) {
    struct frame frame;
    size_t size = offsetof(struct frame, info);
    uint64_t *general = thread->registers.general;
    if (isa_copy(&frame, (void *)(general[X86_RSP] - 8), size) != size ||
        !restore_vectors(frame.vector_state))
        return false;
    for (unsigned i = 0; i < 16; i++)
        general[i] = frame.registers[x86_context_slots[i]];
    thread->pc = frame.registers[REG_RIP];
    set_guest_flags(thread, frame.registers[REG_EFL]);
    *mask = frame.mask;
    *alternate_stack = frame.alternate_stack;
    return true;
}

/* A real xsave would overrun an area that the guest has sized for fewer registers. */
bool isa_suits_host(void) {
    find_host_state();
    uint32_t shown = pinned_state().features;
    return !shown || !(host_state.features & ~(shown | PROTECTION_KEYS));
}

/* The kernel's return from a handler sets the registers, the mask and the stack all at once. */
void isa_go_native(struct isa_thread *thread, uint64_t mask, const stack_t *alternate_stack) {
    uint8_t stack[2 * sizeof(struct vector_state)];
    bool has_frame = isa_enter_handler(thread, &(struct isa_signal){.mask = mask},
                                       &(struct isa_action){.flags = HAS_RESTORER},
                                       (uintptr_t)stack + sizeof stack, alternate_stack);
    RUNTIME_CHECK(has_frame);
    isa_thread_uninstall(thread);
    __asm__ volatile("lea 8(%0), %%rsp; jmp x86_restorer"
                     :
                     : "r"(thread->registers.general[X86_RSP])
                     : "memory");
    __builtin_unreachable();
}

void isa_raise_fault(int number) {
    if (number == SIGILL)
        __asm__ volatile("ud2");
    else if (number == SIGTRAP)
        __asm__ volatile("int3");
    else if (number == SIGFPE)
        __asm__ volatile("div %0" : : "c"(0) : "rax", "rdx");
    else if (number == SIGBUS) /* an address on the stack that is not canonical */
        __asm__ volatile("testb $0, (%%rsp, %0)" : : "r"(UINT64_C(1) << 63));
    else
        __asm__ volatile("hlt");
}

bool isa_rehearse_signal(struct isa_thread *thread, const struct isa_signal *signal) {
    uint8_t stack[2 * sizeof(struct vector_state)];
    stack_t alternate = {0};
    uint64_t mask;
    if (!isa_enter_handler(thread, signal, &(struct isa_action){.flags = HAS_RESTORER},
                           (uintptr_t)stack + sizeof stack, &alternate))
        return false;
    thread->registers.general[X86_RSP] += 8; /* the handler's return */
    return isa_leave_handler(thread, &mask, &alternate) && mask == signal->mask;
}
