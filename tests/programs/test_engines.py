"""Holds the generated probes to the plain C models, and both to the processor."""
import os
import re
from pathlib import Path

import pytest

from harness import HOST_FLAGS, PLAIN_CPU, PYTHON, only_on, run
from random_program import Writer

SEEDS = range(int(os.environ.get("SIMPROF_SEEDS", 12)))
# Timing windows open when generated code next polls, which the reference engine does sooner.
WAYS = [[], ["--engine=reference"], ["--code-cache=1"], ["--stress-layout"]]


def cost_lines(parsed):
    """The lines of a profile, without the events that are measured on the host."""
    simulated = parsed.events.index("Syscalls") + 1
    for line in parsed.text.splitlines():
        if line.startswith(("pid:", "desc:", "summary:", "totals:")):
            continue
        is_cost = re.match(r"[-+*\d]", line)
        yield re.sub("( 0)+$", "", " ".join(line.split()[:2 + simulated])) if is_cost else line


def costs(parsed):
    return list(cost_lines(parsed))


@pytest.mark.parametrize("model", ["count", "sim"])
@pytest.mark.parametrize("seed", SEEDS)
def test_random_program_runs_and_counts_alike_in_every_way(profile, build_guest, seed, model):
    source = Writer(seed, has_faults=seed % 2 == 1).program()
    program = build_guest(source, "-nostdlib", "-static", "-g0", suffix=".s")
    native = run(program, text=False).stdout
    profiles = [profile("-q", f"--model={model}", "--no-windows", *way, program, text=False)
                for way in WAYS]
    assert [parsed.result.stdout for parsed in profiles] == [native] * len(WAYS)
    assert profiles[0].totals["Bi"] and profiles[0].calls
    for parsed in profiles[1:]:
        assert costs(parsed) == costs(profiles[0])


@pytest.mark.parametrize("model", ["count", "sim"])
def test_engines_agree_on_a_real_program(profile, model):
    fast, reference, relaid = (
        profile("-q", f"--model={model}", "--no-windows", "--repeatable", *way,
                PYTHON, "-S", "-c", "sorted(map(str, range(3000)))")
        for way in [*WAYS[:2], ["--stress-layout"]])
    assert fast.totals["Ir"] > 10**7
    assert costs(fast) == costs(reference) == costs(relaid)


# It touches more pages than the models keep, so that some share a bucket and some are forgotten.
SCATTERED = """
memory = bytearray(96 << 20)
for n in range(40_000):
    memory[n * n * 4099 % len(memory)] += n % 3 == 0
"""
SHAPES = {
    "wide": "l1_data = 48K 12\nl1_code = 64K 16\nl2 = 1M 16\nstride_reach = 3\nloop_reach = 900",
    "tiny": "l1_data = 2K 2\nl1_code = 3K 3\nl2 = 8K 4\nl3 = 1M 16\n"
            "data_tlb_entries = 4\nsecond_tlb_entries = 16\nbranch_entries = 256",
}


@pytest.mark.parametrize("shape", SHAPES)
def test_engines_agree_on_models_of_other_shapes(profile, shape):
    Path("shaped.cpu").write_text(f"base = {PLAIN_CPU}\n{SHAPES[shape]}\n")
    fast, reference = (profile("-q", "--cpu=shaped.cpu", "--no-windows", "--repeatable", *way,
                               PYTHON, "-S", "-c", SCATTERED) for way in WAYS[:2])
    assert fast.totals["DLmr"] > 10_000
    assert costs(fast) == costs(reference)


MASKED_SWEEP = """
#include <immintrin.h>
#include <stdlib.h>
static char buffer[128 << 14] __attribute__((aligned(128)));
__attribute__((noinline)) void sweep(unsigned lanes) {
    for (char *pair = buffer; pair < buffer + sizeof buffer; pair += 128)
        STORE;
}
int main(int argc, char **argv) {
    sweep(atoi(argv[1]));
    return *(volatile char *)buffer;
}
"""
# Each is centred on the boundary between two lines, with lanes 0 to 3 of 8 in the first.
MASKED_STORES = {
    "avx2": "_mm256_maskstore_epi32((int *)(pair + 48), _mm256_sllv_epi32(_mm256_set1_epi32(lanes),"
            " _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24)), _mm256_set1_epi32(7))",
    "avx512f": "_mm512_mask_storeu_epi64(pair + 32, lanes, _mm512_set1_epi64(7))",
    "avx512bw": "_mm512_mask_storeu_epi8(pair + 60, lanes, _mm512_set1_epi8(7))",
}


@only_on("x86_64")
@pytest.mark.parametrize("model", ["sim", "detail"])
@pytest.mark.parametrize("feature", MASKED_STORES)
def test_masked_store_touches_only_its_active_lanes(profile, build_guest, feature, model):
    if feature not in HOST_FLAGS:
        pytest.skip(f"this processor lacks {feature}")
    source = MASKED_SWEEP.replace("STORE", MASKED_STORES[feature])
    program = build_guest(source, f"-m{feature}")
    options = ("-q", "--inline=no", f"--model={model}")
    misses = [profile(*options, program, lanes).self_cost["sweep"]["D1mw"]
              for lanes in (0, 0x80)]
    assert misses == [0, 1 << 14]


# The instruction, its offset from a line's end, and masks with which it touches nothing, only that
# line, and the next one. Bits beyond an instruction's lanes must not count.
MASKED_FORMS = [
    ("vaddps (%0), %%zmm0, %%zmm0%{%%k1%}", 32, (0, 0x80, 0x100)),
    ("vaddpd (%0), %%ymm0, %%ymm0%{%%k1%}", 16, (0xf0, 2, 4)),
    ("vcmpeqps (%0), %%zmm0, %%k2%{%%k1%}", 32, (0, 0x80, 0x100)),
    ("vcvtpd2psx (%0), %%xmm0%{%%k1%}", 8, (0xfc, 1, 2)),
    ("vpmovzxbd (%0), %%zmm0%{%%k1%}", 8, (0, 0x80, 0x100)),
    ("vpmovdb %%zmm0, (%0)%{%%k1%}", 8, (0, 0x80, 0x100)),
    ("vpcompressd %%zmm0, (%0)%{%%k1%}", 8, (0, 0x8100, 7)),
    ("vpexpandq (%0), %%zmm0%{%%k1%}", 16, (0xff00, 0xc0, 7)),
    ("vmovss (%0), %%xmm0%{%%k1%}", 0, (0xfffe, None, 1)),
    ("vaddps (%0)%{1to8%}, %%ymm0, %%ymm0%{%%k1%}", 0, (0xff00, None, 0x80)),
    ("vpbroadcastd (%0), %%zmm0%{%%k1%}", 0, (0, None, 0x8000)),
    ("vpermd (%0), %%zmm0, %%zmm0%{%%k1%}", 32, (None, None, 0)),  # a shuffle reads it all
]


@only_on("x86_64")
@pytest.mark.parametrize("engine", [[], ["--engine=reference"]])
def test_masked_instructions_touch_only_their_active_lanes(profile, build_guest, engine):
    if "avx512vl" not in HOST_FLAGS:
        pytest.skip("this processor lacks avx512f")
    lines = 2048
    cases = [(text, offset, mask, reach) for text, offset, masks in MASKED_FORMS
             for reach, mask in enumerate(masks) if mask is not None]
    source = f"static char buffer[{len(cases)}][128 * {lines}] __attribute__((aligned(128)));\n"
    for n, (text, offset, mask, _) in enumerate(cases):
        source += f"""void sweep{n}(char *p) {{
            asm volatile("kmovw %1, %%k1; {text}" :: "r"(p + 64 - {offset}), "r"({mask}));
        }}\n"""
    # The first of each pair of lines is loaded beforehand, unless nothing should be touched.
    source += "int main(void) {" + "".join(
        f"""for (char *p = buffer[{n}]; p < buffer[{n + 1}]; p += 128) {{
            if ({reach}) *(volatile char *)p;
            sweep{n}(p);
        }}""" for n, (*_, reach) in enumerate(cases)) + "}"
    found = profile("-q", *engine, build_guest(source, "-fno-inline")).self_cost
    misses = [found[f"sweep{n}"]["D1mr"] + found[f"sweep{n}"]["D1mw"] for n in range(len(cases))]
    assert misses == [lines * (reach == 2) for *_, reach in cases]
