"""Writes a seeded random assembly program that prints its registers and memory at the end.

It leans on what a translator finds hard: the registers that probes borrow, flags that live across
branches, calls and returns, accesses that straddle lines or crowd one set, tail calls, indirect
jumps with many targets, and faults whose handler folds the whole context into the result.
"""
import random

from harness import HOST_FLAGS

FREE = ["rax", "rbx", "rcx", "rdx", "rsi", "rdi", "rbp", "r8", "r9", "r10", "r11", "r12", "r13"]
FAVOURED = FREE + ["r8", "r9", "r10", "r11"] * 2
CONDITIONS = ["z", "nz", "c", "nc", "s", "ns", "l", "ge", "le", "g", "be", "a", "o", "no", "p"]
FUNCTIONS, BLOCKS, ROUNDS, ARENA = 12, 10, 300, 1 << 22

START = f"""
    .intel_syntax noprefix
    .bss
    .balign 4096
cells:  .skip 4096
arena:  .skip {ARENA + 4096}
    .skip 65536
stack_top:
    .data
action: .quad handler, 0x04000004, restorer, 0
    .text
    .globl _start
_start:
    lea rsp, [rip + stack_top]
    mov eax, 13; mov edi, 11; lea rsi, [rip + action]; xor edx, edx; mov r10d, 8
    cmp byte ptr [rip + has_faults], 0
    je 1f
    syscall
1:  mov eax, 158; mov edi, 0x1001; lea rsi, [rip + cells + 512]; syscall
    mov eax, 158; mov edi, 0x1002; lea rsi, [rip + cells + 1024]; syscall
    lea r15, [rip + arena]
    mov qword ptr [rip + cells + 4088], {ROUNDS}
"""

FINISH = f"""
    dec qword ptr [rip + cells + 4088]
    jnz round
    .irp reg, {", ".join(FREE)}
    push \\reg
    .endr
    lea rsi, [rip + cells]
    mov ecx, {(ARENA + 8192) // 8}
1:  imul rax, rax, 31
    add rax, [rsi + rcx * 8 - 8]
    loop 1b
    push rax
    mov eax, 1; mov edi, 1; mov rsi, rsp; mov edx, {8 * len(FREE) + 8}; syscall
    mov eax, 60; xor edi, edi; syscall

handler:                            # the saved r14 is where to go on
    mov rax, [rdx + 176]
    and eax, 0x8c5
    mov ecx, 17
1:  imul rax, rax, 33
    add rax, [rdx + rcx * 8 + 32]
    loop 1b
    add [rip + cells + 4080], rax
    mov rax, [rdx + 88]
    mov [rdx + 168], rax
    ret
restorer:
    mov eax, 15
    syscall
"""


class Writer:
    """r15 points at the arena and r14 is scratch. Branches go forward, so the program ends."""

    def __init__(self, seed, has_faults):
        self.random = random.Random(seed)
        self.has_faults, self.has_avx2 = has_faults, {"avx2", "bmi2"} <= HOST_FLAGS
        self.lines, self.tables = [], []

    def pick(self, *choices):
        return self.random.choice(choices)

    def register(self):
        return self.random.choice(FAVOURED)

    def memory(self):
        offset = self.random.randrange(200)
        kind = self.random.randrange(6)
        if kind < 3:
            return self.pick(f"[rip + cells + {offset}]", f"gs:[{offset}]", f"fs:[{offset}]",
                             f"[r15 + {offset}]")
        index = self.register()
        if kind == 3:  # flags are left alone
            self.lines.append(f"mov r14, {index}; movzx r14d, r14w")
            return f"[r15 + r14 * {self.pick(1, 8)} + {offset}]"
        self.lines.append(f"and {index}, {self.pick(ARENA - 1, 0x1f000, 0x1c0040, 0xfff)}")
        return f"[r15 + {index} + {offset}]"

    def arithmetic(self):
        operation = self.pick("add", "sub", "adc", "sbb", "xor", "cmp", "mov", "mov")
        a, b, memory = self.register(), self.register(), self.memory()
        return self.pick(f"{operation} {a}, {b}", f"{operation} {a}, {memory}",
                         f"{operation} {memory}, {a}", f"{operation} byte ptr {memory}, 77",
                         f"xchg {a}, {b}", f"lea {a}, [{b} + {a} * 4 + 12345]")

    def partial_flags(self):
        a, b, condition = self.register(), self.register(), self.pick(*CONDITIONS)
        return self.pick(f"inc {a}", f"dec qword ptr {self.memory()}", f"rol {a}, 1", "cmc",
                         f"rcl {a}, 1", f"mov ecx, 0; shl {a}, cl", f"sar {a}, 0",
                         f"cmov{condition} {a}, {b}", f"set{condition} byte ptr {self.memory()}",
                         f"imul {a}, {b}, 0x2545f491; ror {a}, 23; cmp {a}, {b}")

    def stack(self):
        saved = self.random.sample(FREE, self.random.randint(1, 9))
        return "; ".join([f"push {reg}" for reg in saved] + [f"pop {reg}" for reg in saved])

    def unusual(self):
        offset = self.random.randrange(300)
        forms = [f"add ah, [rip + cells + {offset}]", f"xor gs:[{offset}], ch",
                 f"push qword ptr [rip + cells + {offset}]; pop qword ptr gs:[8]",
                 f"movups xmm1, {self.memory()}; movups [r15 + {offset}], xmm1",
                 f"lea rdi, [r15 + {offset * 900}]; mov rsi, r15; movzx ecx, dl; rep movsq",
                 f"lea rdi, [r15 + 9000]; mov ecx, {offset}; std; rep stosb; mov [rdi], al; cld"]
        if self.has_avx2:
            forms.append(f"shlx r9, [rip + cells + {offset}], r10")
            forms.append("vmovdqu ymm9, [r15]; vpsrld ymm9, ymm9, 13; vmovdqu ymm2, [r15 + 40];"
                         "vpgatherdd ymm3, [r15 + ymm9 * 4], ymm2; vmovdqu [r15 + 96], ymm3")
            forms.append(f"vmovdqu ymm10, [r15 + 8]; vpmaskmovq ymm3, ymm10, {self.memory()};"
                         f"vmaskmovps [r15 + {offset * 999}], xmm2, xmm3")
        if self.has_faults:
            access = self.pick("mov r11, [8]", "add [8], r9", "call [8]", "cmp r10, [8]",
                               "mov ah, [rip + cells - 0x300000]")
            forms.append(f"lea r14, [rip + 1f]; {access}; inc rax; 1:")
        return self.pick(*forms)

    def table(self, targets):
        self.tables.append(f"table{len(self.tables)}: .quad "
                           + ", ".join(self.pick(*targets) for _ in range(256)))
        self.lines.append(f"mov r14, {self.register()}; movzx r14d, r14b")
        return f"[table{len(self.tables) - 1} + r14 * 8]"

    def transfer(self, function, block):
        later = [f".Lf{function}b{other}" for other in range(block + 1, BLOCKS + 1)]
        callees = [f"f{other}" for other in range(function + 1, FUNCTIONS)]
        kind, condition = self.random.randrange(12), self.pick(*CONDITIONS)
        if kind < 4 or (kind > 6 and not callees):
            return f"j{condition} {self.pick(*later)}"
        if kind < 7:
            return self.pick(f"jmp {self.pick(*later)}", f"jmp {self.table(later[:6])}", "nop")
        if kind < 9:
            return f"call {self.pick(*callees)}"
        return self.pick(f"call {self.table(callees)}", f"j{condition} {self.pick(*callees)}")

    def function(self, number):
        self.lines.append(f".type f{number}, @function; f{number}:")
        for block in range(BLOCKS):
            self.lines.append(f".Lf{number}b{block}:")
            for _ in range(self.pick(0, 1, 2, 4, 9)):
                kinds = [self.arithmetic] * 5 + [self.partial_flags] * 3
                self.lines.append(self.pick(*kinds, self.stack, self.unusual)())
            self.lines.append(self.transfer(number, block))
        self.lines.append(f".Lf{number}b{BLOCKS}: ret; .size f{number}, . - f{number}")

    def program(self):
        self.lines += [START, *(f"movabs {reg}, {self.random.getrandbits(64)}" for reg in FREE)]
        self.lines.append("round: add rax, [rip + cells + 4088]")
        self.lines += [f"call f{number}" for number in range(FUNCTIONS)] + [FINISH]
        for number in range(FUNCTIONS):
            self.function(number)
        data = [".data", f"has_faults: .byte {int(self.has_faults)}", ".balign 8", *self.tables]
        return "\n".join(self.lines + data) + "\n"
