/* Runs the instructions that Valgrind's models see in an unusual way, at many alignments of data,
 * stack and code, and with flags that stay live across them. It needs no libc. */
    .intel_syntax noprefix
    .bss
    .balign 4096
data:   .skip 1 << 17
    .skip 1 << 14
stack:
state:  .skip 4096

    .text
.macro function name
    .type   \name, @function
\name:
.endm
.macro end name
    ret
    .size   \name, . - \name
.endm

/* A bit test goes through the stack, which the rest of its block moves in each possible way. */
function bits
    bts     rax, rcx
    push    rax
    sub     rsp, 200
    jc      1f
1:  btr     r9d, ecx
    add     rsp, 200
    pop     rax
    jnc     1f
1:  push    rbp
    mov     rbp, rsp
    sub     rsp, 72
    bt      r11, r8
    call    bit_and_return
    btc     rax, rcx
    leave
    end     bits

function bit_and_return
    bt      eax, ecx
    end     bit_and_return

function lanes
    cmp     rdi, rbx
    vfmadd231ps ymm0, ymm1, [rdi]
    mov     r11, rdi
    mov     r8, 40
    vfmadd231pd xmm0, xmm1, [r11 + r8]
    vfmadd231pd ymm0, ymm1, [rip + data + 48]
    adc     r14, r11
    vpcmpeqd ymm2, ymm2, ymm2
    vmaskmovps ymm3, ymm2, [rdi + 300]
    vpgatherdd ymm3, [rdi + ymm4 * 4 + 700], ymm2
    end     lanes

function atomics
    and     rdi, -8
    lock add [rdi], ecx
    xchg    [rdi + 512], r10
    lock cmpxchg [rdi + 1024], r9
    push    qword ptr [rdi + 61]
    pop     qword ptr [rip + data + 4093]
    end     atomics

function strings
    movzx   ecx, bl
    lea     rsi, [rdi + 4099]
    rep movsb
    movzx   ecx, bl
    repe cmpsb
    movzx   ecx, bl
    mov     al, 1
    mov     [rdi + 90], al
    repne scasb
    movzx   ecx, bh
    lea     rsi, [rdi + 4096]
    rep movsw
    movzx   ecx, bl
    std
    rep stosq
    mov     al, [rdi - 2048]
    cld
    end     strings

function saved_state
    mov     eax, 7
    xor     edx, edx
    xsave   [rip + state]
    xrstor  [rip + state]
    end     saved_state

/* Ten-byte instructions straddle the lines of code, with the carry flag live throughout. */
function long_code
    cmp     bl, 100
    .rept   300
    movabs  rax, 1 << 40
    .endr
    adc     r14, 0
    end     long_code

    .globl  _start
function _start
    mov     r12d, 3000
    mov     ebx, 1
1:  imul    ebx, ebx, 69069
    add     ebx, 12345
    ror     ebx, 7
    mov     eax, ebx
    and     eax, 0x1ff8
    lea     rsp, [rip + stack]
    sub     rsp, rax
    .irp    name, bits, lanes, atomics, strings, saved_state, long_code
    movzx   edi, bx
    lea     rdi, [data + 8192 + rdi]
    call    \name
    .endr
    dec     r12d
    jnz     1b
    mov     eax, 231
    xor     edi, edi
    syscall
    .size   _start, . - _start

    .section .note.GNU-stack, "", @progbits
