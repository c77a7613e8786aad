/* The assembly routines at the runtime's boundaries: its entry point, the way into generated code,
 * the system calls that C cannot make, and calls into the decoder library. */
#include "isa/symbols.inc"
#include "isa/x86_64/emit/offsets.h"

#include <sys/syscall.h>

    .intel_syntax noprefix
    .text

/* The kernel's stack is the guest's, and a small limit may leave no room on it for us. */
    .set    FIRST_STACK_SIZE, 1 << 16
    .local  first_stack
    .comm   first_stack, FIRST_STACK_SIZE, 16

function _start
    mov     rdi, rsp
    lea     rsp, [rip + first_stack + FIRST_STACK_SIZE]
    call    runtime_main
    hlt

function isa_switch_stack
    mov     rsp, rdi
    mov     rdi, rdx
    call    rsi
    hlt

/* x86_exit in routines.S returns from this. */
function isa_run
    .irp    reg, rbx, rbp, r12, r13, r14, r15
    push    \reg
    .endr
    mov     [rdi + THREAD_RUNTIME_SP], rsp
    mov     rax, [rsi]
    mov     [rdi + THREAD_ENTRY], rax
    mov     al, [rsi + TRANSLATION_CONVENTION]
    mov     [rdi + THREAD_CONVENTION], al
    lea     r8, [rdi + THREAD_BASE]
    test    al, al
    cmovz   r8, [rdi + THREAD_GENERAL + 8 * 8]
    cmp     al, CYCLES_IN_R8
    cmove   r8, [rdi + THREAD_TOTALS + 8]
    mov     rcx, [rdi + THREAD_FLAGS]
    test    ecx, FLAGS_RARE
    setnz   [rdi + THREAD_RARE_FLAGS]
    jz      1f
    and     ecx, FLAGS_RARE | FLAGS_ARITHMETIC
    push    rcx
    popfq
1:  mov     eax, ecx
    shr     eax, 11
    and     eax, 1
    mov     ah, cl
    mov     [rdi + THREAD_SAVED_FLAGS], eax
    add     al, 0x7f
    sahf
    mov     r11, [rdi + THREAD_TOTALS]
    .set    slot, THREAD_GENERAL
    .irp    reg, rax, rcx, rdx, rbx, rsp, rbp, rsi, -, -, -, -, -, r12, r13, r14, r15
    .ifnc   \reg, -
    mov     \reg, [rdi + slot]
    .endif
    .set    slot, slot + 8
    .endr
    mov     rdi, [rdi + THREAD_GENERAL + 8 * 7]
    jmp     qword ptr gs:[THREAD_ENTRY]

.macro load_call from
    mov     rax, [\from]
    mov     rdi, [\from + 8]
    mov     rsi, [\from + 16]
    mov     rdx, [\from + 24]
    mov     r10, [\from + 32]
    mov     r8, [\from + 40]
    mov     r9, [\from + 48]
.endm

/* A signal must not wait behind a system call that blocks. So if one arrives between the test and
 * the syscall instruction, its handler moves the pc to x86_call_abandoned. That also covers a call
 * that the kernel wants restarted, for which it leaves the pc at the syscall instruction. */
function isa_guest_call
    mov     rcx, rdi
    load_call rcx
symbol x86_call_test
    cmp     dword ptr gs:[THREAD_INTERRUPTED], 0
    jne     x86_call_abandoned
    syscall
symbol x86_call_done
    ret
symbol x86_call_abandoned
    mov     rax, NOT_STARTED
    ret

function isa_clone
    push    rbx
    push    rbp
    mov     rbx, rsi
    mov     rbp, rdx
    mov     rcx, rdi
    load_call rcx
    syscall
    test    rax, rax
    jz      1f
    pop     rbp
    pop     rbx
    ret
1:  mov     rdi, rbp
    call    rbx
    hlt

function isa_exit_thread
    mov     rcx, rdi
    mov     rax, [rsi]
    mov     rdi, [rsi + 8]
    mov     dword ptr [rcx], 0
    syscall

function x86_restorer
    mov     eax, SYS_rt_sigreturn
    syscall

/* These are translated, as the guest's code. */
function x86_vsyscalls
    .irp    number, SYS_gettimeofday, SYS_time, SYS_getcpu
    .balign 16
    mov     eax, \number
    syscall
    ret
    .endr

/* A fault at x86_copy_step goes on at x86_copy_done. */
function isa_copy
    mov     rcx, rdx
symbol x86_copy_step
    rep movsb
symbol x86_copy_done
    mov     rax, rdx
    sub     rax, rcx
    ret

/* The compiler and Zydis call these. They must leave the vector registers alone. */
function memcpy
    mov     rax, rdi
    mov     rcx, rdx
    rep movsb
    ret

function memset
    mov     r8, rdi
    mov     eax, esi
    mov     rcx, rdx
    rep stosb
    mov     rax, r8
    ret

/* Zydis is ordinary code that uses SSE, while the guest's vector registers are live.
 * x86_call_library(function, arguments) makes a call with eight arguments and preserves them. */
function x86_call_library
    sub     rsp, 16 + 256 + 8
    .irp    n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps  [rsp + 16 + 16 * \n], xmm\n
    .endr
    mov     rax, rdi
    mov     r10, rsi
    .set    slot, 0
    .irp    reg, rdi, rsi, rdx, rcx, r8, r9, r11
    mov     \reg, [r10 + slot]
    .set    slot, slot + 8
    .endr
    mov     [rsp], r11
    mov     r11, [r10 + slot]
    mov     [rsp + 8], r11
    call    rax
    .irp    n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15
    movaps  xmm\n, [rsp + 16 + 16 * \n]
    .endr
    add     rsp, 16 + 256 + 8
    ret

    .section .note.GNU-stack, "", @progbits
