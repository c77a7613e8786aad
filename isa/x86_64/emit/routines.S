/* Routines that all generated code shares. They are copied to the start of the code cache, within
 * reach of its jumps, and so refer to nothing but each other and gs.
 *
 * In generated code r9 and r10 are scratch, r11 holds the first word of the running totals, and
 * the arithmetic flags are free wherever these are called. */
#include "isa/hash.h"
#include "isa/x86_64/emit/offsets.h"

    .intel_syntax noprefix
    .section .rodata.routines, "a"

.macro routine name
    .balign 32
    .globl  \name
    .hidden \name
\name:
.endm

    .balign 64
routine x86_routines_start

/* Returns from isa_run with the number in r10d. An indirect target is in r9. */
routine x86_exit
.Lexit:
    mov     gs:[THREAD_GENERAL + 8 * 4], rsp
    mov     rsp, gs:[THREAD_RUNTIME_SP]
    mov     gs:[THREAD_GENERAL], rax
    mov     gs:[THREAD_GENERAL + 8], rcx
    lahf
    seto    al
    movzx   ecx, ah
    movzx   eax, al
    shl     eax, 11
    lea     ecx, [rcx + rax + FLAG_INTERRUPTS]
    mov     rax, gs:[THREAD_SELF]
    cmp     byte ptr [rax + THREAD_CONVENTION], CYCLES_IN_R8
    jne     1f
    mov     [rax + THREAD_TOTALS + 8], r8
1:  cmp     byte ptr [rax + THREAD_CONVENTION], 0
    cmovne  r8, [rax + THREAD_GENERAL + 8 * 8]
    .set    slot, THREAD_GENERAL + 8
    .irp    reg, -, rdx, rbx, -, rbp, rsi, rdi, r8, -, -, -, r12, r13, r14, r15
    .ifnc   \reg, -
    mov     [rax + slot], \reg
    .endif
    .set    slot, slot + 8
    .endr
    mov     [rax + THREAD_TARGET], r9
    mov     [rax + THREAD_TOTALS], r11
    cmp     byte ptr [rax + THREAD_RARE_FLAGS], 0
    je      1f
    pushfq
    pop     rdx
    and     edx, FLAGS_RARE
    or      ecx, edx
    push    FLAGS_INITIAL
    popfq
1:  mov     [rax + THREAD_FLAGS], rcx
    mov     eax, r10d
    .irp       reg, r15, r14, r13, r12, rbp, rbx
    pop     \reg
    .endr
    ret

/* Calls a hook with r9, r10 and the site, which lies `above` bytes up the stack. */
.macro call_hook hook, above
    push_scratch
    push_the_rest
    call_pushed \hook, \above
.endm

.macro push_scratch
    .irp    reg, rax, rcx, rdx, rsi, rdi
    push    \reg
    .endr
.endm

/* r11 is pushed twice to align the stack. */
.macro push_the_rest
    .irp    reg, r8, r11, r11
    push    \reg
    .endr
    mov     rdi, gs:[THREAD_SELF]
.endm

.macro call_pushed hook, above
    mov     ecx, [rsp + 64 + \above]
    mov     rsi, r9
    mov     rdx, r10
    cmp     byte ptr [rdi + THREAD_RARE_FLAGS], 0
    jne     8f
    call    [rdi + \hook]
7:  .irp    reg, r11, r11, r8, rdi, rsi, rdx, rcx, rax
    pop     \reg
    .endr
.endm

/* The rest of call_hook, for a guest that has set the direction or alignment flag. */
.macro call_hook_with_rare_flags hook
8:  pushfq
    pushfq
    push    FLAGS_INITIAL
    popfq
    call    [rdi + \hook]
    add     rsp, 8
    popfq
    jmp     7b
.endm

#include "isa/x86_64/emit/caches.inc"

routine x86_data
    call_hook THREAD_DATA_HOOK, 8
    ret     8
    call_hook_with_rare_flags THREAD_DATA_HOOK

/* These two take a branch that the filter did not foresee, and give the history back in r9. */
routine x86_indirect
    call_hook THREAD_INDIRECT_HOOK, 8
    mov     r9, gs:[THREAD_HISTORY]
    ret     8
    call_hook_with_rare_flags THREAD_INDIRECT_HOOK

routine x86_conditional
    test    byte ptr [rsp + 8], SITE_MARK
    jnz     .Lmarked_branch
#include "isa/x86_64/emit/directions.inc"

.Lmarked_branch:
    mov     gs:[THREAD_TOTALS], r11 /* the hook counts branches */
    call_hook THREAD_MARKED_BRANCH_HOOK, 8
    mov     r9, gs:[THREAD_HISTORY]
    ret     8
    call_hook_with_rare_flags THREAD_MARKED_BRANCH_HOOK

#include "isa/x86_64/emit/plain_models.inc"

/* The guest has popped its return address into r9. Pops the top frame if that is where it came
 * from, adds `words` of the totals to its arc, and goes on by a real ret, which the processor
 * predicts. The guest's stack pointer waits in r10, where its next pop need not wait for memory. */
.macro leave_function name, words, cycles_in_r8=0
routine x86_leave_\name
    mov     r10, rsp
    mov     rsp, gs:[THREAD_BANK]
.Lcheck_\name:
    cmp     r9, [rsp + FRAME_RETURN_ADDRESS]
    jne     .Lunmatched
    test    gs:[THREAD_GUARD], r11
    jnz     .Lunmatched
    lea     r9, [r10 - 8]
    cmp     r9, [rsp + FRAME_STACK_POINTER]
    jne     .Lmoved_\name
.Lmatched_\name:
.if \words
    mov     [rsp - 8], rcx
    mov     r9d, [rsp + FRAME_ARC]
    mov     ecx, [rsp + FRAME_FUNCTION]
    dec     dword ptr gs:[rcx + THREAD_BANK]
    jnz     1f                      /* an outer call of the function will be charged for this one */
    mov     rcx, r11
    sub     rcx, [rsp + FRAME_TOTALS]
    add     rcx, gs:[r9 + THREAD_BANK + 8]
    test    gs:[THREAD_FIELD_GUARDS], rcx
    jnz     2f
    cmp     dword ptr [rsp + FRAME_MARKS], 0
    jne     2f
    mov     gs:[r9 + THREAD_BANK + 8], rcx
    .set    nth, 1
    .rept   \words - 1
    .if     \cycles_in_r8
    mov     rcx, r8
    .else
    mov     rcx, gs:[THREAD_TOTALS + 8 * nth]
    .endif
    sub     rcx, [rsp + FRAME_TOTALS + 8 * nth]
    add     gs:[r9 + THREAD_BANK + 8 + 8 * nth], rcx
    .set    nth, nth + 1
    .endr
1:  inc     qword ptr gs:[r9 + THREAD_BANK]
    mov     rcx, [rsp - 8]
.endif
    lea     r9, [rsp + FRAME_SIZE]
    mov     gs:[THREAD_BANK], r9
    add     rsp, FRAME_LANDING
    ret
.if \words
2:  mov     rsp, gs:[THREAD_SELF]
    mov     [rsp + THREAD_GUEST_SP], r10
    mov     [rsp + THREAD_TOTALS], r11 /* only here: within a block r11 may be the guest's */
    .if     \cycles_in_r8
    mov     [rsp + THREAD_TOTALS + 8], r8
    .endif
    call_hook THREAD_SETTLE_HOOK, 0
    mov     r10, [rsp + THREAD_GUEST_SP]
    mov     rsp, gs:[THREAD_BANK]
    mov     r9d, [rsp + FRAME_ARC]
    jmp     1b
    call_hook_with_rare_flags THREAD_SETTLE_HOOK
.endif

.Lmoved_\name:
    sub     r9, [rsp + FRAME_STACK_POINTER]
    cmp     r9, MOST_ARGUMENT_BYTES
    ja      .Lother_stack
    add     r9, [rsp + FRAME_STACK_POINTER]
    cmp     r9, [rsp + FRAME_SIZE + FRAME_STACK_POINTER]
    jne     .Lmatched_\name
    jmp     .Lother_stack

/* A tail call has returned, and so has the function that made it. */
routine x86_tail_landing_\name
    mov     r9, [rsp + FRAME_RETURN_ADDRESS - FRAME_ARC]
    add     rsp, FRAME_SIZE - FRAME_ARC
    jmp     .Lcheck_\name
.endm

    leave_function bare, 0
    leave_function count, 2
    leave_function gap, 2, 1
    leave_function full, 4

/* For the copies of x86_leave_bare in hot code. */
routine x86_moved_bare
    jmp     .Lmoved_bare

.Lother_stack:
    mov     r9, [rsp + FRAME_RETURN_ADDRESS]
.Lunmatched:
    .globl  x86_unmatched
    .hidden x86_unmatched
x86_unmatched:
    mov     rsp, r10
    mov     r10d, EXIT_RETURN
    jmp     .Lexit

/* The landing that the ring holds for a call that the dispatcher made. */
routine x86_unknown_landing
    mov     gs:[THREAD_LANDINGS_TOP], rsp
    jmp     .Lunmatched

routine x86_wrong_landing
    mov     r10d, EXIT_RETURN
    jmp     .Lexit

/* The landing of a frame that no generated call made. */
routine x86_resume_landing
    mov     r9, [rsp + FRAME_RETURN_ADDRESS - FRAME_ARC]
    mov     rsp, r10
    mov     r10d, EXIT_RESUME
    jmp     .Lexit

    .subsection 2                   /* after the rare paths, which are in the first */
routine x86_routines_end

    .section .note.GNU-stack, "", @progbits
