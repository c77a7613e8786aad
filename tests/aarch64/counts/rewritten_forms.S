// instructions: 12006
/* Each instruction that the translator replaces with several, or carries out itself, counts once.
   Total: 3 + 1000 * 12 + 3. */
    .globl  _start
    .text
_start:
    mov     x19, 1000               /* 3 */
    adrp    x20, line
    add     x20, x20, :lo12:line
again:
    adr     x14, again              /* 12 per pass */
    adrp    x15, line
    ldr     q0, literal
    prfm    pldl1keep, literal
    hint    25                      /* paciasp */
    hint    29                      /* autiasp */
    hint    34                      /* bti c */
    mrs     x17, ctr_el0
    orr     x10, x10, x10           /* the end of a client request, without its start */
    dc      zva, x20
    subs    x19, x19, 1
    b.ne    again

    mov     x0, 0                   /* 3: exit(0) */
    mov     x8, 93
    svc     0
    .balign 16
literal:
    .quad   1, 2

    .bss
    .balign 2048
line:
    .skip   2048
