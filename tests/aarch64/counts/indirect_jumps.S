// instructions: 100005
/* Jumps, calls and returns through registers count once each, also where the register is the link
   register or one that generated code steals. Total: 2 + 10000 * 10 + 3. */
    .globl  _start
    .text
_start:
    mov     x19, 10000              /* 2 */
    adr     x20, cases
again:
    and     x16, x19, 7             /* 4 per pass, with the one in the table */
    add     x16, x20, x16, lsl 2
    br      x16
cases:
    .rept   8
    b       join
    .endr
join:
    adr     x30, leaf               /* 4 per pass, with the two in leaf */
    blr     x30
    subs    x19, x19, 1             /* 2 per pass */
    b.ne    again

    mov     x0, 0                   /* 3: exit(0) */
    mov     x8, 93
    svc     0

leaf:
    mov     x18, x30
    ret     x18
