/* The code of the kernels in isa/host/kernels.h. It is data here: kernels.c copies it into an
 * executable of its own. */

#define DATA 0x10000000 /* where kernels.c maps zeroed memory */
#define PAGES (1 << 15)
#define SCATTERED_LINES (1 << 14)

    .macro  kernel name
    .balign 64
    .globl  kernel_code_\name
kernel_code_\name:
    mov     rounds(%rip), %r12
    .endm

    /* Closes the round that began at 1, and exits after the last. */
    .macro  repeat
    dec     %r12
    jnz     1b
    mov     $231, %eax
    xor     %edi, %edi
    syscall
    .endm

    /* Takes %ebx through every number below a power of two, in an order that no stride predicts. */
    .macro  scramble count
    imul    $1664525, %ebx, %ebx
    add     $1013904223, %ebx
    and     $\count - 1, %ebx
    .endm

    .section .rodata
    .balign 64
    .globl  kernel_code, kernel_code_function, kernel_code_end
kernel_code:
rounds:
    .quad   0
    .quad   0 /* the size of a page, which is always 4096 */

    kernel  loop
    lea     2f(%rip), %rdx
1:  call    function
    jmp     *%rdx
2:  repeat
kernel_code_function:
function:
    mov     DATA, %rax
    mov     %rax, DATA + 8
    ret

    kernel  multiply
1:  .rept   16
    imul    %rax, %rax
    .endr
    repeat

    kernel  coin_toss
    movabs  $6364136223846793005, %rdx
    xor     %eax, %eax
1:  imul    %rdx, %rax
    add     $1, %rax
    js      2f
    nop
2:  repeat

    kernel  scatter
    /* Pages that were never written would all be the same physical one. */
    mov     $SCATTERED_LINES * 64 - 4096, %ebx
2:  movb    $1, DATA(%rbx)
    sub     $4096, %ebx
    jns     2b
1:  scramble SCATTERED_LINES
    mov     %ebx, %eax
    shl     $6, %eax
    mov     DATA(%rax), %eax
    repeat

    kernel  pages
    mov     $28, %eax /* madvise(DATA, size, MADV_NOHUGEPAGE) */
    mov     $DATA, %edi
    mov     $PAGES * 4096, %esi
    mov     $15, %edx
    syscall
1:  scramble PAGES
    mov     %ebx, %eax
    shl     $12, %eax
    mov     DATA(%rax), %eax
    repeat

    kernel  flush
    movb    $1, DATA
1:  clflush DATA
    mfence
    lfence
    mov     DATA, %eax
    lfence
    repeat
kernel_code_end:

    .section .note.GNU-stack, "", @progbits
