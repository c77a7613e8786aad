/* The text of the source files that a profile names, found on this machine. */
#pragma once

#include "reports/profile.h"

struct source_file {
    const char *problem; /* why there is no text, or NULL */
    bool is_newer;       /* than the profile, so its lines may have moved */
    int64_t modified;    /* in seconds */
    ARRAY(char *) lines; /* with tabs expanded */
};

struct source_files {
    const struct profile *profile;
    int64_t profile_time; /* in seconds */
    /* Folders to search for a file that has moved. Each is tried with ever shorter endings of the
     * file's path. */
    ARRAY(const char *) folders;

    ARRAY(struct source_file *) files;
    struct map file_index;
};

/* Returns the file with that path, which is read on first use. */
const struct source_file *source_files_get(struct source_files *sources, uint32_t path);
void source_files_free(struct source_files *sources);

/* Returns NULL if the file has no such line. */
static inline const char *source_file_line(const struct source_file *file, uint32_t line) {
    return line && line <= file->lines.count ? file->lines.items[line - 1] : NULL;
}
