/* All that the vm knows of the tool, which defines these functions, and what it offers in return.
 *
 * Unless noted, they run on the thread's runtime stack, outside generated code. */
#pragma once

#include "vm/code/block.h"
#include "vm/launch.h"
#include "vm/linux/syscall_table.h"
#include "vm/load/elf_view.h"

struct vm_options {
    uint32_t code_cache_size; /* 0 for the default */
    uint32_t timer_signal_us;
    const struct isa_identity *identity;
    bool fixed_addresses, repeatable;
    uint32_t megahertz;
    bool watches_deaths;  /* see signals_watch_deaths */
    bool stresses_layout; /* see layout.h */
    bool is_command;      /* the user named this program, and no other process started it */
    const struct snapshot_folder *snapshots;
    int tool_fd; /* the tool's own file, which it has mapped */
};

struct vm_module_info {
    uint64_t start, end, file_offset, bias;
    uint64_t device, inode, file_size;
    int64_t modified_ns;
    const char *path;
    const uint8_t *build_id, *image; /* an image only where no file has it */
    size_t build_id_size;
    const int *pathless_fd; /* the open file, if it is a memfd or was deleted; or NULL */
};

/* ---- Processes and threads ---- */

/* The first call of all. Returns NULL if the descriptor is not the tool's. It closes nothing, since
 * the runtime may yet start over and call it again. */
struct launch *tool_attach(int handoff_fd, struct vm_options *options);
void tool_process_started(const char *program, char *const *arguments, char *const *environment);
void tool_process_exiting(struct vm_thread *thread);
/* One line for the user. The number returned withdraws it. */
unsigned tool_notice(const char *text);
void tool_withdraw_notice(unsigned notice);

/* With the vm's lock. A thread's memory is reused; is_new says that it has not been used yet. */
bool tool_thread_created(struct vm_thread *thread, bool is_new);
void tool_thread_started(struct vm_thread *thread);
/* Also called by the parent of a vfork child that has gone. */
void tool_thread_ended(struct vm_thread *thread);
void tool_thread_renamed(struct vm_thread *thread);
/* The cycles that it has run, or its instructions where cycles are not simulated or counted. */
uint64_t tool_thread_cycles(struct vm_thread *thread);

/* How many descriptors the tool opens on the way. */
enum { TOOL_FORK_DESCRIPTORS = 2, TOOL_EXEC_DESCRIPTORS = 4 + SIMPROF_HAS_DECODER_LIBRARY };

/* With the vm's lock, and signals blocked. The first returns false if there is no memory for a
 * child; the second follows even then. */
bool tool_before_fork(struct vm_thread *thread);
void tool_after_fork(struct vm_thread *thread, bool is_child);

/* A descriptor of the run's struct run_state, or -1. */
int tool_open_run_state(void);

/* A word that the run's processes share. It counts the times that one has begun to trace another.
 */
uint32_t *tool_attachment_count(void);

/* If not, the program runs natively. */
bool tool_follows_exec(const char *path);

struct vm_exec_files {
    int handoff, runtime, decoder;
    int tool_file; /* one more that the next runtime inherits, for the tool to use and close */
};
/* Gets what the next runtime needs, and hands it a launch with these contents but for decoder_fd.
 * Returns false if the program must run natively. */
bool tool_prepare_exec(struct vm_thread *thread, const struct launch *launch,
                       struct vm_exec_files *files);

/* Comes before every system call, and returns whether the tool has answered it. The `tool` column
 * of the call's rule says what the tool looks for. */
bool tool_syscall(struct vm_thread *thread, const struct isa_call *call, long *result);
/* Comes after every one that returns. */
void tool_syscall_done(struct vm_thread *thread, const struct isa_call *call, long result);
/* These go around the part of a call that the kernel would have done natively. If a handler has
 * no such part, all of its work stands for that. */
void tool_kernel_begins(struct vm_thread *thread);
void tool_kernel_ends(struct vm_thread *thread);
/* These pages of the guest's have lost their contents, so that they will fault again. */
void tool_pages_dropped(struct vm_thread *thread, uint64_t start, uint64_t size);
void tool_file_mapped(uint64_t start, uint64_t size, bool is_writable);

/* ---- In a process that simprof has attached to; see vm/attach/attach.h ---- */

/* In place of tool_attach. */
struct launch *tool_join(int record_fd, int doorbell_fd, struct vm_options *options);
/* An executable mapping that is no module, as a JIT makes of its jitdump file. */
void tool_jit_file_found(const char *path);

struct vm_open_call {
    struct vm_place site, function;
    uint64_t stack_pointer, return_address; /* as the function was entered */
};
/* After tool_thread_started, with faults unblocked. The innermost call is first. */
void tool_thread_adopted(struct vm_thread *thread, const struct vm_open_call *calls, size_t count);

/* Whether simprof still wants this process's counts. */
bool tool_is_collected(void);
/* Returns whether simprof follows. */
enum vm_news { VM_FORKED, VM_WILL_EXEC, VM_EXEC_FAILED };
bool tool_tell_attacher(enum vm_news news);

/* ---- Translation, with the vm's lock ---- */

/* Returns the module's number. */
uint32_t tool_module_added(const struct vm_module_info *module);
/* Before the guest deletes, moves or replaces a file. The path is in the guest's memory. */
void tool_file_may_vanish(int directory, uint64_t path);
/* The module of code that has no file: 0, or one that the tool has given to a JIT's function. */
uint32_t tool_jit_module(uint64_t address);
/* Before its first block. The view lasts as long as the module is mapped. */
void tool_module_runs(uint32_t module, const struct elf_view *view, uint64_t bias);
/* The translator is about to read the guest's code here. */
void tool_code_will_be_read(uint64_t address);
/* Sets block->id and block->tool_data, and the tool's part of the plan. The id starts as that of
 * another block at this address, or 0; is_first says that there has never been one. */
void tool_plan_block(struct vm_block *block, bool is_first, struct isa_block *decoded,
                     struct isa_block_plan *plan);

/* How often the thread has run it, in any translation that counts it by itself. */
uint64_t tool_block_heat(struct vm_thread *thread, const struct vm_block *block);
/* How often it had run in routes, when the second of these was last called. */
uint64_t tool_route_heat(const struct vm_block *block);
void tool_sum_route_heat(struct vm_thread *thread);

/* For vm/code/tree.h. The first says whether this block may be counted in routes, and whether there
 * is room for its two. A route is named by the bank offset of its counter, or 0 if it
 * is empty. The other two extend one, by a block or by the cost of a call that has returned. */
bool tool_counts_routes(const struct vm_block *block);
uint32_t tool_route_after_block(uint32_t route, uint32_t id);
uint32_t tool_route_after_call(uint32_t route, uint32_t arc, uint64_t first, uint32_t second);

struct vm_edge_plan {
    enum isa_prediction prediction;
    bool is_marked; /* if it predicts a direction; see vm/snapshot/predicted_edges.h */
    bool extends_history;
    uint32_t branch_site;
    uint32_t counter; /* bank offset of a count of the times that the edge is taken, or 0 */
    bool fetches;
    uint32_t fetch_site;
    /* If this is set, the first instruction is fetched through a cache of these models' shape. */
    const struct plain_models *plain_models;
    uint8_t first_length;
    enum isa_frames frames;
    uint32_t floor;         /* 0, or for isa_emit_depth_check: no count limits how deep calls go */
    uint32_t arc, function; /* bank offsets, for a call */
    struct {                /* see isa/meter.h */
        uint8_t words;
        bool starts, stops; /* a call starts it through the enter hook instead */
        uint8_t entry_site; /* for that hook; 0 if the target has none */
        bool always_enters;
    } meter;
};
void tool_plan_edge(const struct vm_transfer *transfer, const struct vm_block *to,
                    struct vm_edge_plan *plan);

/* ---- Snapshots; see vm/snapshot/snapshot.h ---- */

void tool_snapshot(struct snapshot *snapshot);
void tool_snapshot_loaded(void);
/* These go around saving, unless the first returns false to prevent it. */
bool tool_begin_snapshot(void);
void tool_end_snapshot(void);
bool tool_may_keep(const struct vm_block *block);
/* How many numbers of modules have been given out. */
uint32_t tool_module_count(void);
/* The module that had this number in the snapshot will not come back. */
void tool_module_forgotten(uint32_t module);

/* ---- Running. Whatever generated code would have done on the way, these do in C. ---- */

/* Says which variant runs next. Lowers the thread's guard again if a poll tripped. */
unsigned tool_choose_variant(struct vm_thread *thread);
void tool_enter_block(struct vm_thread *thread, const struct vm_block *block);
/* Comes first whenever generated code has returned. */
void tool_left_code(struct vm_thread *thread);
/* Returns true if the edges already generated for this block are out of date. */
bool tool_leave_block(struct vm_thread *thread, const struct vm_block *block,
                      const struct vm_transfer *transfer);
/* For a jump that may lead to a JIT's code. The tool may set jit_call or needs_lookup. */
void tool_examine_jump(struct vm_thread *thread, struct vm_transfer *transfer);
/* If not, the tool hears of this transfer again the next time that it is made. */
bool tool_may_link(struct vm_thread *thread, const struct vm_transfer *transfer);
/* `to` is NULL where there is no code. */
void tool_arrive(struct vm_thread *thread, const struct vm_transfer *transfer,
                 const struct vm_block *to);
/* A tree has been left after this route, and in this call. */
void tool_count_route(struct vm_thread *thread, uint32_t route);
void tool_open_call(struct vm_thread *thread, const struct isa_inlined_call *call,
                    uint64_t stack_pointer);
/* A block was left in the middle, at the instruction with this index. */
void tool_abandon_block(struct vm_thread *thread, const struct vm_block *block, unsigned index);
/* Of a block that has been counted, only the first instructions retired. */
void tool_cut_block(struct vm_thread *thread, uint32_t id, unsigned retired);
/* The thread's registers are now those of a signal handler's entry. */
void tool_enter_handler(struct vm_thread *thread, struct vm_place interrupted,
                        struct vm_place handler, uint64_t return_address);
/* They are now those that the handler has left in its signal frame. */
void tool_leave_handler(struct vm_thread *thread);
/* The code cache has been emptied since this thread last ran. */
void tool_forget_code(struct vm_thread *thread);

/* ---- From the vm ---- */

/* With the vm's lock: up to VM_TOOL_DATA_LIMIT bytes for a block, which live as long as it does. */
enum { VM_TOOL_DATA_LIMIT = 1 << 14 };
void *vm_allocate(size_t size);

/* Has all code translated afresh. Only from tool_choose_variant. */
void vm_flush_code(struct vm_thread *thread);
/* Likewise for one block, if it has been translated. */
void vm_translate_again(struct vm_thread *thread, uint64_t address, unsigned variant);

/* Copies that return false where the guest's memory faults. */
bool vm_read(void *to, uint64_t from, size_t size);
bool vm_write(uint64_t to, const void *from, size_t size);
/* Where a function that the thread is just entering would return to, or 0 if that is unreadable. */
uint64_t vm_return_address(const struct vm_thread *thread);

/* Keeps the guest from mapping over the tool's memory. */
void vm_protect_range(const void *start, size_t size);
/* Keeps other memory of the tool's from counting against the guest's limit on address space. */
void vm_count_own_memory(int64_t change);

/* Reports where the guest was, and ends the process with status 125. */
_Noreturn void vm_fail(const char *reason);
/* The same for what docs/limits.md lists, which is no fault of the runtime's. */
_Noreturn void vm_stop_at_limit(const char *reason);
/* Before the guest has started: says why in the launch, and ends the process. */
_Noreturn void vm_give_up(struct launch *report, enum launch_failure failure, long error,
                          const char *culprit);
