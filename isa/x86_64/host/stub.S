/* The stub of isa/native.h, as data for simprof to copy. It writes nothing to the stack, and on
 * every entry but the last rsp points to a struct native_frame. injection.c sets the registers. */
#include "isa/symbols.inc"

#include <sys/syscall.h>

    .intel_syntax noprefix
    .section .rodata

.macro system_call number
    mov     eax, \number
    syscall
.endm

    .set    MADV_DONTNEED, 4
    .set    PROT_ALL, 7
    .set    SIG_SETMASK, 2

    .balign 8
symbol x86_stub
/* The arguments of mmap are set for the arena, and r12 has the size of its part that simprof will
 * fill. If simprof is still there after the third call, it takes the thread on from that point. */
    system_call SYS_mmap
    cmp     rax, rdi
    jne     .Lload_frame
    xchg    rsi, r12
    mov     edx, MADV_DONTNEED      /* this fails under mlockall, which would fill the arena */
    system_call SYS_madvise
    test    eax, eax
    jnz     1f
    mov     edx, PROT_ALL
    system_call SYS_mprotect
1:  mov     rsi, r12
    jmp     .Lunmap

/* The arguments of futex are set to compare the gate with its open value. The kernel does that
 * without a fault even if the arena has gone. r12 points to the thread's new stack pointer. */
symbol x86_stub_gate
    system_call SYS_futex
    test    eax, eax
    jnz     .Lload_frame
    mov     rsp, [r12]
    mov     rdi, r12
    call    rbx

/* rdx points to the count of the arena's users, and rdi and rsi give its range. */
symbol x86_stub_to_program
    lock dec dword ptr [rdx]
    jnz     .Lload_frame
.Lunmap:
    system_call SYS_munmap
.Lload_frame:
    mov     edi, SIG_SETMASK
    mov     rsi, rsp
    xor     edx, edx
    mov     r10d, 8
    system_call SYS_rt_sigprocmask
    /* The first pop drops the mask, and the one in the place of rsp is overwritten too. */
    .irp    reg, rax, rax, rcx, rdx, rbx, rbp, rbp, rsi, rdi, r8, r9, r10, r11, r12, r13, r14, r15
    pop     \reg
    .endr
    iretq

/* The registers are set for exit, and rdx points to the word that says that the thread is alive. */
symbol x86_stub_to_kernel
    mov     dword ptr [rdx], 0
    syscall
    .balign 8, 0xcc
symbol x86_stub_end

    .section .note.GNU-stack, "", @progbits
