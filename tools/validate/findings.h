/* The table that `simprof validate` fills. Each row compares one value with a reference. */
#pragma once

#include "reports/base/array.h"
#include "reports/base/json.h"
#include "tools/host/verdict.h"

#include <stdio.h>

struct row {
    const char *event;   /* "instructions", "calls", "share" */
    const char *subject; /* the function or kernel, or NULL */
    bool is_share;       /* values are percentages, and so errors are percentage points */
    bool is_duration;    /* values are nanoseconds */
    double value;
    double tolerance; /* in percent; the default until the row is added */

    const char *source; /* of the reference, or NULL if there is none */
    struct estimate reference;
    size_t runs;
    bool is_scaled;

    bool is_too_weak; /* the reference is shown, but decides nothing */

    const char *note;
    enum verdict verdict; /* set when the row is added */
};

/* Returns "EVENT" or "EVENT:SUBJECT", allocated. */
char *row_name(const struct row *row);
/* Returns the amount that counts as 100% in the row's error, noise and tolerance. */
double row_scale(const struct row *row);

/* The name is an event, or EVENT:SUBJECT. */
struct tolerance {
    const char *name;
    double percent;
};

typedef ARRAY(struct row) rows;

struct findings {
    const char *cpu; /* the simulated one */
    rows events;     /* simulated values against references */
    rows counters;   /* real counters against known answers */
    ARRAY(const char *) remarks;
    ARRAY(struct tolerance) tolerances;
    ARRAY(char *) texts;
};

/* Formats text that stays valid as long as the table. */
__attribute__((format(printf, 2, 3))) const char *findings_text(struct findings *table,
                                                                const char *format, ...);

/* Gives a row the user's tolerance, if there is one, and its verdict. */
struct row findings_judge(const struct findings *table, struct row row);
/* Judges a row and appends it to the events. */
void findings_add(struct findings *table, struct row row);

enum { VERDICT_COUNT = VERDICT_INCONCLUSIVE + 1 };

/* Adds to each verdict's count the number of rows that have it. */
void findings_count_verdicts(const struct findings *table, size_t counts[VERDICT_COUNT]);

/* Returns the exit status: 1 if any row disagrees, else 0 if some row agrees, and 2 if none
 * does. */
int findings_status(const struct findings *table);

void findings_print(const struct findings *table, FILE *out);
/* Adds the rows and remarks to the open JSON object. */
void findings_print_json(const struct findings *table, struct json *json);
void findings_free(struct findings *table);
