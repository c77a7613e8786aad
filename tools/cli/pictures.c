/* Checks where the page and the folded stacks are to go, and saves them. See pictures.h. */
#include "tools/cli/pictures.h"

#include "reports/analysis/time_stacks.h"
#include "reports/base/array.h"
#include "reports/base/output_file.h"
#include "tools/base/message.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

bool picture_option(struct options *options, struct pictures *pictures) {
    if (option_value(options, 0, "html"))
        pictures->html.path = options->value;
    else if (option_value(options, 0, "folded"))
        pictures->folded.path = options->value;
    else
        return false;
    return true;
}

/* A user who thinks that --html takes no value puts a profile or a program right after it. That
 * file must not be overwritten. */
static bool holds_profile_or_program(const char *path) {
    static const char *const beginnings[] = {
        "# callgrind format", "version:", "desc:",   "events:", "cmd:",
        "PERFILE2",           "\x1f\x8b", "\177ELF", "#!"};
    struct stat status;
    char start[32] = "";
    if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
        return false;
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    bool found = false;
    if (read(fd, start, sizeof start - 1) > 0)
        for (size_t i = 0; i < LENGTH_OF(beginnings); i++)
            found |= strncmp(start, beginnings[i], strlen(beginnings[i])) == 0;
    close(fd);
    return found;
}

static int check(struct picture *picture, const char *option) {
    if (!picture->path)
        return 0;
    if (holds_profile_or_program(picture->path))
        return message_error("%s takes the file to write, and %s is a profile or a program", option,
                             picture->path);
    int error = output_check(picture->path, &picture->stream);
    return error ? message_error("cannot write %s: %s", picture->path, strerror(-error)) : 0;
}

int pictures_check(struct pictures *pictures) {
    int status = check(&pictures->html, "--html");
    return status ? status : check(&pictures->folded, "--folded");
}

struct job {
    const struct html_page *page;
    const char *folded_event; /* NULL for the page */
};

static void write_folded(const struct html_page *page, const char *event, FILE *out) {
    struct stacks stacks = stacks_select(page->stacks, 0, 0, STACKS_NAMES);
    if (page->draws_time && !strcmp(event, "Active"))
        stacks_add_times(&stacks, page->analysis->profile);
    uint32_t chosen = 0;
    for (uint32_t i = 0; i < stacks.events.count; i++)
        if (strcmp(string_pool_text(&stacks.strings, stacks.events.items[i].name), event) == 0)
            chosen = i;
    if (stacks.events.count)
        stacks_write_folded(&stacks, chosen, out);
    stacks_free(&stacks);
}

static int write_job(void *context, int fd) {
    const struct job *job = context;
    FILE *out = fdopen(dup(fd), "w");
    if (!out)
        return -errno;
    if (job->folded_event)
        write_folded(job->page, job->folded_event, out);
    else
        html_page_write(job->page, out);
    bool failed = fflush(out) != 0 || ferror(out);
    int error = errno ? errno : EIO;
    fclose(out);
    return failed ? -error : 0;
}

static int save(const struct picture *picture, struct job job) {
    if (!picture->path)
        return 0;
    int error = picture->stream >= 0 ? write_job(&job, picture->stream)
                                     : output_save(picture->path, write_job, &job);
    return error ? message_error("cannot write %s: %s", picture->path, strerror(-error)) : 0;
}

int pictures_write(struct pictures *pictures, const struct html_page *page) {
    int status = save(&pictures->html, (struct job){page, NULL});
    return save(&pictures->folded, (struct job){page, pictures->folded_event}) ? STATUS_FAILED
                                                                               : status;
}
