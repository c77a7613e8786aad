/* Prints why the kernel refuses the facility that the argument names, or nothing. */
#include "tests/programs/host/probe.h"

#include <stdio.h>

int main(int argc, char **argv) {
    if (argc != 2)
        return 2;
    int error = probe_kernel(argv[1]);
    if (error)
        puts(strerror(error));
    return 0;
}
