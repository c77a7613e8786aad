/* Macros for the programs that are written in assembly. */

.macro function name
    .type   \name, %function
\name:
.endm

.macro end name
    ret
    .size   \name, . - \name
.endm

.macro address to, symbol
    adrp    \to, \symbol
    add     \to, \to, :lo12:\symbol
.endm
