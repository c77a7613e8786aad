/* The statistics of validation. Repeated readings become an estimate with its noise, and comparing
 * a value with such a reference gives a verdict. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum { MAX_RUNS = 100 };

struct readings {
    double values[MAX_RUNS];
    size_t count;
};

void readings_add(struct readings *readings, double value);

struct estimate {
    double value, noise; /* in the same unit */
};

/* Returns the median, with half the range as its noise. There must be at least one reading. */
struct estimate estimate_count(const struct readings *readings);
/* Interference only ever adds time, so this returns the lower quartile, and slow runs do not count
 * as noise. */
struct estimate estimate_time(const struct readings *readings);
/* Returns a share in percent, with the standard error of sampling as its noise. */
struct estimate estimate_share(double samples, double all_samples);

/* Returns by how many points two shares in percent may differ and still agree. That is less than
 * `widest` where they are small, or one could be several times the other. */
double share_bound(double first, double second, double widest);

enum verdict { VERDICT_UNCHECKED, VERDICT_AGREE, VERDICT_DISAGREE, VERDICT_INCONCLUSIVE };

const char *verdict_name(enum verdict verdict);

/* `bound` is the tolerance in the unit of the values. */
enum verdict verdict_of(double value, struct estimate reference, double bound);
