/* The forms of floating-point, Advanced SIMD and cryptographic operations. form.h explains them. */
#include "isa/aarch64/decode/form.h"

#define SCALAR(cost) .family = FAMILY_SCALAR_FLOAT, .class = TIMING_##cost
#define SIMD(cost) .family = FAMILY_SIMD, .class = TIMING_##cost
#define FLOAT(cost) .family = FAMILY_SIMD_FLOAT, .class = TIMING_##cost
#define HALF(cost) .family = FAMILY_SIMD_HALF, .class = TIMING_##cost
#define WIDENED(cost) .family = FAMILY_SIMD_WIDENED, .class = TIMING_##cost
#define COMPLEX(cost) .family = FAMILY_SIMD_COMPLEX, .class = TIMING_##cost

// clang-format off
const struct form vector_forms[] = {
    /* Between floating-point and general registers. */
    {"scvtf",   "- 00 11110 -- 0 00 01- ------ r d", SCALAR(CONVERT)},
    {"fcvtzs",  "- 00 11110 -- 0 11 00- ------ s w", SCALAR(CONVERT)},
    {"fcvtns",  "- 00 11110 -- 1 -- 00- 000000 s w", SCALAR(CONVERT)},
    {"scvtf",   "- 00 11110 -- 1 00 01- 000000 r d", SCALAR(CONVERT)},
    {"fcvtas",  "- 00 11110 -- 1 00 10- 000000 s w", SCALAR(CONVERT)},
    {"fmov",    "- 00 11110 -- 1 0- 110 000000 s w", SCALAR(FROM_VECTOR)},
    {"fmov",    "- 00 11110 -- 1 00 111 000000 r d", SCALAR(TO_VECTOR)},
    {"fmov",    "1 00 11110 10 1 01 111 000000 r a", SCALAR(SHUFFLE)},
    {"fjcvtzs", "0 00 11110 01 1 11 110 000000 s w", SCALAR(CONVERT), .notes = SETS_FLAGS},

    /* Scalar floating point. */
    {"fmov",    "000 11110 -- 1 000000 10000 s d", SCALAR(VECTOR_MOVE)},
    {"fsqrt",   "000 11110 01 1 000011 10000 s d", SCALAR(SQUARE_ROOT)},
    {"fsqrt",   "000 11110 -- 1 000011 10000 s d", SCALAR(DOUBLE_DIVIDE)},
    {"fabs",    "000 11110 -- 1 0000-- 10000 s d", SCALAR(VECTOR_INTEGER)},
    {"fcvt",    "000 11110 -- 1 00---- 10000 s d", SCALAR(CONVERT)},
    {"frint32z", "000 11110 0- 1 0100-- 10000 s d", SCALAR(CONVERT)},
    {"fcmp",    "000 11110 -- 1 s 00 1000 s -0000", SCALAR(FLOAT_COMPARE),
                                                    .notes = SETS_FLAGS | NO_FLOPS},
    {"fcmp",    "000 11110 -- 1 ----- 00 1000 s -1000", SCALAR(FLOAT_COMPARE),
                                                        .notes = SETS_FLAGS | NO_FLOPS},
    {"fccmp",   "000 11110 -- 1 s ---- 01 s - ----", SCALAR(FLOAT_COMPARE),
                                                     .notes = READS_FLAGS | SETS_FLAGS | NO_FLOPS},
    {"fmov",    "000 11110 -- 1 -------- 100 00000 d", SCALAR(VECTOR_INTEGER)},
    {"fmul",    "000 11110 -- 1 s -000 10 s d", SCALAR(FLOAT_MULTIPLY)},
    {"fdiv",    "000 11110 01 1 s 0001 10 s d", SCALAR(DOUBLE_DIVIDE)},
    {"fdiv",    "000 11110 -- 1 s 0001 10 s d", SCALAR(FLOAT_DIVIDE)},
    {"fadd",    "000 11110 -- 1 s 001- 10 s d", SCALAR(FLOAT_ADD)},
    {"fmax",    "000 11110 -- 1 s 01-- 10 s d", SCALAR(FLOAT_COMPARE)},
    {"fcsel",   "000 11110 -- 1 s ---- 11 s d", SCALAR(VECTOR_INTEGER), .notes = READS_FLAGS},
    {"fmadd",   "000 11111 -- - s - s s d", SCALAR(FLOAT_FUSED)},
    {"",        "- 0- 1111- ------------------------", .family = FAMILY_REFUSED},

    /* Cryptography. */
    {"aese",    "01001110 00 10100 0010- 10 s a", SIMD(CIPHER)},
    {"aesmc",   "01001110 00 10100 0011- 10 s d", SIMD(VECTOR_MOVE)}, /* cores fuse it with aese */
    {"sha1c",   "01011110 00 0 s 0 --- 00 s a", SIMD(HASH_ROUND)},
    {"sha1h",   "01011110 00 10100 00000 10 s d", SIMD(CIPHER)},
    {"sha1su1", "01011110 00 10100 000-- 10 s a", SIMD(CIPHER)},
    {"eor3",    "11001110 0-- s 0 s s d", SIMD(VECTOR_INTEGER)},
    {"sm3tt1a", "11001110 010 s 10 -- -- s a", SIMD(CIPHER)},
    {"rax1",    "11001110 011 s 1 0 00 11 s d", SIMD(VECTOR_INTEGER)},
    {"sha512h", "11001110 011 s 1 - 00 -- s a", SIMD(HASH_ROUND)},
    {"xar",     "11001110 100 s ------ s d", SIMD(VECTOR_INTEGER)},
    {"sha512su0", "11001110 110 00000 1000 0- s a", SIMD(CIPHER)},

    /* Copies and permutations. */
    {"dup",     "0 - 0 -1110000 ----- 0 0000 1 s d", SIMD(SHUFFLE)},
    {"dup",     "0 - 0 01110000 ----- 0 0001 1 r d", SIMD(TO_VECTOR)},
    {"ins",     "0 1 0 01110000 ----- 0 0011 1 r a", SIMD(SHUFFLE)},
    {"umov",    "0 - 0 01110000 ----- 0 01-1 1 s w", SIMD(FROM_VECTOR)},
    {"ins",     "0 1 1 01110000 ----- 0 ---- 1 s a", SIMD(SHUFFLE)},
    {"tbl",     "0 - 001110 00 0 s 0 0- 0 00 s d", SIMD(SHUFFLE)},
    {"tbl",     "0 - 001110 00 0 s 0 1- 0 00 s d", SIMD(PERMUTE)},
    {"tbx",     "0 - 001110 00 0 s 0 -- 1 00 s a", SIMD(PERMUTE)},
    {"zip1",    "0 - 001110 -- 0 s 0 --- 10 s d", SIMD(SHUFFLE)},
    {"ext",     "0 - 101110 00 0 s 0 ---- 0 s d", SIMD(SHUFFLE)},

    /* Three registers of one type. */
    {"bsl",     "0 - 1 01110 1- 1 s 00011 1 s a", SIMD(VECTOR_INTEGER)},
    {"bsl",     "0 - 1 01110 01 1 s 00011 1 s a", SIMD(VECTOR_INTEGER)},
    {"and",     "0 - - -1110 -- 1 s 00--- 1 s d", SIMD(VECTOR_INTEGER)},
    {"sshl",    "0 - - -1110 -- 1 s 010-- 1 s d", SIMD(VECTOR_SHIFT)},
    {"saba",    "0 - - 01110 -- 1 s 01111 1 s a", SIMD(VECTOR_MULTIPLY)},
    {"smax",    "0 - - 01110 -- 1 s 011-- 1 s d", SIMD(VECTOR_INTEGER)},
    {"add",     "0 - - -1110 -- 1 s 1000- 1 s d", SIMD(VECTOR_INTEGER)},
    {"mla",     "0 - - 01110 -- 1 s 10010 1 s a", SIMD(VECTOR_LONG_MULTIPLY)},
    {"mul",     "0 - - 01110 -- 1 s 10011 1 s d", SIMD(VECTOR_LONG_MULTIPLY)},
    {"sqdmulh", "0 - - -1110 -- 1 s 10110 1 s d", SIMD(VECTOR_LONG_MULTIPLY)},
    {"addp",    "0 - - 01110 -- 1 s 101-- 1 s d", SIMD(VECTOR_INTEGER)},
    {"fmla",    "0 . 0 01110 -. 1 s 11001 1 s a", FLOAT(FLOAT_FUSED)},
    {"fmlal2",  "0 . 1 01110 -- 1 s 11001 1 s a", WIDENED(FLOAT_FUSED)},
    {"fmlal",   "0 . 0 01110 -- 1 s 11101 1 s a", WIDENED(FLOAT_FUSED)},
    {"fadd",    "0 . - .1110 -. 1 s 11010 1 s d", FLOAT(FLOAT_ADD)},
    {"fmul",    "0 . - .1110 0. 1 s 11011 1 s d", FLOAT(FLOAT_MULTIPLY)},
    {"fcmeq",   "0 . - .1110 -. 1 s 1110- 1 s d", FLOAT(FLOAT_COMPARE), .notes = NO_FLOPS},
    {"fmax",    "0 . - 01110 -. 1 s 11--0 1 s d", FLOAT(FLOAT_COMPARE)},
    {"frecps",  "0 . 0 .1110 -. 1 s 11111 1 s d", FLOAT(FLOAT_FUSED)},
    {"fdiv",    "0 . 1 01110 0. 1 s 11111 1 s d", FLOAT(PACKED_DIVIDE)},
    {"fmla",    "0 . 0 01110 -1 0 s 00001 1 s a", HALF(FLOAT_FUSED)},
    {"fadd",    "0 . - .1110 -1 0 s 00010 1 s d", HALF(FLOAT_ADD)},
    {"fmul",    "0 . - .1110 01 0 s 00011 1 s d", HALF(FLOAT_MULTIPLY)},
    {"fcmeq",   "0 . - .1110 -1 0 s 0010- 1 s d", HALF(FLOAT_COMPARE), .notes = NO_FLOPS},
    {"fmax",    "0 . - 01110 -1 0 s 00--0 1 s d", HALF(FLOAT_COMPARE)},
    {"frecps",  "0 . 0 .1110 -1 0 s 00111 1 s d", HALF(FLOAT_FUSED)},
    {"fdiv",    "0 . 1 01110 01 0 s 00111 1 s d", HALF(PACKED_DIVIDE)},
    {"sqrdmlah", "0 - 1 -1110 -- 0 s 1000- 1 s a", SIMD(VECTOR_LONG_MULTIPLY)},
    {"sdot",    "0 - - 01110 10 0 s 10--- 1 s a", SIMD(VECTOR_MULTIPLY)},
    {"fcmla",   "0 . 1 01110 .. 0 s 110-- 1 s a", COMPLEX(FLOAT_FUSED)},
    {"fcadd",   "0 . 1 01110 .. 0 s 111-0 1 s d", COMPLEX(FLOAT_ADD)},
    {"bfmlalb", "0 - 1 01110 11 0 s 11111 1 s a", WIDENED(FLOAT_FUSED), .notes = FULL_WIDTH},
    {"bfdot",   "0 . 1 01110 01 0 s 111-1 1 s a", WIDENED(FLOAT_FUSED)},

    /* Three registers of different types. */
    {"saddl",   "0 - - 01110 -- 1 s 00-- 00 s d", SIMD(VECTOR_INTEGER)},
    {"addhn",   "0 - - 01110 -- 1 s 01-0 00 s n", SIMD(VECTOR_INTEGER)},
    {"sabal",   "0 - - 01110 -- 1 s 0101 00 s a", SIMD(VECTOR_MULTIPLY)},
    {"sabdl",   "0 - - 01110 -- 1 s 0111 00 s d", SIMD(VECTOR_INTEGER)},
    {"smlal",   "0 - - -1110 -- 1 s 10-- 00 s a", SIMD(VECTOR_MULTIPLY)},
    {"smull",   "0 - - -1110 -- 1 s 110- 00 s d", SIMD(VECTOR_MULTIPLY)},
    {"pmull",   "0 - 0 01110 -- 1 s 1110 00 s d", SIMD(CARRYLESS_MULTIPLY)},

    /* Two registers, and reductions. */
    {"rev64",   "0 - - 01110 -- 10000 0000- 10 s d", SIMD(SHUFFLE)},
    {"suqadd",  "0 - - -1110 -- 10000 00011 10 s a", SIMD(VECTOR_INTEGER)},
    {"sadalp",  "0 - - 01110 -- 10000 00110 10 s a", SIMD(VECTOR_MULTIPLY)},
    {"fcmeq",   "0 . - .1110 1. 10000 011-- 10 s d", FLOAT(FLOAT_COMPARE), .notes = NO_FLOPS},
    {"abs",     "0 - - -1110 -- 10000 0---- 10 s d", SIMD(VECTOR_INTEGER)},
    {"shll",    "0 - 1 01110 -- 10000 10011 10 s d", SIMD(VECTOR_SHIFT)},
    {"xtn",     "0 - - -1110 -- 10000 10010 10 s n", SIMD(SHUFFLE)},
    {"sqxtn",   "0 - - -1110 -- 10000 10100 10 s n", SIMD(VECTOR_SHIFT)},
    {"fcvtn",   "0 . - .1110 -. 10000 10110 10 s n", FLOAT(CONVERT)},
    {"fcvtl",   "0 . 0 01110 0. 10000 10111 10 s d", FLOAT(CONVERT)},
    {"fsqrt",   "0 . 1 01110 1. 10000 11111 10 s d", FLOAT(SQUARE_ROOT)},
    {"frecpe",  "0 . - .1110 1. 10000 11101 10 s d", FLOAT(FLOAT_MULTIPLY)},
    {"fcvtzs",  "0 . - .1110 -. 10000 11--- 10 s d", FLOAT(CONVERT)},
    {"fcmeq",   "0 . - .1110 11 11100 011-- 10 s d", HALF(FLOAT_COMPARE), .notes = NO_FLOPS},
    {"fsqrt",   "0 . 1 01110 11 11100 11111 10 s d", HALF(SQUARE_ROOT)},
    {"frecpe",  "0 . - .1110 11 11100 11101 10 s d", HALF(FLOAT_MULTIPLY)},
    {"fcvtzs",  "0 . - .1110 -1 11100 11--- 10 s d", HALF(CONVERT)},
    {"faddp",   "0 1 - 11110 0. 11000 01101 10 s d", FLOAT(FLOAT_ADD)},
    {"fmaxv",   "0 . 0 01110 -0 11000 011-- 10 s d", HALF(FLOAT_COMPARE)},
    {"fmaxv",   "0 . - .1110 -. 11000 011-- 10 s d", FLOAT(FLOAT_COMPARE)},
    {"addv",    "0 - - -1110 -- 11000 --01- 10 s d", SIMD(PERMUTE)},

    /* Immediates, and shifts by them. */
    {"orr",     "0 - - 0111100000 --- 0--1 0 1 ----- a", SIMD(VECTOR_INTEGER)},
    {"orr",     "0 - - 0111100000 --- 10-1 0 1 ----- a", SIMD(VECTOR_INTEGER)},
    {"movi",    "0 - - 0111100000 --- ---- - 1 ----- d", SIMD(VECTOR_INTEGER)},
    {"sshr",    "0 - - -11110 ---- --- 00-00 1 s d", SIMD(VECTOR_SHIFT)},
    {"ssra",    "0 - - -11110 ---- --- 00-10 1 s a", SIMD(VECTOR_SHIFT)},
    {"sli",     "0 - 1 -11110 ---- --- 010-0 1 s a", SIMD(VECTOR_SHIFT)},
    {"shl",     "0 - - -11110 ---- --- 01--0 1 s d", SIMD(VECTOR_SHIFT)},
    {"shrn",    "0 - - -11110 0--- --- 100-- 1 s n", SIMD(VECTOR_SHIFT)},
    {"sshll",   "0 - - 011110 0--- --- 10100 1 s d", SIMD(VECTOR_SHIFT)},
    {"scvtf",   "0 . - .11110 .--- --- 11100 1 s d", FLOAT(CONVERT)},
    {"fcvtzs",  "0 . - .11110 .--- --- 11111 1 s d", FLOAT(CONVERT)},

    /* With one element of the last register. */
    {"fmla",    "0 . 0 .1111 00 - s 0-01 - 0 s a", HALF(FLOAT_FUSED), .notes = BY_ELEMENT},
    {"fmla",    "0 . 0 .1111 1. - s 0-01 - 0 s a", FLOAT(FLOAT_FUSED)},
    {"fmul",    "0 . - .1111 00 - s 1001 - 0 s d", HALF(FLOAT_MULTIPLY), .notes = BY_ELEMENT},
    {"fmul",    "0 . - .1111 1. - s 1001 - 0 s d", FLOAT(FLOAT_MULTIPLY)},
    {"fcmla",   "0 . 1 01111 .. - s 0--1 - 0 s a", COMPLEX(FLOAT_FUSED)},
    {"fmlal",   "0 . 0 01111 10 - s 0-00 - 0 s a", WIDENED(FLOAT_FUSED)},
    {"fmlal2",  "0 . 1 01111 10 - s 1-00 - 0 s a", WIDENED(FLOAT_FUSED)},
    {"bfmlalb", "0 - 0 01111 11 - s 1111 - 0 s a", WIDENED(FLOAT_FUSED), .notes = FULL_WIDTH},
    {"bfdot",   "0 . 0 01111 01 - s 1111 - 0 s a", WIDENED(FLOAT_FUSED)},
    {"mla",     "0 - 1 01111 -- - s 0-00 - 0 s a", SIMD(VECTOR_LONG_MULTIPLY), .notes = BY_ELEMENT},
    {"smlal",   "0 - - -1111 -- - s 0-1- - 0 s a", SIMD(VECTOR_MULTIPLY), .notes = BY_ELEMENT},
    {"smull",   "0 - - -1111 -- - s 101- - 0 s d", SIMD(VECTOR_MULTIPLY), .notes = BY_ELEMENT},
    {"mul",     "0 - 0 -1111 -- - s 1-0- - 0 s d", SIMD(VECTOR_LONG_MULTIPLY), .notes = BY_ELEMENT},
    {"sqrdmlah", "0 - 1 -1111 -- - s 11-1 - 0 s a", SIMD(VECTOR_LONG_MULTIPLY),
                                                    .notes = BY_ELEMENT},
    {"sdot",    "0 - - 01111 -0 - s 111- - 0 s a", SIMD(VECTOR_MULTIPLY)},
};
// clang-format on

const unsigned vector_form_count = sizeof vector_forms / sizeof *vector_forms;
