/* Without libc, and on a stack of its own, so that every address is the same under any tool. Each
 * function exercises one thing that Valgrind counts in a way of its own. Counts come from memory,
 * since Valgrind folds a test of a constant. */
#include "tests/aarch64/functions.inc"
    .arch   armv8.1-a

    .text
    .globl  _start
function _start
    address x0, stack + 4096
    mov     sp, x0
    address x20, big
    address x21, seed
    mov     x19, 3
1:  bl      everything
    subs    x19, x19, 1
    b.ne    1b
    mov     x0, 0
    mov     x8, 94
    svc     0
end _start

function everything
    stp     x29, x30, [sp, -16]!
    .irp    part, strides, scatter, pairs, structures, atomics, dispatches, far_code
    bl      \part
    .endr
    ldp     x29, x30, [sp], 16
end everything

/* Reads and writes, some across two lines. */
function strides
    mov     x1, x20
    add     x2, x20, 1 << 20
2:  ldr     x3, [x1, 61]
    str     x3, [x1, 4096]
    ldrb    w4, [x1], 200
    add     x22, x22, x4
    prfm    pldl1keep, [x1, 8000]
    cmp     x1, x2
    b.lo    2b
end strides

/* Random addresses and unpredictable branches. */
function scatter
    ldr     w1, length
    add     w1, w1, w1, lsl 4
    ldr     w0, [x21]
    ldr     w5, multiplier
2:  madd    w0, w0, w5, w5
    lsr     w2, w0, 12
    ldr     x3, [x20, x2]
    add     x22, x22, x3
    tbz     w0, 20, 3f
    strh    w22, [x20, x2, lsl 1]
3:  sub     w1, w1, 1
    cbnz    w1, 2b
    str     w0, [x21]
end scatter

/* Valgrind makes an access for each register. */
function pairs
    ldr     w1, length
    add     x2, x20, 8
2:  ldp     x3, x4, [x2, 48]
    stp     w3, w4, [x2, 180]
    ldp     q0, q1, [x2, 320]
    stp     q1, q0, [x2, 448]
    ldpsw   x5, x6, [x2], 248
    stp     d0, d1, [x2, 272]!
    stp     x5, x6, [sp, -16]
    subs    w1, w1, 1
    b.ne    2b
end pairs

/* Valgrind takes the last register first, which shows only if one straddles two lines. */
function structures
    ldr     w1, length
    mov     x2, x20
    mov     x3, 144
2:  ld1     {v0.16b - v3.16b}, [x2], x3
    st4     {v0.4s - v3.4s}, [x2], x3
    ld3     {v0.8b - v2.8b}, [x2], x3
    st1     {v0.2d - v2.2d}, [x2], x3
    ld2     {v0.s, v1.s}[1], [x2], x3
    st2     {v0.h, v1.h}[1], [x2], x3
    ld4r    {v4.2d - v7.2d}, [x2], x3
    st1     {v4.2d - v7.2d}, [x2], x3
    subs    w1, w1, 1
    b.ne    2b
end structures

function atomics
    ldr     w1, hundred
    add     x2, x21, 8
2:  ldadd   x1, x3, [x2]
    swpal   w1, w3, [x2]
    cas     x3, x1, [x2]
    ldar    x3, [x2]
    stlr    x3, [x2]
    subs    w1, w1, 1
    b.ne    2b
end atomics

function dispatches
    mov     x9, x30
    ldr     w1, length
    address x2, targets
2:  and     x0, x1, 4
    lsl     x0, x0, 1
    ldr     x0, [x2, x0]
    blr     x0
    subs    w1, w1, 1
    b.ne    2b
    mov     x30, x9
end dispatches

function first_target
    str     x22, [sp, -16]!
    ldr     x22, [sp], 16
end first_target

function second_target
end second_target

/* More code than the instruction cache holds. */
function far_code
    .rept   10000
    add     x22, x22, 0x123
    .endr
end far_code

length:
    .long   1000
hundred:
    .long   100
multiplier:
    .long   1664525

    .data
    .balign 16
targets:
    .quad   first_target, second_target
seed:
    .quad   1, 0, 0, 0

    .bss
    .balign 4096
stack:
    .skip   4096
big:
    .skip   (2 << 20) + 4096

    .section .note.GNU-stack, "", %progbits
