// instructions: 500004
/* Instructions that a taken branch skips are not counted, whatever the kind of branch, even when a
   second branch to the same target follows closely. Total: 1 + 100000 * 5 + 3. */
    .globl  _start
    .text
_start:
    ldr     w16, =100000            /* 1 */
again:
    cbnz    w16, 1f                 /* 100000, always taken */
    tbz     w16, 3, 1f              /* never */
    udf     0
1:  tbz     x16, 40, 2f             /* 100000, always taken */
    cbz     w16, 2f                 /* never */
    udf     0
2:  b.nv    3f                      /* 100000; despite its name it is always taken */
    udf     0
3:  subs    w16, w16, 1             /* 100000 */
    b.ne    again                   /* 100000 */

    mov     x0, 0                   /* 3: exit(0) */
    mov     x8, 93
    svc     0
