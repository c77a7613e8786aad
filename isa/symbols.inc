/* Macros with which assembly files define names that C can refer to. */

.macro symbol name
    .globl  \name
    .hidden \name
\name:
.endm

.macro function name
    .balign 16
    .type   \name, STT_FUNC
    symbol  \name
.endm
