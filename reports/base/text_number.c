/* Numbers for people; see text.h. */
#include "reports/base/text.h"

#include <inttypes.h>

struct text_number text_count(uint64_t value) {
    char digits[24];
    int count = snprintf(digits, sizeof digits, "%" PRIu64, value);
    struct text_number number = {{0}};
    for (int i = 0, size = 0; i < count; i++) {
        if (i && (count - i) % 3 == 0)
            number.text[size++] = ',';
        number.text[size++] = digits[i];
    }
    return number;
}

struct text_number text_rounded(uint64_t value) {
    if (value < 10000)
        return text_count(value);
    const char *unit = "kMGTPE";
    double scaled = (double)value / 1000;
    for (; scaled >= 999.5; unit++)
        scaled /= 1000;
    struct text_number number;
    snprintf(number.text, sizeof number.text, "%.*f%c", (scaled < 99.95) + (scaled < 9.995), scaled,
             *unit);
    return number;
}

struct text_number text_percent(uint64_t part, uint64_t whole) {
    struct text_number number = {"-"};
    if (whole)
        snprintf(number.text, sizeof number.text, "%.2f%%", percent_of(part, whole));
    return number;
}
