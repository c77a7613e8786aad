/* The stub of isa/native.h, as data for simprof to copy. It writes nothing to the stack, and on
 * every entry but the last sp points to a struct native_frame. injection.c sets the registers, but
 * never x0 or x7, which the kernel may overwrite as a stop in a system call ends. */
#include "isa/symbols.inc"

#include <sys/syscall.h>

    .section .rodata

.macro system_call number
    mov     x8, #\number
    svc     #0
.endm

    .set    MADV_DONTNEED, 4
    .set    PROT_ALL, 7
    .set    SIG_SETMASK, 2
    .set    SIGNAL_INFO_SIZE, 128
    .set    FRAME_LINK, 8
    .set    FRAME_MASK, 40
    .set    FRAME_GENERAL, 184

    .balign 8
symbol arm_stub
/* The arguments of mmap are set for the arena, with its address in x19. x20 has the size of the
 * part that simprof will fill. If simprof is still there after the third call, it takes the thread
 * on from that point. */
    mov     x0, x19
    mov     x21, x1
    system_call SYS_mmap
    cmp     x0, x19
    b.ne    .Lload_frame
    mov     x1, x20
    mov     x2, #MADV_DONTNEED      /* this fails under mlockall, which would fill the arena */
    system_call SYS_madvise
    cbnz    x0, 1f
    mov     x0, x19
    mov     x2, #PROT_ALL
    system_call SYS_mprotect
1:  mov     x0, x19
    mov     x1, x21
    b       .Lunmap

/* The arguments of futex are set to compare the gate with its open value. The kernel does that
 * without a fault even if the arena has gone. x20 points to the thread's new stack pointer. */
symbol arm_stub_gate
    mov     x0, x4
    system_call SYS_futex
    cbnz    x0, .Lload_frame
    ldr     x0, [x20]
    mov     sp, x0
    mov     x0, x20
    blr     x19

/* x2 points to the count of the arena's users, and x0 and x1 give its range. */
symbol arm_stub_to_program
    ldaxr   w3, [x2]
    sub     w3, w3, #1
    stlxr   w4, w3, [x2]
    cbnz    w4, arm_stub_to_program
    cbnz    w3, .Lload_frame
.Lunmap:
    system_call SYS_munmap
.Lload_frame:
    ldr     x0, [sp, #FRAME_LINK]
    cbnz    x0, .Lgo_on_waiting
    sub     sp, sp, #SIGNAL_INFO_SIZE
    system_call SYS_rt_sigreturn

/* rt_sigreturn would make the kernel forget the timeout that restart_syscall is to go on with. But
 * that call has no arguments, so x0 is free for a jump, and the system calls that the thread has
 * made have left its vector registers alone. Unlike br, ret needs no landing pad. */
.Lgo_on_waiting:
    mov     x0, #SIG_SETMASK
    add     x1, sp, #FRAME_MASK
    mov     x2, #0
    mov     x3, #8
    system_call SYS_rt_sigprocmask
    add     x0, sp, #FRAME_GENERAL
    ldr     x1, [x0, #8 * 33]
    msr     nzcv, x1
    ldp     x1, x2, [x0, #8 * 1]
    ldp     x3, x4, [x0, #8 * 3]
    ldp     x5, x6, [x0, #8 * 5]
    ldp     x7, x8, [x0, #8 * 7]
    ldp     x9, x10, [x0, #8 * 9]
    ldp     x11, x12, [x0, #8 * 11]
    ldp     x13, x14, [x0, #8 * 13]
    ldp     x15, x16, [x0, #8 * 15]
    ldp     x17, x18, [x0, #8 * 17]
    ldp     x19, x20, [x0, #8 * 19]
    ldp     x21, x22, [x0, #8 * 21]
    ldp     x23, x24, [x0, #8 * 23]
    ldp     x25, x26, [x0, #8 * 25]
    ldp     x27, x28, [x0, #8 * 27]
    ldp     x29, x30, [x0, #8 * 29]
    ldp     x8, x0, [x0, #8 * 31]   /* sp and pc */
    mov     sp, x8
    mov     x8, #SYS_restart_syscall
    ret     x0

/* The registers are set for exit, and x2 points to the word that says that the thread is alive. */
symbol arm_stub_to_kernel
    stlr    wzr, [x2]
    svc     #0
    .balign 8, 0
symbol arm_stub_end

    .section .note.GNU-stack, "", %progbits
