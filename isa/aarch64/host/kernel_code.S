/* The code of the kernels in isa/host/kernels.h. It is data here: kernels.c copies it into an
 * executable of its own. */

#define DATA 0x10000000 /* where kernels.c maps zeroed memory */
#define PAGES (1 << 15)
#define SCATTERED_LINES (1 << 14)

    .macro  kernel name
    .balign 64
    .globl  kernel_code_\name
kernel_code_\name:
    ldr     x19, rounds
    mov     x20, #DATA
    .endm

    /* Closes the round that began at 1, and exits after the last. */
    .macro  repeat
    subs    x19, x19, #1
    b.ne    1b
    mov     x8, #94
    mov     x0, #0
    svc     #0
    .endm

    .macro  start_scrambling
    mov     w3, #0
    ldr     w4, scrambling_factor
    ldr     w5, scrambling_step
    .endm

    /* Takes w3 through every number below a power of two, in an order that no stride predicts. */
    .macro  scramble count
    madd    w3, w3, w4, w5
    and     w3, w3, #\count - 1
    .endm

    .section .rodata
    .balign 64
    .globl  kernel_code, kernel_code_function, kernel_code_end
kernel_code:
rounds:
    .quad   0
page_size:
    .quad   0
random_factor:
    .quad   6364136223846793005
scrambling_factor:
    .word   1664525
scrambling_step:
    .word   1013904223

    kernel  loop
    adr     x2, 2f
1:  bl      function
    br      x2
2:  repeat
kernel_code_function:
function:
    ldr     x0, [x20]
    str     x0, [x20, #8]
    ret

    /* Multiplication has no latency that all cores share, so this chain is of one-cycle steps. */
    kernel  multiply
1:  .rept   48
    eor     x0, x0, x20
    .endr
    repeat

    kernel  coin_toss
    ldr     x2, random_factor
    mov     x0, #0
    mov     x1, #1
1:  madd    x0, x0, x2, x1
    tbnz    x0, #63, 2f
    nop
2:  repeat

    kernel  scatter
    /* Pages that were never written would all be the same physical one. */
    mov     x3, #SCATTERED_LINES * 64 - 4096
    mov     w0, #1
2:  strb    w0, [x20, x3]
    subs    x3, x3, #4096
    b.pl    2b
    start_scrambling
1:  scramble SCATTERED_LINES
    lsl     x0, x3, #6
    ldr     w0, [x20, x0]
    repeat

    kernel  pages
    ldr     x6, page_size
    mov     x8, #233 /* madvise(DATA, size, MADV_NOHUGEPAGE) */
    mov     x0, x20
    mov     x1, #PAGES
    mul     x1, x1, x6
    mov     x2, #15
    svc     #0
    start_scrambling
1:  scramble PAGES
    mul     x0, x3, x6
    ldr     w0, [x20, x0]
    repeat

    kernel  flush
    strb    w19, [x20]
1:  dc      civac, x20
    dsb     sy
    ldr     w0, [x20]
    dsb     sy
    repeat
kernel_code_end:

    .section .note.GNU-stack, "", @progbits
