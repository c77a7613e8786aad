"""Works out what an AArch64 instruction does from its assembly text alone.

It knows nothing of encodings, so with another project's disassembler it is a second opinion on our
decoder. Its answer has the fields that describe_words.c prints.
"""
import collections
import re

Description = collections.namedtuple("Description", """
    reads writes reads_flags sets_flags ending size loads stores addressing displacement extension
    shift acquires releases flops""")

NEXT, JUMP, BRANCH, CALL, INDIRECT_JUMP, INDIRECT_CALL, RETURN, SYSCALL, EMULATED = range(9)
NO_ADDRESS, OFFSET, PRE_INDEX, POST_INDEX, POST_REGISTER, INDEXED, LITERAL, BLOCK = range(8)
LINK, SP = 1 << 30, 1 << 31
BYTES = {"b": 1, "h": 2, "s": 4, "w": 4, "d": 8, "x": 8, "q": 16}
EXTENSIONS = {"uxtw": 2, "lsl": 3, "sxtw": 6, "sxtx": 7}
GENERAL = re.compile(r"\b(?:[wx](?:\d+|zr)|w?sp)\b")
OPERATIONS = "(?:add|clr|eor|set|[su]max|[su]min)"
ENDINGS = {"b|b.al|b.nv": JUMP, r"b\...|[ct]bn?z": BRANCH, "bl": CALL,
           "br(a[ab]z?)?": INDIRECT_JUMP, "blr(a[ab]z?)?": INDIRECT_CALL, "ret(a[ab])?": RETURN,
           "svc": SYSCALL}


def matches(pattern, text):
    return re.fullmatch(pattern, text) is not None


def set_of(names):
    result = 0
    for name in names:
        result |= SP if name.endswith("sp") else 0 if name.endswith("zr") else 1 << int(name[1:])
    return result


def signed(text):
    return (int(text.lstrip("#"), 0) + 2**63) % 2**64 - 2**63


def listed_bytes(name, operand):
    """The size of an access to a list such as {v0.4s, v1.4s} or {v0.b-v2.b}[3]."""
    found = re.findall(r"v(\d+)\.(\d*)(\w)", operand)
    count = (int(found[1][0]) - int(found[0][0])) % 32 + 1 if "-" in operand else len(found)
    lanes = 1 if name.endswith("r") else int(found[0][1] or 1)
    return count * lanes * BYTES[found[0][2]]


def access_size(name, data):
    if name.startswith("prf"):
        return 0
    if data.startswith("{"):
        return listed_bytes(name, data)
    is_pair = matches(r"(ld|st)([al]?x|n)?p(sw)?|casp\w*", name)
    narrow = name != "ldrab" and not matches(r"(ld|st)[su](max|min)[al]*", name) and name[-1]
    size = BYTES[narrow] if narrow in ("b", "h", "w") else BYTES[data.split(", ")[-1][0]]
    return size * (2 if is_pair else 1)


def describe_address(address):
    """Returns the fields for [base, ...] and what follows it."""
    inside, after = address[1:].split("]")
    base, *rest = inside.split(", ")
    if after.startswith(", x"):
        return {"addressing": POST_REGISTER}
    if after.startswith(", #"):
        return {"addressing": POST_INDEX, "displacement": signed(after[2:])}
    if rest and not rest[0].startswith("#"):
        extension, *shift = (rest[1] if rest[1:] else "lsl").split()
        return {"addressing": INDEXED, "extension": EXTENSIONS[extension],
                "shift": signed(shift[0]) if shift else 0}
    return {"addressing": PRE_INDEX if after == "!" else OFFSET,
            "displacement": signed(rest[0]) if rest else 0}


def describe_ordering(name, data):
    if atomic := re.fullmatch(f"(?:casp?|swp|(?:ld|st){OPERATIONS})(a?)(l?)[bh]?", name):
        return {"acquires": bool(atomic[1]), "releases": bool(atomic[2])}
    return {"acquires": matches(r"ldl?a\w+", name), "releases": matches(r"stl\w+", name)}


def describe_access(name, operands):
    data, address = re.fullmatch(r"(.*?), (\[[xs].*|#?\w+)", operands).groups()
    fields = (describe_address(address) if address.startswith("[")
              else {"addressing": LITERAL, "displacement": signed(address)})
    named = GENERAL.findall(data)
    is_atomic = matches(rf"(cas|swp|(ld|st){OPERATIONS})\w*", name)
    if name.startswith("cas"):
        read, written = named, named[:len(named) // 2]
    elif is_atomic:
        read, written = named[:1], named[1:]
    elif matches(r"stl?x\w+", name):
        read, written = named[1:], named[:1]
    else:
        read, written = (named, []) if name.startswith("st") else ([], named)
    if fields["addressing"] in (PRE_INDEX, POST_INDEX, POST_REGISTER):
        written = written + GENERAL.findall(address)[:1]
    return {**fields, **describe_ordering(name, data), "size": access_size(name, data),
            "reads": set_of(read + GENERAL.findall(address)), "writes": set_of(written),
            "loads": is_atomic or name.startswith("ld"),
            "stores": is_atomic or name.startswith("st")}


def implied_registers(name, operands):
    """Returns the sets of registers that are read and written without being named."""
    if matches("(pac|aut)i[ab]1716", name):
        return 3 << 16, 1 << 17
    if matches("(pac|aut)i[ab](sp|z)|xpaclri", name):
        return LINK | (SP if name.endswith("sp") else 0), LINK
    if name.startswith("ret") and not operands:
        return LINK | (0 if name == "ret" else SP), 0
    if (name, operands) in (("hint", "#0x28"), ("chkfeat", "x16")):
        return 1 << 16, 1 << 16
    return 0, LINK if matches("bl|blr.*", name) else 0


def flops_of(name, operands):
    each = (2 if matches("fn?m(add|sub)|fml[as]l?2?|fcmla|frecps|frsqrts|bf(dot|mmla|mlal.)", name)
            else matches("f(c?add|sub|abd|n?mul|mulx|div|sqrt|recpe|rsqrte)p?|f(max|min).*", name))
    lanes = each and re.search(r"v\d+\.(\d+)", operands)
    return each * (int(lanes[1]) if lanes and (operands[0] == "v" or name[-1] == "v") else 1)


def describe_work(name, operands):
    ending = next((ending for pattern, ending in ENDINGS.items() if matches(pattern, name)), NEXT)
    named = GENERAL.findall(operands)
    has_result = GENERAL.match(operands) and ending == NEXT and not matches(
        "c?cm[pn]|tst|rmif|setf.*", name)
    keeps_part = matches("movk|bf(i|xil|m|c)|(pac|aut)[id]z?[ab]|xpac[id]", name)
    reads, writes = implied_registers(name, operands)
    fields = {
        "ending": ending, "flops": flops_of(name, operands),
        "reads": reads | set_of(named[1:] if has_result and not keeps_part else named),
        "writes": writes | set_of(named[:1] if has_result else []),
        "reads_flags": ending != JUMP and matches(
            r"b\...|f?csel|cs(inc|inv|neg|etm?)|cin[cv]|cneg|f?ccm[pn]e?|(adc|sbc|ngc)s?|rmif|"
            "setf.*|cfinv|..flag", name) or operands.endswith(", nzcv"),
        "sets_flags": matches("(add|sub|and|bic|neg|adc|sbc|ngc)s|f?c?cm[pn]e?|tst|rmif|setf.*|"
                              "cfinv|..flag|fjcvtzs", name)
        or operands.startswith("nzcv") or ", rndr" in operands}
    if ending in (JUMP, BRANCH, CALL) or name in ("adr", "adrp"):
        fields["displacement"] = signed(operands.split()[-1])
    if name == "dc" and operands.startswith("zva"):
        fields.update(addressing=BLOCK, size=64, stores=True)
    return fields


def describe(text):
    name, _, operands = text.strip().lower().partition(" ")
    is_access = matches(r"(ld|st|cas|swp|prf)\w*", name)
    fields = (describe_access if is_access else describe_work)(name, operands)
    return Description(*(int(fields.get(field, 0)) for field in Description._fields))
