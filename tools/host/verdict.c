/* The statistics behind a verdict; see verdict.h. */
#include "tools/host/verdict.h"

#include "reports/base/array.h"

#include <math.h>

/* A few runs understate their spread, so a difference must be several times the noise to rule out
 * chance. Where the noise exceeds the tolerance, the tolerance adds no margin, and the factor is
 * larger. */
enum { NOISE_MARGIN = 3, LARGE_NOISE_MARGIN = 10 };

void readings_add(struct readings *readings, double value) {
    if (readings->count < MAX_RUNS)
        readings->values[readings->count++] = value;
}

static int compare_values(const void *a, const void *b) {
    return COMPARE(*(const double *)a, *(const double *)b);
}

static struct readings sorted(struct readings readings) {
    array_sort(readings.values, readings.count, sizeof *readings.values, compare_values);
    return readings;
}

struct estimate estimate_count(const struct readings *readings) {
    struct readings in_order = sorted(*readings);
    size_t last = in_order.count - 1;
    return (struct estimate){in_order.values[last / 2],
                             (in_order.values[last] - in_order.values[0]) / 2};
}

struct estimate estimate_time(const struct readings *readings) {
    struct readings in_order = sorted(*readings);
    return (struct estimate){in_order.values[(in_order.count - 1) / 4],
                             in_order.values[in_order.count / 2] - in_order.values[0]};
}

struct estimate estimate_share(double samples, double all_samples) {
    /* Adding one imaginary sample on each side keeps the error above zero for shares of 0% and
     * 100%. */
    double smoothed = (samples + 1) / (all_samples + 2);
    return (struct estimate){100 * samples / all_samples,
                             100 * sqrt(smoothed * (1 - smoothed) / all_samples)};
}

double share_bound(double first, double second, double widest) {
    const double narrowest = 3;
    return fmin(widest, fmax(narrowest, fmax(first, second) / 3));
}

const char *verdict_name(enum verdict verdict) {
    static const char *const names[] = {"unchecked", "agree", "disagree", "inconclusive"};
    return names[verdict];
}

enum verdict verdict_of(double value, struct estimate reference, double bound) {
    double difference = fabs(value - reference.value);
    bool is_noisy = reference.noise > bound;
    if (difference > bound + (is_noisy ? LARGE_NOISE_MARGIN : NOISE_MARGIN) * reference.noise)
        return VERDICT_DISAGREE;
    return difference <= bound && !is_noisy ? VERDICT_AGREE : VERDICT_INCONCLUSIVE;
}
