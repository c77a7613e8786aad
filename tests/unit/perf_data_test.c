/* What the perf.data writer streams, the reader gets back; and no damage makes the reader stray. */
#include "reports/perf_data/perf_writer.h"
#include "tests/unit/unit.h"

#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#define ATTRIBUTES(fields)                                                                     \
    {                                                                                          \
        .size = sizeof(struct perf_event_attr), .sample_id_all = 1, .mmap2 = 1, .build_id = 1, \
        .sample_type = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID |             \
                       PERF_SAMPLE_TIME | PERF_SAMPLE_PERIOD | (fields)                        \
    }

static const struct perf_event EVENTS[] = {
    {"cycles:u", ATTRIBUTES(PERF_SAMPLE_CALLCHAIN)},
    {"mem-loads", ATTRIBUTES(PERF_SAMPLE_ADDR | PERF_SAMPLE_WEIGHT_STRUCT | PERF_SAMPLE_DATA_SRC)},
};
static const uint64_t CHAIN[] = {0x1010, 0x1804, 0x9000};

static struct perf_origin origin(size_t event, int32_t pid, uint64_t time) {
    return (struct perf_origin){&EVENTS[event].attr, perf_writer_id(event), pid, pid, 0, time};
}

static void add_sample(struct perf_writer *writer, struct perf_origin from) {
    struct perf_sample_fields fields = {.period = from.time,
                                        .data_address = 0x1234,
                                        .data_source = 77,
                                        .weight = 200,
                                        .instruction_latency = 210,
                                        .chain = CHAIN,
                                        .depth = 3};
    perf_put_sample(&writer->pending, &from, &fields);
}

/* Process 7 forks process 8, which then maps another file over the same addresses. */
static void write_recording(struct perf_writer *writer) {
    const char *const command[] = {"simprof", "record", "a b", NULL};
    int fd = memfd_create("perf.data", 0);
    assert_int_equal(perf_writer_start(writer, fd, EVENTS, 2, command, "a CPU"), 0);
    struct perf_mapping mapping = {0x1000, 0x2000, 0x3000, "/bin/one", true, 2, {0xab, 0xcd}};
    struct perf_origin parent = origin(0, 7, 1), child = origin(0, 8, 15);
    perf_put_name(&writer->pending, &parent, "one", true);
    perf_put_mapping(&writer->pending, &parent, &mapping);
    perf_put_task(&writer->pending, &child, PERF_RECORD_FORK, 7, 7);
    mapping.path = "/bin/two";
    child.time = 25;
    perf_put_mapping(&writer->pending, &child, &mapping);
    add_sample(writer, origin(0, 8, 30));
    assert_int_equal(perf_writer_flush(writer), 0);
    add_sample(writer, origin(0, 7, 10));
    add_sample(writer, origin(1, 8, 20));
    assert_int_equal(perf_writer_flush(writer), 0);
}

static unsigned char *take_file(struct perf_writer *writer, size_t *size) {
    *size = perf_writer_file_size(writer);
    unsigned char *bytes = malloc(*size);
    assert_int_equal(pread(writer->fd, bytes, *size, 0), *size);
    close(writer->fd);
    perf_writer_free(writer);
    return bytes;
}

static bool check_sample(void *context, const struct perf_sample *sample) {
    int index = (*(int *)context)++;
    assert_int_equal(sample->time, 10 * (index + 1));
    assert_int_equal(sample->period, sample->time);
    assert_string_equal(sample->thread_name, "one");
    assert_string_equal(sample->frames[0].mapping->path, index < 2 ? "/bin/one" : "/bin/two");
    assert_memory_equal(sample->frames[0].mapping->build_id, "\xab\xcd", 2);
    assert_int_equal(sample->event, index == 1);
    if (sample->event == 1) {
        assert_int_equal(sample->frame_count, 1);
        assert_int_equal(sample->data.address, 0x1234);
        assert_int_equal(sample->weight, 200);
        assert_int_equal(sample->instruction_latency, 210);
        assert_int_equal(sample->data_source, 77);
    } else {
        assert_int_equal(sample->frame_count, 3);
        assert_int_equal(sample->frames[1].address, 0x1803);
        assert_null(sample->frames[2].mapping);
    }
    return true;
}

static void check_recording(struct perf_writer *writer) {
    size_t size;
    unsigned char *bytes = take_file(writer, &size);
    char *error;
    struct perf_data *data = perf_data_parse(bytes, size, &error);
    assert_null(error);
    assert_string_equal(data->command, "simprof record a b");
    assert_string_equal(data->cpu, "a CPU");
    assert_string_equal(data->events[1].name, "mem-loads");
    int count = 0;
    perf_data_each_sample(data, check_sample, &count);
    assert_int_equal(count, 3);
    perf_data_close(data);
    free(bytes);
}

static void samples_come_back_in_order_with_their_mappings(void **state) {
    (void)state;
    struct perf_writer writer;
    write_recording(&writer);
    check_recording(&writer);
}

static void a_full_disk_leaves_the_last_flush_whole(void **state) {
    (void)state;
    struct perf_writer writer;
    write_recording(&writer);
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){perf_writer_file_size(&writer) + 100, limit.rlim_max});
    for (int i = 0; i < 100; i++)
        add_sample(&writer, origin(0, 7, 40));
    int error = perf_writer_flush(&writer);
    setrlimit(RLIMIT_FSIZE, &limit);
    assert_int_equal(error, -EFBIG);
    check_recording(&writer);
}

static bool touch_sample(void *context, const struct perf_sample *sample) {
    const struct perf_mapping *mapping = sample->frames[sample->frame_count - 1].mapping;
    *(size_t *)context += strlen(sample->thread_name) + (mapping ? strlen(mapping->path) : 0);
    return true;
}

/* The copy is exactly as long as the file, so that the sanitizer sees any read beyond it. */
static bool reads(const unsigned char *bytes, size_t size) {
    unsigned char *copy = memcpy(memory_allocate(size, 1), bytes, size);
    char *error;
    size_t sum = 0;
    struct perf_data *data = perf_data_parse(copy, size, &error);
    bool good = data != NULL;
    assert_int_equal(good, error == NULL);
    if (good)
        perf_data_each_sample(data, touch_sample, &sum);
    perf_data_close(data);
    free(error);
    free(copy);
    return good;
}

static void damage_is_refused_or_harmless(void **state) {
    (void)state;
    struct perf_writer writer;
    write_recording(&writer);
    size_t size;
    unsigned char *bytes = take_file(&writer, &size);
    for (size_t kept = 0; kept < size; kept++)
        assert_false(reads(bytes, kept));
    for (size_t at = 0; at < size; at++) {
        const unsigned char masks[] = {0x01, 0x10, 0x80, 0xff};
        for (size_t i = 0; i < sizeof masks; i++) {
            bytes[at] ^= masks[i];
            reads(bytes, size);
            bytes[at] ^= masks[i];
        }
    }
    free(bytes);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(samples_come_back_in_order_with_their_mappings),
        cmocka_unit_test(a_full_disk_leaves_the_last_flush_whole),
        cmocka_unit_test(damage_is_refused_or_harmless),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
