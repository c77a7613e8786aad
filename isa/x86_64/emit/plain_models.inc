/* The routines of routines.S for a failed probe of Valgrind's models. They do what
 * plain_cache_misses_line and plain_mispredicts_direction do, and call a hook if there is an event
 * to count. They run on the probe stack. Other threads may change the models meanwhile, which can
 * lose an update but must never leave a value out of range. */

.macro pop_search
    .irp    reg, rsi, rdx, rcx, rax
    pop     \reg
    .endr
.endm

/* Gives the models in rsi, and the address of the last byte in rdx. */
.macro begin_search
    .irp    reg, rax, rcx, rdx, rsi
    push    \reg
    .endr
    mov     rsi, gs:[THREAD_PLAIN_MODELS]
    movzx   edx, r10b
    lea     rdx, [r9 + rdx - 1]
.endm

/* Gives the address of the set for the line in rdx. Destroys rcx. */
.macro find_set cache, set, set32
    mov     ecx, [rsi + \cache + PLAIN_SET_SHIFT]
    mov     \set32, [rsi + \cache + PLAIN_SET_MASK]
    and     \set32, edx
    shl     \set32, cl
    add     \set, [rsi + \cache + PLAIN_SETS]
.endm

/* Makes the line of the address in rdx the newest of its set. Returns if it was there, and
 * otherwise calls the hook first. That would mostly wait for the host's caches, so what it needs is
 * prefetched once the line proves not to be the second newest. */
.macro use_line cache, hook
    find_set \cache, rax, eax
    and     rdx, [rsi + \cache + PLAIN_LINE_MASK]
    cmp     [rax + 8], rdx          /* a set of one way has room for a second, which stays 0 */
    jne     1f
    mov     rcx, [rax]
    test    rdx, rdx
    jz      1f
    mov     [rax], rdx
    mov     [rax + 8], rcx
    pop_search
    ret     8
1:  push    rdi
    .if     \cache == PLAIN_DATA
    prefetcht0 [r9]                 /* the guest is about to use it */
    .endif
    find_set PLAIN_LAST, rdi, edi
    prefetcht0 [rdi]
    mov     ecx, [rsp + 40 + 8]
    shr     ecx, SITE_WORD_SHIFT
    mov     rdi, gs:[THREAD_SITE_WORDS]
    prefetcht0 [rdi + rcx * 8]
    mov     esi, [rsi + \cache + PLAIN_WAYS]
    mov     rcx, rdx
2:  mov     rdi, [rax]
    mov     [rax], rcx
    cmp     rdi, rdx
    je      3f
    mov     rcx, rdi                /* the line that moves down a way */
    add     rax, 8
    dec     esi
    jnz     2b
    push_the_rest                   /* the five before it are what push_scratch pushes */
    call_pushed \hook, 8
    ret     8
    call_hook_with_rare_flags \hook
3:  pop     rdi
    pop_search
    ret     8
.endm

/* These three take an address in r9, and a size in the low byte of r10. */
routine x86_plain_access
    begin_search
    mov     rax, rdx
    xor     rax, r9
    test    rax, [rsi + PLAIN_DATA + PLAIN_LINE_MASK]
    jnz     .Lsplit_access
    use_line PLAIN_DATA, THREAD_DATA_MISS_HOOK
.Lsplit_access:
    push    rdi
    push_the_rest
    jmp     .Lany_access

/* The instruction ends in the line to look up. If it starts in another, that has been fetched. */
routine x86_plain_fetch
    begin_search
    use_line PLAIN_CODE, THREAD_CODE_MISS_HOOK

routine x86_plain_split_fetch
    push_scratch
    push_the_rest
    jmp     .Lany_fetch

/* These two take the address of a branch's counter in r9. */
routine x86_plain_taken
    movzx   r10d, byte ptr [r9]
    cmp     r10d, 2
    jb      1f
    mov     byte ptr [r9], 3
    ret     8
1:  inc     r10d
.Lplain_mispredict:
    mov     [r9], r10b
    call_hook THREAD_MISPREDICT_HOOK, 8
    ret     8
    call_hook_with_rare_flags THREAD_MISPREDICT_HOOK

routine x86_plain_not_taken
    movzx   r10d, byte ptr [r9]
    dec     r10d
    jg      .Lplain_mispredict
    mov     byte ptr [r9], 0
    ret     8
