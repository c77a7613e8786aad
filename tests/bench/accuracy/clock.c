/* Prints the core's clock rate in hertz. */
#include "isa/host/clock.h"

#include <stdio.h>

int main(void) {
    return printf("%.0f\n", host_clock_hertz()) < 0;
}
