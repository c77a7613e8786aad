"""Writes a seeded random AArch64 program that prints its registers and memory at the end.

It leans on what a translator finds hard: the registers that generated code steals, in every field
and several at once; every way of addressing; accesses that straddle lines or crowd one set;
exclusive pairs; flags that live across branches, calls and returns; tail calls; indirect jumps with
many targets; and faults whose handler folds the whole context into the result.
"""
import random

from harness import HOST_FLAGS

ARENA_BASE, SCRATCH = 27, 26
FREE = [number for number in range(30) if number not in (ARENA_BASE, SCRATCH)]
STOLEN = [14, 15, 16, 17, 18]
FAVOURED = FREE + STOLEN * 6 + [30] * 3
CONDITIONS = ["eq", "ne", "cs", "cc", "mi", "pl", "vs", "vc", "hi", "ls", "ge", "lt", "gt", "le"]
FUNCTIONS, BLOCKS, ARENA = 12, 10, 1 << 22
MARGIN = 1 << 16  # on both sides of the arena, for displacements

START = f"""
    .arch armv8.5-a+crc
    .macro address to, symbol
    adrp \\to, \\symbol; add \\to, \\to, :lo12:\\symbol
    .endm
    .bss
    .balign 4096
cells:  .skip {MARGIN}
arena:  .skip {ARENA + MARGIN}
    .skip 65536
stack_top:
    .data
action: .quad handler, 0x04000004, restorer, 0
    .text
    .globl _start
_start:
    address x0, stack_top; mov sp, x0
    address x27, arena; msr tpidr_el0, x27
"""

# Signatures differ from run to run, so none may stay in a register.
PROLOGUE = "paciasp; str x30, [sp, -16]!; mov x30, x3"
EPILOGUE = "ldr x30, [sp], 16; autiasp"
UNSIGN = "xpaclri"
CATCH_FAULTS = "mov x0, 11; address x1, action; mov x2, 0; mov x3, 8; mov x8, 134; svc 0"

FINISH = f"""
    address x26, rounds; ldr x30, [x26]; subs x30, x30, 1; str x30, [x26]
    b.ne round
    .irp number, {", ".join(map(str, FREE))}
    str x\\number, [sp, -16]!
    .endr
    address x1, cells; ldr x2, ={ARENA + 2 * MARGIN}; mov x3, 31
1:  ldp x4, x5, [x1], 16; madd x0, x0, x3, x4; madd x0, x0, x3, x5
    subs x2, x2, 16; b.ne 1b
    str x0, [sp, -16]!
    mov x0, 1; mov x1, sp; mov x2, {16 * len(FREE) + 16}; mov x8, 64; svc 0
    mov x0, 0; mov x8, 93; svc 0
    .ltorg

handler:                            // x0 to x30, sp and pc start at 184; x26 is where to go on
    ldr x0, [x2, 448]; lsr x0, x0, 28
    add x3, x2, 184; mov x4, 33; mov x6, 33
1:  ldr x5, [x3], 8; madd x0, x0, x6, x5; subs x4, x4, 1; b.ne 1b
    address x3, cells; ldr x4, [x3]; add x4, x4, x0; str x4, [x3]
    ldr x0, [x2, 184 + 8 * 26]; str x0, [x2, 440]
    ret
restorer:
    mov x8, 139; svc 0
"""


class Writer:
    """x27 points at the arena and x26 is scratch. Branches go forward, so the program ends.

    A program that is to be single-stepped can have no exclusive pairs, as each step breaks one.
    """

    def __init__(self, seed, has_faults, features=HOST_FLAGS, has_exclusives=True, rounds=300):
        self.random = random.Random(seed)
        self.has_faults, self.has_exclusives, self.rounds = has_faults, has_exclusives, rounds
        self.features = features
        self.lines, self.tables = [], []

    def pick(self, *choices):
        return self.random.choice(choices)

    def registers(self, count):
        """Different ones."""
        chosen = []
        while len(chosen) < count:
            chosen += {f"x{self.random.choice(FAVOURED)}"} - set(chosen)
        return chosen

    def point(self, base, alignment=1):
        """Points a register into the arena, and leaves the flags alone."""
        mask = self.pick(ARENA - 1, 0x1f000, 0x1c0000, 0xfff) & -alignment
        self.lines.append(f"and {base}, {self.registers(1)[0]}, {mask}; add {base}, {base}, x27")
        if self.random.randrange(8) == 0:
            self.lines.append(f"orr {base}, {base}, 0x3c << 56")  # a tag, which accesses ignore

    def arithmetic(self):
        a, b, c, d = (self.registers(1)[0] for _ in range(4))
        condition, number = self.pick(*CONDITIONS), self.random.randrange(1, 32)
        operation = self.pick("add", "adds", "sub", "subs", "eor", "ands", "orn")
        return self.pick(
            f"{operation} {a}, {b}, {c}", f"{operation} {a}, {b}, {c}, lsr {number}",
            f"{self.pick('adc', 'sbcs', 'umulh', 'ror', 'udiv')} {a}, {b}, {c}",
            f"madd {a}, {b}, {c}, {d}; add {a}, {a}, 1234", f"add {a}, {b}, w{c[1:]}, sxtw 2",
            f"movk {a}, {number * 1999}, lsl 16", f"bfi {a}, {b}, {number}, 17",
            f"extr {a}, {b}, {c}, {number}", f"csinc {a}, {b}, {c}, {condition}",
            f"ccmp {a}, {b}, {number % 16}, {condition}", f"cmp w{a[1:]}, w{b[1:]}",
            f"mrs {a}, nzcv", f"and x26, {a}, 15 << 28; msr nzcv, x26", f"mrs {a}, tpidr_el0",
            f"fmov d{number}, {a}; dup v0.2d, {b}; add v1.2d, v0.2d, v{number}.2d;"
            f"umov {c}, v1.d[0]",
            f"adr {a}, . + {number}", f"adrp {a}, arena + {number << 12}", f"mov {a}, sp",
            f"ldr {a}, ={self.random.getrandbits(64)}", f"ldr q2, ={self.random.getrandbits(99)}",
            f"ldrsw {a}, ={self.random.getrandbits(32)}")

    def access(self):
        base, a, b, index = self.registers(4)
        small, kind = self.random.randrange(-256, 256), self.pick("ld", "st")
        self.point(base)
        self.lines.append(f"and {index}, {index}, 0x7ff")
        w, vector = f"w{a[1:]}", self.random.randrange(28)
        operation, data, shift = self.pick(
            ("r", a, 3), ("r", w, 2), ("rh", w, 1), ("rb", w, 0), ("r", f"q{vector}", 4))
        place = self.pick(
            f"[{base}, {small}]", f"[{base}, {small}]!", f"[{base}], {small}", f"[{base}, {index}]",
            f"[{base}, {abs(small) * 7 << shift}]", f"[{base}, w{index[1:]}, sxtw {shift}]")
        pair = self.pick(f"[{base}, {small & -16}]", f"[{base}, {small & -16}]!",
                         f"[{base}], {small & -16}")
        after = self.pick("", f", {index}")
        return self.pick(
            *[f"{kind}{operation} {data}, {place}"] * 4, f"{kind}p {a}, {b}, {pair}",
            f"{kind}p q{vector}, q31, {pair}", f"ldr {base}, [{base}, {index}]",
            f"ldp {base}, {a}, [{base}]", f"stp {base}, {base}, [{base}]",
            f"ldrsh {a}, [{base}, 62]; ldr {b}, [{base}], 9; str {a}, [{base}, 30]",
            f"{kind}{self.pick(1, 4)} {{v{vector}.4s - v{vector + 3}.4s}}, [{base}]{after}",
            f"{kind}2 {{v{vector}.h, v{vector + 1}.h}}[5], [{base}], 4",
            f"prfm pldl1keep, [{base}, {index}]", f"dc zva, {base}", f"dc cvau, {base}")

    def stack(self):
        saved = self.registers(self.pick(2, 4, 8))
        pairs = list(zip(saved[::2], saved[1::2]))
        return "; ".join([f"stp {a}, {b}, [sp, -16]!" for a, b in pairs]
                         + [f"ldp {a}, {b}, [sp], 16" for a, b in pairs])

    def atomic(self):
        base, a, b, status = self.registers(4)
        self.point(base, alignment=16)
        w, status = f"w{a[1:]}", f"w{status[1:]}"
        forms = [f"ldar {a}, [{base}]; stlrh w{b[1:]}, [{base}]; dmb ish"]
        if self.has_exclusives:
            forms += [f"1: {load}, [{base}]; add {a}, {a}, 77; {store}, [{base}]; cbnz {status}, 1b"
                      for load, store in ((f"ldaxr {a}", f"stlxr {status}, {a}"),
                                          (f"ldxrb {w}", f"stxrb {status}, {w}"),
                                          (f"ldxp {a}, {b}", f"stlxp {status}, {b}, {a}"))]
            forms.append(f"ldxr {a}, [{base}]; clrex; stxr {status}, {b}, [{base}]")
        if "atomics" in self.features:
            first, second = self.random.sample([0, 14, 16, 18], 2)
            forms += [f"ldaddal {a}, {b}, [{base}]", f"swph {w}, w{b[1:]}, [{base}]",
                      f"ldr {a}, [{base}]; casl {a}, {b}, [{base}]", f"steor {a}, [{base}]",
                      f"mov x26, {base}; ldp x{first}, x{first + 1}, [x26];"
                      f"casp x{first}, x{first + 1}, x{second}, x{second + 1}, [x26]"]
        return self.pick(*forms)

    def unusual(self):
        a, b, c = self.registers(3)
        forms = [f"address x17, arena; pacia1716; autia1716; ldr {a}, [x17]", "isb", "yield"]
        if "paca" in self.features:
            forms.append(f"mov {a}, x27; pacdza {a}; ldraa {b}, [{a}, 64]!")
            forms.append(f"adr {a}, 1f; pacib {a}, {b}; brab {a}, {b}; udf 0; 1: xpaci {a}")
        if self.has_faults:
            access = self.pick(f"ldr {b}, [{a}], 8", f"stp {b}, {c}, [{a}, 16]!",
                               f"ldp {b}, {c}, [{a}]", f"ldaxr {b}, [{a}]", f"dc zva, {a}",
                               f"ld1 {{v3.2d}}, [{a}], {b}")
            forms += [f"adr x26, 1f; mov {a}, 64; {access}; add x0, x0, 1; 1:"] * 2
        return self.pick(*forms)

    def through_table(self, branch, targets):
        self.tables.append(f"table{len(self.tables)}: .quad "
                           + ", ".join(self.pick(*targets) for _ in range(256)))
        index, target = self.registers(2)
        return (f"and x26, {index}, 255; address {target}, table{len(self.tables) - 1};"
                f"ldr {target}, [{target}, x26, lsl 3]; {branch} {target}")

    def conditional(self, target):
        register = self.registers(1)[0]
        return self.pick(*[f"b.{self.pick(*CONDITIONS)} {target}"] * 3,
                         f"{self.pick('cbz', 'cbnz')} w{register[1:]}, {target}",
                         f"{self.pick('tbz', 'tbnz')} {register}, {self.pick(0, 5, 40)}, {target}")

    def transfer(self, function, block):
        later = [f".Lf{function}b{other}" for other in range(block + 1, BLOCKS + 1)]
        callees = [f"f{other}" for other in range(function + 1, FUNCTIONS)]
        kind = self.random.randrange(12)
        if kind < 4 or (kind > 6 and not callees):
            return self.conditional(self.pick(*later))
        if kind < 7:
            return self.pick(f"{self.pick('b', 'b.al', 'b.nv')} {self.pick(*later)}",
                             self.through_table("br", later[:6]), "nop")
        if kind < 9:
            return f"bl {self.pick(*callees)}; {UNSIGN}"
        tail_call = f"{EPILOGUE}; {self.conditional(self.pick(*callees))}; {PROLOGUE}"
        return self.pick(f"{self.through_table('blr', callees)}; {UNSIGN}", tail_call)

    def function(self, number):
        self.lines.append(f".type f{number}, %function; f{number}: {PROLOGUE}")
        kinds = [self.arithmetic] * 6 + [self.access] * 4 + [self.stack, self.atomic, self.unusual]
        for block in range(BLOCKS):
            self.lines.append(f".Lf{number}b{block}:")
            for _ in range(self.pick(0, 1, 2, 4, 7)):
                self.lines.append(self.pick(*kinds)())
            self.lines.append(self.transfer(number, block))
        ending = self.pick(f"{EPILOGUE}; ret", f"{EPILOGUE}; mov x16, x30; ret x16",
                           *["ldr x30, [sp], 16; retaa"] * ("paca" in self.features))
        self.lines.append(f".Lf{number}b{BLOCKS}: {ending}")
        self.lines.append(f".size f{number}, . - f{number}; .ltorg")

    def program(self):
        self.lines += [START, CATCH_FAULTS if self.has_faults else ""]
        self.lines += [f"ldr x{number}, ={self.random.getrandbits(64)}" for number in FREE]
        self.lines.append("round: address x26, rounds; ldr x26, [x26]; add x0, x0, x26")
        self.lines += [f"bl f{number}" for number in range(FUNCTIONS)] + [FINISH]
        for number in range(FUNCTIONS):
            self.function(number)
        data = [".data", ".balign 8", f"rounds: .quad {self.rounds}", *self.tables]
        return "\n".join(self.lines + data) + "\n"
