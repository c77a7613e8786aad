// instructions: 1212
/* A load that faults in mid-block and is skipped by the handler does not count, and does not write
   its base back; the instructions around it count once. Total: 6 + 2 + 100 * (2 + 4 + 2 + 4) + 4. */
    .globl  _start
    .text
_start:
    mov     x0, 11                  /* 6: rt_sigaction(SIGSEGV, &action, NULL, 8) */
    ldr     x1, =action
    mov     x2, 0
    mov     x3, 8
    mov     x8, 134
    svc     0
    mov     x15, 100                /* 2 */
    mov     x18, 0
again:
    add     x18, x18, 1             /* 2 per pass */
    mov     x17, 0
    ldr     x18, [x17], 8           /* faults, and never retires */
    add     x18, x18, 2             /* 4 per pass */
    add     x18, x18, x17
    subs    x15, x15, 1
    b.ne    again

    cmp     x18, 300                /* 4: exit(0) if every addition ran once */
    cset    x0, ne
    mov     x8, 93
    svc     0

handler:
    ldr     x0, [x2, 440]           /* 4 per pass; this is the saved pc */
    add     x0, x0, 4
    str     x0, [x2, 440]
    ret
restorer:
    mov     x8, 139                 /* 2 per pass: rt_sigreturn */
    svc     0

    .data
action:
    .quad   handler, 0x04000004, restorer, 0 /* SA_RESTORER | SA_SIGINFO */
