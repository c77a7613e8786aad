/* The assembly routines at the runtime's boundaries: its entry point, the system calls that C
 * cannot make, and copies that may fault. They leave x18 and the vector registers alone, and keep
 * nothing in x17 (see isa_context_resume). */
#include "isa/symbols.inc"

#include <sys/syscall.h>

    .text

/* The kernel's stack is the guest's, and a small limit may leave no room on it for us. */
    .set    FIRST_STACK_SIZE, 1 << 16
    .local  first_stack
    .comm   first_stack, FIRST_STACK_SIZE, 16

function _start
    mov     x0, sp
    adrp    x2, first_stack + FIRST_STACK_SIZE
    add     x2, x2, :lo12:first_stack + FIRST_STACK_SIZE
    mov     sp, x2
    bl      runtime_main
    udf     #0

function isa_switch_stack
    mov     sp, x0
    mov     x0, x2
    blr     x1
    udf     #0

.macro load_call from
    ldp     x8, x0, [\from]
    ldp     x1, x2, [\from, #16]
    ldp     x3, x4, [\from, #32]
    ldr     x5, [\from, #48]
.endm

/* arm_guest_call(call, interrupted). A signal must not wait behind a system call that blocks. So if
 * one arrives between the test and the svc, its handler moves the pc to arm_call_abandoned. That
 * also covers a call that the kernel wants restarted, for which it leaves the pc at the svc. */
function arm_guest_call
    mov     x9, x0
    mov     x10, x1
    load_call x9
symbol arm_call_test
    ldr     w10, [x10]
    cbnz    w10, arm_call_abandoned
    svc     #0
symbol arm_call_done
    ret
symbol arm_call_abandoned
    mov     x0, #-512               /* ISA_NOT_STARTED */
    ret

function isa_clone
    mov     x9, x0
    mov     x10, x1
    mov     x11, x2
    load_call x9
    svc     #0
    cbz     x0, 1f
    ret
1:  mov     x0, x11
    blr     x10
    udf     #0

function isa_exit_thread
    mov     x9, x0
    ldp     x8, x0, [x1]
    stlr    wzr, [x9]
    svc     #0

function arm_restorer
    mov     x8, #SYS_rt_sigreturn
    svc     #0

/* After a fault in the first loop, the second finds the exact byte. A fault there goes on at
 * arm_copy_done. */
function isa_copy
    mov     x3, #0
    and     x4, x2, #-8
    cbz     x4, arm_copy_bytes
symbol arm_copy_words
    ldr     x5, [x1, x3]
    str     x5, [x0, x3]
    add     x3, x3, #8
    cmp     x3, x4
    b.ne    arm_copy_words
symbol arm_copy_bytes
    cmp     x3, x2
    b.eq    arm_copy_done
    ldrb    w5, [x1, x3]
    strb    w5, [x0, x3]
    add     x3, x3, #1
    b       arm_copy_bytes
symbol arm_copy_done
    mov     x0, x3
    ret

/* The compiler calls these two. */
function memcpy
    mov     x3, x0
    subs    x2, x2, #16
    b.lo    2f
1:  ldp     x4, x5, [x1], #16
    stp     x4, x5, [x3], #16
    subs    x2, x2, #16
    b.hs    1b
2:  tbz     x2, #3, 3f
    ldr     x4, [x1], #8
    str     x4, [x3], #8
3:  tbz     x2, #2, 4f
    ldr     w4, [x1], #4
    str     w4, [x3], #4
4:  tbz     x2, #1, 5f
    ldrh    w4, [x1], #2
    strh    w4, [x3], #2
5:  tbz     x2, #0, 6f
    ldrb    w4, [x1]
    strb    w4, [x3]
6:  ret

function memset
    mov     x3, x0
    and     x1, x1, #0xff
    mov     x4, #0x0101010101010101
    mul     x1, x1, x4
    subs    x2, x2, #16
    b.lo    2f
1:  stp     x1, x1, [x3], #16
    subs    x2, x2, #16
    b.hs    1b
2:  tbz     x2, #3, 3f
    str     x1, [x3], #8
3:  tbz     x2, #2, 4f
    str     w1, [x3], #4
4:  tbz     x2, #1, 5f
    strh    w1, [x3], #2
5:  tbz     x2, #0, 6f
    strb    w1, [x3]
6:  ret

/* These two take a struct arm_vectors, whose head they skip. */
.macro each_vector_pair operation
    \operation q0, q1, [x0, #16]
    \operation q2, q3, [x0, #48]
    \operation q4, q5, [x0, #80]
    \operation q6, q7, [x0, #112]
    \operation q8, q9, [x0, #144]
    \operation q10, q11, [x0, #176]
    \operation q12, q13, [x0, #208]
    \operation q14, q15, [x0, #240]
    \operation q16, q17, [x0, #272]
    \operation q18, q19, [x0, #304]
    \operation q20, q21, [x0, #336]
    \operation q22, q23, [x0, #368]
    \operation q24, q25, [x0, #400]
    \operation q26, q27, [x0, #432]
    \operation q28, q29, [x0, #464]
    \operation q30, q31, [x0, #496]
.endm

function arm_save_vectors
    mrs     x1, fpsr
    mrs     x2, fpcr
    stp     w1, w2, [x0, #8]
    each_vector_pair stp
    ret

function arm_load_vectors
    ldp     w1, w2, [x0, #8]
    msr     fpsr, x1
    msr     fpcr, x2
    each_vector_pair ldp
    ret

/* The kernel leaves the vector registers as they are when it enters a handler. The stack pointer is
 * changed last, so that another signal cannot overwrite the context while it is being read. */
    .set    CONTEXT_MASK, 40
    .set    CONTEXT_GENERAL, 184
function arm_resume_through_x17
    mov     x30, x0
    mov     x0, #2                  /* SIG_SETMASK */
    add     x1, x30, #CONTEXT_MASK
    mov     x2, #0
    mov     x3, #8
    mov     x8, #SYS_rt_sigprocmask
    svc     #0
    add     x17, x30, #CONTEXT_GENERAL
    ldp     x0, x1, [x17, #8 * 31]  /* sp and pc */
    str     x1, [x0, #-16]
    ldr     x0, [x17, #8 * 33]
    msr     nzcv, x0
    .irp    n, 0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16
    ldr     x\n, [x17, #8 * \n]
    .endr
    .irp    n, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29
    ldr     x\n, [x17, #8 * \n]
    .endr
    ldr     x30, [x17, #8 * 30]
    ldr     x17, [x17, #8 * 31]
    sub     sp, x17, #16
    ldr     x17, [sp], #16
    ret     x17

    .section .note.GNU-stack, "", %progbits
