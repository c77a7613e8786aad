/* Without libc, and on a stack of its own, so that every address is the same under any tool. Each
 * function exercises one thing that Valgrind counts in a way of its own. Counts come from memory,
 * since Valgrind folds a test of a constant. */
    .intel_syntax noprefix

.macro function name
    .type   \name, @function
\name:
.endm
.macro end name
    ret
    .size   \name, . - \name
.endm

    .text
    .globl  _start
function _start
    lea     rsp, [stack + 4096]
    mov     r15d, 3
1:  call    everything
    dec     r15d
    jnz     1b
    mov     eax, 231
    xor     edi, edi
    syscall
end _start

function everything
    .irp    part, strides, scatter, strings, comparisons, atomics, bit_tests, dispatches, far_code
    call    \part
    .endr
end everything

/* Reads, writes and modifies, some across two lines. */
function strides
    xor     ecx, ecx
    mov     edx, 1
2:  add     rdx, [big + rcx + 61]
    mov     [big + rcx + 4096], rdx
    add     qword ptr [big + rcx + 9000], 1
    add     ecx, 200
    cmp     ecx, 1 << 20
    jb      2b
end strides

/* Random addresses and unpredictable branches. */
function scatter
    mov     ecx, 20000
    mov     eax, [seed]
2:  imul    eax, eax, 1664525
    add     eax, 1013904223
    mov     edx, eax
    shr     edx, 12
    add     rbx, [big + rdx]
    test    eax, 1 << 20
    jz      3f
    mov     [big + rdx * 2], ebx
3:  dec     ecx
    jnz     2b
    mov     [seed], eax
end scatter

function strings
    lea     rdi, [text]
    mov     ecx, [length]
    mov     eax, 'a'
    rep stosb
    lea     rsi, [text]
    lea     rdi, [copy]
    mov     ecx, [length]
    rep movsb
    mov     ecx, [nothing]
    rep movsq
    std
    lea     rdi, [big + 80000]
    mov     ecx, [length]
    rep stosq
    cld
end strings

function comparisons
    lea     rsi, [text]
    lea     rdi, [copy]
    mov     ecx, [length]
    repe cmpsb
    lea     rdi, [text]
    mov     ecx, [length]
    add     ecx, 50
    xor     eax, eax
    repne scasb
end comparisons

function atomics
    mov     ecx, 100
2:  lock add [seed + 8], ecx
    xchg    [seed + 16], rdx
    lock cmpxchg [seed + 24], rdx
    dec     ecx
    jnz     2b
end atomics

function bit_tests
    mov     ecx, 100
2:  bt      rbx, rcx
    adc     rdx, 0
    bts     rbx, rcx
    dec     ecx
    jnz     2b
end bit_tests

function dispatches
    mov     ecx, 300
2:  mov     eax, ecx
    and     eax, 4
    call    [targets + rax * 2]
    dec     ecx
    jnz     2b
end dispatches

function first_target
    push    rbx
    pop     rbx
end first_target

function second_target
end second_target

/* More code than the instruction cache holds, with instructions across lines. */
function far_code
    .rept   6000
    add     rdx, 0x12345678
    .endr
end far_code

    .data
targets:
    .quad   first_target, second_target
length:
    .long   1000
nothing:
    .long   0
seed:
    .quad   1, 0, 0, 0

    .bss
    .balign 4096
stack:
    .skip   4096
text:
    .skip   2048
copy:
    .skip   2048
big:
    .skip   (2 << 20) + 4096

    .section .note.GNU-stack, "", @progbits
