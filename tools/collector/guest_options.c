/* Reads the options that shape a run, whichever verb starts it. */
#include "tools/collector/guest_options.h"

#include "isa/host/identity.h"
#include "reports/base/memory.h"
#include "reports/builder/builder.h"
#include "reports/events.h"
#include "tools/base/message.h"
#include "tools/collector/clocks.h"
#include "tools/cpu/cpu_choice.h"
#include "tools/host/usage.h"

#include <stdlib.h>
#include <string.h>

static const char *const PMU_NAMES[] = {"virtual", "real", NULL};

void guest_options_init(struct guest_options *guest) {
    *guest = (struct guest_options){
        .settings = {.model = MODEL_SIM, .call_graph = true, .python = true}};
}

/* These test the translator, and no help text lists them. */
static bool testing_option(struct options *options, struct settings *settings) {
    static const char *const ENGINES[] = {"inline", "reference", NULL};
    if (option_value(options, 0, "engine"))
        settings->reference_engine = option_choice(options, ENGINES);
    else if (option_flag(options, 0, "no-windows"))
        settings->no_windows = true;
    else if (option_flag(options, 0, "stress-layout"))
        settings->stresses_layout = true;
    else if (option_flag(options, 0, "stress-bursts"))
        settings->stresses_bursts = true;
    else if (option_value(options, 0, "code-cache"))
        settings->code_cache_size = (uint32_t)option_number(options, 1, UINT32_C(1) << 30);
    else if (option_value(options, 0, "stress-signals"))
        settings->timer_signal_us = (uint32_t)option_number(options, 1, 1000000);
    else
        return false;
    return true;
}

bool guest_option(struct options *options, struct guest_options *guest) {
    if (option_flag(options, 'q', "quiet")) {
        guest->quiet = true;
    } else if (option_value(options, 0, "model")) {
        guest->settings.model = option_choice(options, MODEL_NAMES);
        guest->model_given = true;
    } else if (option_value(options, 0, "cpu")) {
        guest->cpu_choice = options->value;
        if (!strcmp(options->value, "list")) {
            cpu_list(stdout);
            exit(finish_standard_output());
        }
    } else if (option_flag(options, 0, "repeatable")) {
        guest->settings.repeatable = guest->settings.fixed_addresses = true;
    } else if (option_flag(options, 0, "real-pids")) {
        guest->settings.real_pids = true;
    } else if (option_value(options, 0, "python")) {
        guest->settings.python = option_is_yes(options);
    } else if (option_value(options, 0, "pmu")) {
        guest->settings.real_pmu = option_choice(options, PMU_NAMES);
    } else {
        return testing_option(options, &guest->settings);
    }
    return true;
}

/* Valgrind's models have no timing, and the engine that runs them cannot follow Python frames. */
static void count_like_valgrind(struct settings *settings) {
    if (settings->model == MODEL_DETAIL || settings->model == MODEL_FAST)
        message_fatal("--cpu=valgrind has no timing model, so it cannot run --model=%s",
                      MODEL_NAMES[settings->model]);
    settings->is_valgrind = settings->no_windows = true;
    settings->python = false;
    const struct cache_shape usual[VALGRIND_CACHES] = {settings->cpu.l1_code, settings->cpu.l1_data,
                                                       settings->cpu.l3};
    for (unsigned level = 0; level < VALGRIND_CACHES; level++)
        if (!settings->valgrind_caches[level].size)
            settings->valgrind_caches[level] =
                (struct valgrind_cache){usual[level].size, usual[level].ways, 64};
}

void guest_options_finish(struct guest_options *guest) {
    if (guest->settings.repeatable && !guest->cpu_choice)
        guest->cpu_choice = identity_repeatable_cpu;
    if (guest->settings.repeatable && !strcmp(guest->cpu_choice, "host"))
        message_fatal("--repeatable needs a pinned CPU, not --cpu=host; see --cpu=list");
    cpu_choose(guest->cpu_choice ? guest->cpu_choice : "host", &guest->cpu);
    guest->settings.cpu = guest->cpu.model;
    if (guest->cpu_choice && !strcmp(guest->cpu_choice, "valgrind"))
        count_like_valgrind(&guest->settings);
}

void guest_options_time_kernel(struct guest_options *guest, enum kernel_timing timing) {
    struct settings *settings = &guest->settings;
    bool has_cycles = settings->model != MODEL_COUNT && !settings->is_valgrind;
    if (timing == KERNEL_ESTIMATED && (!has_cycles || settings->repeatable))
        return;
    bool is_host = !guest->cpu_choice || !strcmp(guest->cpu_choice, "host");
    settings->kernel_timing = timing;
    settings->hides_faults = !usage_counts_faults();
    guest->clock_origin_ns = clocks_start(&settings->clock, is_host ? 0 : settings->cpu.megahertz);
    if (timing != KERNEL_ESTIMATED)
        settings->clock.ns_per_tick = 0;
    settings->clock.call_overhead_ns += (uint32_t)ticks_to_ns(
        settings->cpu.classes[TIMING_SYSTEM_CALL].latency / CPU_TICK, settings->clock.ns_per_tick);
}

/* Heap blocks are named from the call graph, and a thread's stack from its bank. */
bool guest_options_follow_data(struct guest_options *guest) {
    struct settings *settings = &guest->settings;
    if ((settings->model != MODEL_SIM && settings->model != MODEL_DETAIL) || settings->is_valgrind)
        return false;
    settings->data = settings->call_graph = true;
    settings->unshared_banks = MOST_THREAD_PARTS;
    return true;
}

void guest_options_note(const struct guest_options *guest, struct profile *profile) {
    char *cpu = cpu_label(&guest->cpu);
    char *options = memory_format("--model=%s --cpu=%s%s%s%s", MODEL_NAMES[guest->settings.model],
                                  guest->cpu_choice ? guest->cpu_choice : "host",
                                  guest->settings.repeatable ? " --repeatable" : "",
                                  guest->settings.real_pids ? " --real-pids" : "",
                                  guest->settings.data ? " --data" : "");
    profile_set_note(profile, PROFILE_NOTE_CPU, cpu);
    profile_set_note(profile, PROFILE_NOTE_OPTIONS, options);
    free(options);
    if (guest->settings.model != MODEL_COUNT && !guest->settings.is_valgrind) {
        char *caches = cpu_caches_label(&guest->cpu);
        profile_set_note(profile, PROFILE_NOTE_CACHES, caches);
        free(caches);
    }
    if (guest->settings.clock.ns_per_tick) {
        char *clock = memory_format("%.0f MHz", 1000 * 0x1p32 / TICKS_PER_CYCLE /
                                                    (double)guest->settings.clock.ns_per_tick);
        profile_set_note(profile, PROFILE_NOTE_CLOCK, clock);
        free(clock);
    }
    free(cpu);
}
