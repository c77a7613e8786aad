/* The hidden verb through which the Python package reads a recording.
 *
 * Each line is a JSON array that starts with its kind. Events, frames and data sources are given
 * once, before the first sample that needs them; simprof/_samples.py is the reader. */
#include "reports/base/text.h"
#include "tools/base/message.h"
#include "tools/base/verb.h"
#include "tools/cli/script/script.h"

#include <inttypes.h>
#include <stdio_ext.h>

enum { FEED_VERSION = 1 };

struct feed {
    struct frame_symbols symbols;
    struct map frames, sources;
    ARRAY(uint32_t) chain;
};

/* A missing or empty text is null. */
static void put_text(const char *text) {
    putchar(',');
    if (text && *text)
        text_write_json(stdout, text);
    else
        fputs("null", stdout);
}

static void put_event(const struct perf_event *event) {
    fputs("[\"event\"", stdout);
    put_text(event->name);
    printf(",%" PRIu64 ",\"", (uint64_t)event->attr.sample_type);
    for (size_t i = 0; i < sizeof event->attr && i < event->attr.size; i++)
        printf("%02x", ((const uint8_t *)&event->attr)[i]);
    fputs("\"]\n", stdout);
}

/* Returns the frame's number, and describes it if it is new. */
static uint32_t put_frame(struct feed *feed, int32_t pid, struct perf_frame frame, bool is_caller) {
    uint64_t place = (uintptr_t)frame.mapping ^ (uint64_t)pid << 42 ^ is_caller;
    uint32_t count = (uint32_t)feed->frames.count;
    uint32_t number = map_intern(&feed->frames, frame.address, place, count);
    if (number < count)
        return number;
    struct named_frame named = frame_symbols_code(&feed->symbols, pid, frame);
    printf("[\"frame\",%" PRIu64, frame.address + is_caller);
    put_text(named.symbol.name);
    put_text(named.object);
    put_text(named.file);
    printf(",%" PRIu32 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64, named.line, named.address + is_caller,
           named.symbol.entry, named.symbol.end);
    put_text(named.build_id);
    printf(",%" PRIu64 ",%" PRIu64 "]\n", frame.mapping ? frame.mapping->start : 0,
           frame.mapping ? frame.mapping->end : 0);
    return number;
}

static void put_source(struct feed *feed, uint64_t source) {
    if (map_get(&feed->sources, source, 0) != MAP_ABSENT)
        return;
    map_set(&feed->sources, source, 0, 0);
    char *text = perf_data_source_text(source);
    printf("[\"source\",%" PRIu64, source);
    put_text(text);
    fputs("]\n", stdout);
    free(text);
}

static bool put_sample(void *context, const struct perf_sample *sample) {
    struct feed *feed = context;
    feed->chain.count = 0;
    for (size_t i = 0; i < sample->frame_count; i++)
        ARRAY_PUSH(&feed->chain, put_frame(feed, sample->pid, sample->frames[i], i > 0));
    put_source(feed, sample->data_source);
    printf("[\"sample\",%zu,%d,%d", sample->event, sample->pid, sample->tid);
    put_text(sample->thread_name);
    printf(",%" PRIu32 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64, sample->cpu, sample->time,
           sample->period, sample->data.address);
    put_text(frame_symbols_data(&feed->symbols, sample->pid, sample->data).symbol.name);
    printf(",%" PRIu32 ",%u,%" PRIu64 ",", sample->weight, sample->instruction_latency,
           sample->data_source);
    for (size_t i = 0; i < feed->chain.count; i++)
        printf("%c%" PRIu32, i ? ',' : '[', feed->chain.items[i]);
    fputs("]]\n", stdout);
    return !ferror(stdout);
}

static int feed_main(int argc, char **argv) {
    if (argc != 2)
        return message_error("python_feed takes one recording");
    struct perf_data *data = script_open(argv[1]);
    __fsetlocking(stdout, FSETLOCKING_BYCALLER);
    printf("[\"header\",%d,%zu]\n", FEED_VERSION, data->event_count);
    for (size_t i = 0; i < data->event_count; i++)
        put_event(&data->events[i]);
    struct feed feed = {0};
    perf_data_each_sample(data, put_sample, &feed);
    map_free(&feed.frames);
    map_free(&feed.sources);
    ARRAY_FREE(&feed.chain);
    return script_finish(data, &feed.symbols);
}

VERB(python_feed, .help = "usage: simprof python_feed FILE\n\nServes simprof's Python package.\n",
     .main = feed_main);
