// instructions: 900402
/* A straight run that is longer than a block, a page and the reach of tbz, with a literal that lies
   beyond that reach too. Total: 1 + 100 * (1 + 3000 * 3 + 1) + 99 * 2 + 3. */
    .globl  _start
    .text
_start:
    mov     x14, 100                /* 1 */
again:
    ldr     x15, minus_one          /* 1 per pass */
    .rept   3000
    stp     x14, x15, [sp, -16]!    /* 3 each */
    ldp     x17, x18, [sp], 16
    add     x16, x17, x18
    .endr
    cbnz    x16, next               /* 1 per pass */

    mov     x0, x16                 /* 3: exit(0) */
    mov     x8, 93
    svc     0
next:
    mov     x14, x16                /* 2 in each pass but the last */
    b       again
    .balign 8
minus_one:
    .quad   -1
