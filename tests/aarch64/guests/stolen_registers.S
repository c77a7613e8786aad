/* Every general register keeps its value through calls, indirect jumps, system calls, emulated
   instructions and a fork, and an instruction may name four stolen registers at once. */
#define ALL 1, 2, 3, 4, 5, 6, 7, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, \
            26, 27, 28, 29

.macro expect register, value
    cmp     \register, \value
    b.ne    wrong
.endm

    .globl  _start
    .text
_start:
    mov     x0, 2000
    str     x0, [sp, -16]!
again:
    mov     x14, 3
    mov     x15, 5
    mov     x16, 7
    madd    x18, x14, x15, x16
    madd    x17, x18, x18, x18
    expect  x17, 22 * 23
    movk    x14, 0, lsl 16
    bfi     x15, x14, 4, 4
    expect  x15, 0x35
    mov     x17, sp
    stp     x15, x16, [x17, -16]!
    mov     sp, x17
    ldp     x18, x14, [x17], 16
    mov     sp, x17
    sub     x18, x18, x14
    expect  x18, 0x35 - 7

    .irp    number, ALL
    mov     x\number, 100 + \number
    .endr
    bl      leaf
    adr     x0, leaf
    blr     x0
    adr     x0, 1f
    br      x0
1:  mov     x8, 172                 /* getpid */
    svc     0
    mrs     x0, ctr_el0
    bl      check_all
    ldr     x0, [sp]
    subs    x0, x0, 1
    str     x0, [sp]
    b.ne    again

    mov     x0, 17                  /* clone(SIGCHLD, 0) */
    mov     x1, 0
    mov     x8, 220
    svc     0
    mov     x1, 101
    bl      check_all
    cbz     x0, exit
    mov     x1, sp                  /* wait4(child, sp, 0, NULL) */
    mov     x2, 0
    mov     x3, 0
    mov     x8, 260
    svc     0
    ldr     w0, [sp]
    cbz     w0, exit
wrong:
    mov     x0, 1
exit:
    mov     x8, 93
    svc     0

check_all:
    .irp    number, ALL
    expect  x\number, 100 + \number
    .endr
leaf:
    ret
