/* What a failed RUNTIME_CHECK does outside the runtime. The models are also linked into the
 * command, and the decoder into unit tests. */
#include "isa/check.h"

#include <stdio.h>
#include <stdlib.h>

void runtime_check_failed(const char *condition, const char *function) {
    fprintf(stderr, "simprof: internal error: the check \"%s\" failed in %s\n", condition,
            function);
    _Exit(125);
}
