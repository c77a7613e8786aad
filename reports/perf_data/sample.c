/* Parses a sample record. Which fields it has depends on its event's sample_type. */
#include "reports/perf_data/reader.h"

static uint64_t field(struct cursor *cursor, uint64_t type, uint64_t bits) {
    return type & bits ? take64(cursor) : 0;
}

static size_t event_of_sample(const struct reader *reader, struct cursor body) {
    uint64_t type = reader->events.items[0].attr.sample_type;
    if (reader->events.count == 1)
        return 0;
    if (!(type & PERF_SAMPLE_IDENTIFIER)) {
        uint64_t before = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
        skip(&body, __builtin_popcountll(type & before), 8);
    }
    return map_get(&reader->event_by_id, take64(&body), 0);
}

static void skip_counts(struct cursor *body, uint64_t format) {
    enum { FORMAT_LOST = 1 << 4 };
    uint64_t count = format & PERF_FORMAT_GROUP ? take64(body) : 1;
    field(body, format, PERF_FORMAT_TOTAL_TIME_ENABLED);
    field(body, format, PERF_FORMAT_TOTAL_TIME_RUNNING);
    skip(body, count, 8 * (1 + __builtin_popcountll(format & (PERF_FORMAT_ID | FORMAT_LOST))));
}

/* Skips the fields between the call chain and the weight, which only real hardware fills in. */
static void skip_machine_state(struct cursor *body, const struct perf_event_attr *attr) {
    if (attr->sample_type & PERF_SAMPLE_RAW)
        skip(body, take32(body), 1);
    if (attr->sample_type & PERF_SAMPLE_BRANCH_STACK) {
        uint64_t count = take64(body);
        field(body, attr->branch_sample_type, PERF_SAMPLE_BRANCH_HW_INDEX);
        skip(body, count, sizeof(struct perf_branch_entry));
    }
    if (field(body, attr->sample_type, PERF_SAMPLE_REGS_USER))
        skip(body, __builtin_popcountll(attr->sample_regs_user), 8);
    uint64_t stack_size = field(body, attr->sample_type, PERF_SAMPLE_STACK_USER);
    if (stack_size && skip(body, stack_size, 1))
        take64(body);
}

bool perf_sample_parse(const struct reader *reader, struct cursor body, struct raw_sample *raw) {
    *raw = (struct raw_sample){.sample.event = event_of_sample(reader, body)};
    struct perf_sample *sample = &raw->sample;
    if (sample->event == MAP_ABSENT)
        return false;
    const struct perf_event_attr *attr = &reader->events.items[sample->event].attr;
    uint64_t type = attr->sample_type;
    field(&body, type, PERF_SAMPLE_IDENTIFIER);
    raw->address = field(&body, type, PERF_SAMPLE_IP);
    if (type & PERF_SAMPLE_TID) {
        sample->pid = (int32_t)take32(&body);
        sample->tid = (int32_t)take32(&body);
    }
    sample->time = field(&body, type, PERF_SAMPLE_TIME);
    sample->data.address = field(&body, type, PERF_SAMPLE_ADDR);
    field(&body, type, PERF_SAMPLE_ID);
    field(&body, type, PERF_SAMPLE_STREAM_ID);
    sample->cpu = (uint32_t)field(&body, type, PERF_SAMPLE_CPU);
    sample->period = type & PERF_SAMPLE_PERIOD ? take64(&body) : attr->sample_period;
    if (type & PERF_SAMPLE_READ)
        skip_counts(&body, attr->read_format);
    uint64_t depth = field(&body, type, PERF_SAMPLE_CALLCHAIN);
    raw->chain = (struct cursor){skip(&body, depth, 8), depth * 8, false};
    skip_machine_state(&body, attr);
    uint64_t weight = field(&body, type, PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT);
    sample->weight = (uint32_t)weight;
    sample->instruction_latency = type & PERF_SAMPLE_WEIGHT_STRUCT ? (uint16_t)(weight >> 32) : 0;
    sample->data_source = field(&body, type, PERF_SAMPLE_DATA_SRC);
    return !body.overrun;
}
