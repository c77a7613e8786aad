/* Records a run's stacks, reads them back as any perf.data, and writes the pictures. */
#include "tools/cli/run/run_pictures.h"

#include "reports/inlined.h"
#include "reports/perf_data/sample_reader.h"
#include "tools/base/message.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

enum { USUAL_RATE = 10000, HIGHEST_RATE = 100000000 };

bool run_picture_option(struct options *options, struct run_pictures *run) {
    static const char *const events[] = {"cycles", "time", NULL};
    if (option_value(options, 0, "stack-rate"))
        run->rate = option_number(options, 1, HIGHEST_RATE);
    else if (option_value(options, 0, "stack-event"))
        run->folds_time = option_choice(options, events) != 0;
    else
        return picture_option(options, &run->pictures);
    return true;
}

static int open_samples(void *context) {
    struct run_pictures *run = context;
    run->samples = memfd_create("stacks", MFD_CLOEXEC);
    return run->samples < 0 ? -errno : run->samples;
}

int run_pictures_start(struct run_pictures *run, const struct guest_options *guest,
                       const struct profile *profile, struct pmu *pmu) {
    static const char *const command_line[] = {"simprof", "run", NULL};
    if (run->folds_time && !run->pictures.folded.path)
        return message_error("--stack-event needs --folded; the page has every event");
    if (run->folds_time && profile_find_event(profile, "Time") < 0)
        return message_error("time is not measured with --model=count, --repeatable or "
                             "--cpu=valgrind, so --stack-event=time cannot be used");
    if (!pictures_are_wanted(&run->pictures))
        return run->rate ? message_error("--stack-rate needs --html or --folded") : 0;
    if (pictures_check(&run->pictures) != 0)
        return STATUS_FAILED;
    event_list_add(&run->events, guest->settings.model == MODEL_COUNT ? "instructions" : "cycles",
                   guest);
    struct recording_options options = {.frequency = run->rate ? run->rate : USUAL_RATE,
                                        .stacks = true};
    recording_init(&run->recording, &run->events, &options, command_line);
    run->recording.open = open_samples;
    run->recording.context = run;
    int error = recording_observe(&run->recording, pmu);
    return error ? message_error("cannot sample stacks: %s", strerror(-error)) : 0;
}

/* Returns why there are no stacks, or NULL. The run has already said which objects lack names. */
static const char *read_stacks(struct run_pictures *run, struct stacks *stacks) {
    int error = recording_finish(&run->recording);
    if (error)
        return strerror(-error);
    size_t size = (size_t)lseek(run->samples, 0, SEEK_END);
    void *bytes = mmap(NULL, size, PROT_READ, MAP_PRIVATE, run->samples, 0);
    if (bytes == MAP_FAILED)
        return strerror(errno);
    char *damage = NULL;
    struct perf_data *data = perf_data_parse(bytes, size, &damage);
    struct profile sampled = {0};
    struct remarks remarks = {0};
    const char *problem = data ? samples_read(data, &sampled, stacks, &remarks) : damage;
    if (data)
        perf_data_close(data);
    remarks_free(&remarks);
    profile_free(&sampled);
    munmap(bytes, size);
    close(run->samples);
    return problem;
}

int run_pictures_write(struct run_pictures *run, const struct profile *profile,
                       struct builder *builder) {
    if (!pictures_are_wanted(&run->pictures))
        return 0;
    /* Frames are named as the profile's functions are. */
    struct symbols_lender lender = builder_lender(builder);
    struct stacks stacks = {
        .skips_stubs = true, .hides_inlined = !profile_shows_inlined(profile), .lender = &lender};
    const char *problem = read_stacks(run, &stacks);
    int status = problem ? message_error("the sampled stacks are lost: %s", problem) : 0;
    if (run->recording.lost)
        message("some stacks were lost; lower --stack-rate");
    else if (!problem && !run->recording.samples)
        message("the run was too short for any stack to be sampled; raise --stack-rate");

    static struct analysis analysis;
    struct source_files sources = {.profile = profile, .profile_time = time(NULL)};
    struct html_page page = {&analysis, &stacks, &sources, .draws_time = true};
    struct profile threads = {0};
    if (run->needs_thread_parts)
        threads = builder_thread_parts(builder, &page.lacks_threads);
    page.threads = threads.parts.count ? &threads : NULL;
    analysis.profile = profile;
    run->pictures.folded_event = run->folds_time ? "Active" : metric_default_name(profile);
    html_page_choose_metrics(&analysis.metrics, profile);
    call_graph_build(&analysis.graph, profile, &analysis.metrics);
    if (pictures_write(&run->pictures, &page) != 0)
        status = STATUS_FAILED;
    ARRAY_FREE(&threads.parts);
    source_files_free(&sources);
    call_graph_free(&analysis.graph);
    stacks_free(&stacks);
    return status;
}
