// instructions: 164185
/* Calls and returns count once each. fib(20) makes 10946 leaf calls and 10945 inner ones.
   Total: 2 + 10946 * 3 + 10945 * 12 + 5. */
    .globl  _start
    .text
_start:
    mov     x0, 20                  /* 2 */
    bl      fib
    mov     x1, 6765                /* 5: exit(0) if the result is right */
    cmp     x0, x1
    cset    x0, ne
    mov     x8, 93
    svc     0

fib:
    cmp     x0, 2                   /* 2 in every call */
    b.lo    done
    stp     x0, x30, [sp, -16]!     /* 9 more in an inner call */
    sub     x0, x0, 1
    bl      fib
    ldr     x1, [sp]
    str     x0, [sp]
    sub     x0, x1, 2
    bl      fib
    ldp     x1, x30, [sp], 16
    add     x0, x0, x1
done:
    ret                             /* 1 in every call */
