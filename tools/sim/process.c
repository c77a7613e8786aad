/* The life of a process in its record: start, modules, notices, fork and exec. */
#include "isa/hash.h"
#include "tools/sim/blocks.h"
#include "tools/sim/calls/call_stack.h"
#include "tools/sim/calls/switching.h"
#include "tools/sim/channel.h"
#include "tools/sim/data/data.h"
#include "tools/sim/huge_pages.h"
#include "tools/sim/jit/jit.h"
#include "tools/sim/kernel/kernel.h"
#include "tools/sim/mapping.h"
#include "tools/sim/python/python.h"
#include "tools/sim/regions/regions.h"
#include "tools/sim/sampling/pmu_calls.h"
#include "tools/sim/sampling/sample_ring.h"
#include "tools/sim/threads.h"
#include "tools/sim/totals.h"
#include "tools/sim/valgrind/engine.h"
#include "tools/sim/vanishing_files.h"

#include <sys/mman.h>

struct sim_process sim;

static struct record_mapping forked;
static bool fork_is_recorded;

/* Through a mapping, since the guest's RLIMIT_FSIZE applies to write. */
static struct settings *map_settings(int fd) {
    long start = system_map(RECORD_SETTINGS_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, fd,
                            offsetof(struct record, settings));
    return failed(start) ? NULL : (struct settings *)start;
}

static void report_no_address_space(int fd) {
    struct settings *settings = map_settings(fd);
    if (settings)
        vm_give_up(&settings->launch, LAUNCH_RUNTIME, ENOMEM, "reserve address space");
}

struct launch *tool_attach(int handoff_fd, struct vm_options *options) {
    static struct machine_shared shared;
    struct record_mapping mapping;
    if (handoff_fd < 0)
        return NULL;
    if (!mapping_open(&mapping, handoff_fd)) {
        report_no_address_space(handoff_fd);
        return NULL;
    }
    if (mapping.tables->header.magic != RECORD_MAGIC)
        return NULL;
    struct settings *settings = (struct settings *)mapping.tables->settings;
    sim = (struct sim_process){
        .record = mapping.tables,
        .settings = settings,
        .model = settings->model,
        .frames = !settings->call_graph            ? ISA_FRAMES_BARE
                  : settings->model == MODEL_COUNT ? ISA_FRAMES_COUNT
                                                   : ISA_FRAMES_FULL,
        .kernel_timing = settings->kernel_timing,
        .is_recorded = true,
        .takes_turns = settings->repeatable,
        .follows_data = mapping.data,
        .has_triggers = settings->regions.has_triggers,
        .has_valgrind_models = settings->is_valgrind && settings->model != MODEL_COUNT,
        .shared = &shared,
    };
    vm_protect_range(sim.record, sizeof *sim.record);
    if (!channel_init(settings->doorbell_fd))
        vm_give_up(&settings->launch, LAUNCH_RUNTIME, ENOMEM, "reserve address space");
    tasks_process_attached();
    if (simulates())
        machine_shared_init(&shared, &settings->cpu);
    if (sim.has_valgrind_models && !valgrind_init())
        vm_give_up(&settings->launch, LAUNCH_RUNTIME, ENOMEM, "reserve the simulated caches");
    sim.record->header.is_stopped = settings->regions.starts_stopped;
    sim.record->header.has_only_totals = settings->only_totals;
    sim.record->header.module_count = 1;
    sim.record->header.text_size = 1; /* the empty text */
    blocks_init();
    if (sim.follows_data)
        data_process_attached(mapping.data);
    threads_init(&mapping);
    *options = (struct vm_options){settings->code_cache_size,
                                   settings->timer_signal_us,
                                   &settings->cpu.identity,
                                   settings->fixed_addresses,
                                   settings->repeatable,
                                   settings->cpu.megahertz,
                                   settings->regions.stand_in != STAND_IN_NONE,
                                   settings->stresses_layout,
                                   sim.record->header.origin_id == 0,
                                   &settings->snapshots,
                                   settings->doorbell_fd};
    return &settings->launch;
}

struct launch *tool_join(int record_fd, int doorbell_fd, struct vm_options *options) {
    struct settings *settings = map_settings(record_fd);
    if (!settings)
        return NULL;
    settings->doorbell_fd = doorbell_fd;
    system_release(settings, RECORD_SETTINGS_SIZE);
    return tool_attach(record_fd, options);
}

struct record_text process_add_text(const void *bytes, size_t size) {
    uint32_t offset = sim.record->header.text_size;
    if (!bytes || size >= RECORD_MAX_TEXT - offset)
        return (struct record_text){0};
    memcpy(sim.record->text + offset, bytes, size);
    publish(&sim.record->header.text_size, offset + size + 1);
    return (struct record_text){offset, size};
}

static void start_running(void) {
    sim.record->header.pid = (int32_t)SYSCALL(getpid, 0);
    sim.record->header.parent_pid = (int32_t)SYSCALL(getppid, 0);
    publish(&sim.record->header.state, RECORD_RUNNING);
}

void tool_process_started(const char *program, char *const *arguments, char *const *environment) {
    size_t size = 0; /* the kernel lays them end to end */
    for (char *const *argument = arguments; *argument; argument++)
        size += strlen(*argument) + 1;
    sim.record->header.program = process_add_text(program, strlen(program));
    sim.record->header.arguments = process_add_text(*arguments, size);
    python_process_started(environment);
    start_running();
}

void tool_process_exiting(struct vm_thread *thread) {
    if (!thread->owns_process)
        return;
    tasks_process_exiting(sim_thread(thread));
    threads_note_names();
    if (sim.record->header.thread_count > 1)
        pmu_tell(sim_thread(thread), PMU_PROCESS_ENDING);
    publish(&sim.record->header.state, RECORD_FINISHED);
    if (sim.settings->regions.stand_in) /* whoever waits for this process expects its file */
        regions_tell(sim_thread(thread), REGION_EXIT, 0, (struct vm_place){0}, NULL);
    else if (!sim.record->header.depth && thread_is_alone())
        channel_announce_exit();
}

unsigned tool_notice(const char *text) {
    struct record *record = sim.record;
    uint32_t count = lesser(record->header.notice_count, RECORD_MAX_NOTICES);
    for (uint32_t i = 0; i < count; i++)
        if (record->notices[i].published && !strcmp(record->notices[i].text, text))
            return RECORD_MAX_NOTICES;
    uint32_t number = __atomic_fetch_add(&record->header.notice_count, 1, __ATOMIC_RELAXED);
    if (number < RECORD_MAX_NOTICES) {
        format(record->notices[number].text, sizeof record->notices[number].text, "%s", text);
        publish(&record->notices[number].published, 1);
    }
    return number;
}

void tool_withdraw_notice(unsigned notice) {
    uint32_t count = notice + 1;
    if (notice >= RECORD_MAX_NOTICES)
        return;
    publish(&sim.record->notices[notice].published, 0);
    __atomic_compare_exchange_n(&sim.record->header.notice_count, &count, notice, false,
                                __ATOMIC_RELAXED, __ATOMIC_RELAXED);
}

void process_reached_limit(const char *things, unsigned limit) {
    char text[160];
    format(text, sizeof text, "a process had more than %u %s; the profile leaves out the rest",
           limit, things);
    tool_notice(text);
}

/* A hash table of the record's modules, by their addresses. */
enum { MODULE_BUCKET_BITS = 10 };
static struct { uint16_t first[1 << MODULE_BUCKET_BITS], next[RECORD_MAX_MODULES]; } module_index;
_Static_assert(RECORD_MAX_MODULES - 1 <= UINT16_MAX, "their numbers fit");

static uint16_t *module_bucket(uint64_t start) {
    return &module_index.first[start * GOLDEN_RATIO_64 >> (64 - MODULE_BUCKET_BITS)];
}

/* A library that is closed and opened again at the same place is still the same module. */
static uint32_t find_module(const struct vm_module_info *wanted) {
    for (uint32_t id = *module_bucket(wanted->start); id; id = module_index.next[id]) {
        const struct record_module *known = &sim.record->modules[id];
        if (known->start == wanted->start && known->end == wanted->end &&
            known->bias == wanted->bias && known->inode == wanted->inode &&
            known->device == wanted->device && known->modified_ns == wanted->modified_ns &&
            known->file_size == wanted->file_size &&
            !memcmp(known->build_id, wanted->build_id, known->build_id_size))
            return id;
    }
    return 0;
}

static uint32_t add_module(const struct vm_module_info *module) {
    uint32_t id = sim.record->header.module_count;
    if (id == RECORD_MAX_MODULES) {
        process_reached_limit("mappings of libraries", RECORD_MAX_MODULES);
        return 0;
    }
    struct record_module *entry = &sim.record->modules[id];
    *entry = (struct record_module){
        .start = module->start,
        .end = module->end,
        .file_offset = module->file_offset,
        .bias = module->bias,
        .device = module->device,
        .inode = module->inode,
        .file_size = module->file_size,
        .modified_ns = module->modified_ns,
        .path = process_add_text(module->path, strlen(module->path)),
        .build_id_size = module->build_id_size <= RECORD_MAX_BUILD_ID ? module->build_id_size : 0,
    };
    if (module->image)
        entry->image = process_add_text(module->image, module->file_size);
    memcpy(entry->build_id, module->build_id, entry->build_id_size);
    publish(&sim.record->header.module_count, id + 1);
    module_index.next[id] = *module_bucket(module->start);
    *module_bucket(module->start) = id;
    return id;
}

uint32_t tool_module_added(const struct vm_module_info *module) {
    lock_take(&sim.lock);
    uint32_t id = find_module(module);
    bool is_new = !id;
    id = is_new ? add_module(module) : id;
    lock_release(&sim.lock);
    if (is_new && module->pathless_fd)
        vanishing_files_send(id, *module->pathless_fd);
    if (is_new && sim.has_triggers)
        triggers_module_added(id);
    return id;
}

void tool_module_runs(uint32_t module, const struct elf_view *view, uint64_t bias) {
    python_module_runs(module, view, bias);
    if (sim.follows_data)
        data_module_runs(module, view, bias);
}

/* The child keeps the code cache, and so needs the tables that its numbers refer to. */
static void copy_tables(struct record *to, const struct record *from) {
#define COPY(table, count)                                                    \
    system_populate(to->table, from->header.count * sizeof *from->table);     \
    memcpy(to->table, from->table, from->header.count * sizeof *from->table); \
    to->header.count = from->header.count
    COPY(text, text_size);
    COPY(modules, module_count);
    COPY(functions, function_count);
    COPY(instructions, instruction_count);
    to->header.cell_count = from->header.cell_count;
    COPY(blocks, block_count);
    COPY(arcs, arc_count);
    COPY(routes, route_count);
    COPY(python_functions, python_function_count);
#undef COPY
    named_regions_copy(to, from);
    to->header.is_stopped = from->header.is_stopped;
    to->header.has_only_totals = from->header.has_only_totals;
    to->header.jitdump = from->header.jitdump;
    to->header.has_reused_code = from->header.has_reused_code;
    to->header.program = from->header.program;
    to->header.arguments = from->header.arguments;
}

/* The parent prepares the child's record, as it would change its own under a child that copied. */
bool tool_before_fork(struct vm_thread *thread) {
    struct sim_thread *self = sim_thread(thread);
    int fd;
    totals_end_epoch(self);
    pmu_note_creator(self);
    fork_is_recorded = channel_ask_for_descriptors(CHANNEL_FORK, &fd, 1);
    if (fork_is_recorded) {
        fork_is_recorded = mapping_open(&forked, fd);
        SYSCALL(close, fd);
    }
    if (!fork_is_recorded && mapping_open(&forked, -1)) {
        tool_notice("a child process is not in the profile: it could not reach simprof");
        memcpy(forked.tables->settings, sim.settings, sizeof *sim.settings);
    }
    lock_take(&sim.lock);
    if (forked.tables) {
        copy_tables(forked.tables, sim.record);
        call_stack_copy(forked.first_bank, self->bank);
        if (sim.follows_data)
            data_copy_tables(forked.data);
    }
    return forked.tables;
}

void tool_after_fork(struct vm_thread *thread, bool is_child) {
    struct sim_thread *self = sim_thread(thread);
    sim.lock.state = is_child ? 0 : sim.lock.state;
    tasks_after_fork(self);
    if (!is_child) {
        lock_release(&sim.lock);
        mapping_close(&forked);
        return;
    }
    sim.had_notice_before_fork |= sim.record->header.notice_count > 0;
    if (!forked.tables || !mapping_adopt(&forked, self->bank))
        vm_stop_at_limit("no address space for a child process's record");
    sim.is_recorded = fork_is_recorded;
    channel_reset_in_child();
    sample_ring_reset_in_child();
    if (sim.has_valgrind_models)
        valgrind_reclaim_models(thread->cpu.filters.plain.models);
    threads_restart_in_child(self);
    start_running();
}

int tool_open_run_state(void) {
    int fd;
    return channel_ask_for_descriptors(CHANNEL_RUN_STATE, &fd, 1) ? fd : -1;
}

bool tool_prepare_exec(struct vm_thread *thread, const struct launch *launch,
                       struct vm_exec_files *files) {
    int descriptors[EXEC_DESCRIPTORS] = {[EXEC_DECODER] = -1};
    threads_note_names();
    if (!channel_ask_for_descriptors(CHANNEL_EXEC, descriptors, EXEC_DESCRIPTORS_SENT))
        return false;
    *files = (struct vm_exec_files){descriptors[EXEC_RECORD], descriptors[EXEC_RUNTIME],
                                    descriptors[EXEC_DECODER], descriptors[EXEC_DOORBELL]};
    struct settings *settings = map_settings(files->handoff);
    if (!settings) {
        for (size_t i = 0; i < EXEC_DESCRIPTORS_SENT; i++)
            SYSCALL(close, descriptors[i]);
        return false;
    }
    settings->launch = *launch;
    settings->launch.decoder_fd = files->decoder;
    settings->doorbell_fd = files->tool_file;
    tasks_before_exec(sim_thread(thread), &settings->carried);
    system_release(settings, RECORD_SETTINGS_SIZE);
    return true;
}

bool tool_syscall(struct vm_thread *thread, const struct isa_call *call, long *result) {
    struct sim_thread *self = sim_thread(thread);
    switching_before_syscall(self);
    if (sim.has_valgrind_models)
        sharing_before_syscall(self);
    calls_count(self, call);
    if (sim.follows_data)
        data_before_syscall(self, call);
    if (sim.follows_python)
        python_settle(self);
    totals_before_death(self);
    totals_publish(self);
    if (requests_syscall(self, call, result) || pmu_syscall(self, call, result))
        return true;
    calls_begin(self, call);
    return false;
}

void tool_syscall_done(struct vm_thread *thread, const struct isa_call *call, long result) {
    calls_end(sim_thread(thread), call, result);
    if (sim.follows_data)
        data_after_syscall(sim_thread(thread), call, result);
    pmu_after_syscall(call, result);
    huge_pages_after_syscall(call, result);
    jit_listen(thread, call, result);
}
