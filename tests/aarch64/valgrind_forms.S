/* Runs the instructions that Valgrind's models see in an unusual way, at many alignments of data
 * and stack, and through registers that generated code steals. It needs no libc. */
#include "tests/aarch64/functions.inc"
    .arch   armv8.1-a
    .bss
    .balign 4096
data:   .skip 1 << 17
    .skip 1 << 14
stack:

    .text
function lanes
    cmp     x0, x19
    ld4     {v0.4s - v3.4s}, [x0], 64
    add     x16, x0, 300
    mov     x17, 401
    st3     {v0.8b - v2.8b}, [x16], x17
    ld2     {v0.h, v1.h}[3], [x16], x17
    ld3r    {v4.2d - v6.2d}, [x16]
    adc     x21, x21, x16
    end     lanes

function atomics
    and     x15, x0, -16
    ldadd   x19, x18, [x15]
    add     x15, x15, 512
    swpb    w19, w14, [x15]
    add     x15, x15, 512
    casp    x16, x17, x2, x3, [x15]
    add     x15, x15, 512
1:  ldxp    x16, x17, [x15]
    stxp    w14, x17, x16, [x15]
    cbnz    w14, 1b
    end     atomics

/* What memcpy and memset are made of. */
function strings
    stp     x29, x30, [sp, -48]!
    and     x1, x19, 15
1:  ldp     q0, q1, [x0], 32
    stp     q0, q1, [x0, 992]
    ldp     x14, x18, [x0, -256]
    stp     w14, w18, [x0, 252]
    subs    x1, x1, 1
    b.hs    1b
    ldr     q0, strings
    ldp     x29, x30, [sp], 48
    end     strings

/* It spans lines of code, with the carry flag live throughout. */
function long_code
    cmp     w19, 100
    .rept   750
    movk    x0, 1
    .endr
    adc     x21, x21, xzr
    end     long_code

    .globl  _start
function _start
    mov     x20, 3000
    mov     x19, 1
    mov     w22, 40503
1:  madd    w19, w19, w22, w22
    ror     w19, w19, 7
    and     x1, x19, 0x1ff0
    address x0, stack
    sub     sp, x0, x1
    .irp    name, lanes, atomics, strings, long_code
    address x0, data + 8192
    add     x0, x0, w19, uxth
    bl      \name
    .endr
    subs    x20, x20, 1
    b.ne    1b
    mov     x0, 0
    mov     x8, 94
    svc     0
    .size   _start, . - _start

    .section .note.GNU-stack, "", %progbits
