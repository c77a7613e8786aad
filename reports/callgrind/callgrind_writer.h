/* Writes a profile in the callgrind format, which KCachegrind and callgrind_annotate read. */
#pragma once

#include "reports/callgrind/viewer_graph.h"

/* Writes one part, or with NULL every part in turn; callgrind_annotate wants one part in a file.
 * The parts must be normalized. The call graph is written as viewer_graph.h describes.
 * Returns 0 or a negative errno. */
int callgrind_write(const struct profile *profile, const struct profile_part *part, int fd);

struct callgrind_style {
    bool full_names, absolute_positions;
    bool continues;                   /* the file has its first lines already */
    const struct viewer_graph *graph; /* with NULL, calls and names are written as they are */
};

int callgrind_write_styled(const struct profile *profile, const struct profile_part *part,
                           struct callgrind_style style, int fd);

/* Writes a part in cachegrind's format, which has the self costs of lines and no calls. Only the
 * notes about caches are kept. Returns 0 or a negative errno. */
int cachegrind_write(const struct profile *profile, const struct profile_part *part, int fd);
