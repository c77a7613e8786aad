/* Puts the runtime into a process whose threads are all stopped; vm/attach/plan.h has the exchange.
 *
 * simprof may be killed between any two steps, and the threads then run on from where they are. So
 * a thread is only ever sent to code that finds its own way back to the program, and one store, to
 * the gate, decides for all of them whether they enter the runtime. */
#include "tools/attach/internal.h"

#include "reports/symbols/elf_file.h"
#include "tools/collector/local_socket.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <string.h>
#include <sys/param.h>
#include <sys/ptrace.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

/* It has room for the most threads that a record can have. */
#define ARENA_SIZE (UINT64_C(10) << 40)
enum { ANSWER_PATIENCE_MS = 10000 };

struct injection {
    struct attempt *attempt;
    struct traced_thread *first;
    struct elf_file runtime;
    uint64_t stub;
    struct attach_plan plan;
    uint64_t plan_address;
    ARRAY(char) bytes; /* of the plan and all that it points to */
    int connection;
};

static bool fail_for(struct injection *injection, const char *step, int error) {
    if (error == ESRCH)
        return attempt_fail(injection->attempt, "it has ended");
    return attempt_fail(injection->attempt, "simprof could not %s: %s", step, strerror(error));
}

/* The plan */

/* Returns the address that the bytes will have in the process. */
static uint64_t put(struct injection *injection, const void *bytes, size_t size) {
    size_t at = injection->bytes.count, room = roundup(size, sizeof(uint64_t));
    ARRAY_RESERVE(&injection->bytes, room);
    memset(injection->bytes.items + at, 0, room);
    if (size)
        memcpy(injection->bytes.items + at, bytes, size);
    injection->bytes.count += room;
    return injection->plan_address + at;
}

static uint64_t put_text(struct injection *injection, const char *text) {
    return put(injection, text, strlen(text) + 1);
}

/* Puts the strings of a file in /proc, and a list of them as exec takes it. */
static uint64_t put_words(struct injection *injection, const char *name) {
    ARRAY(uint64_t) words = {0};
    size_t size;
    char *text = process_file(injection->first->tid, name, &size);
    uint64_t start = put(injection, text, size + 1);
    /* A program that sets its title leaves the rest of its arguments as zeros. */
    while (size && !text[size - 1])
        size--;
    for (size_t at = 0; at < size; at += strlen(text + at) + 1)
        ARRAY_PUSH(&words, start + at);
    ARRAY_PUSH(&words, 0);
    uint64_t list = put(injection, words.items, words.count * sizeof *words.items);
    ARRAY_FREE(&words);
    free(text);
    return list;
}

static uint64_t put_program(struct injection *injection) {
    char link[32], path[PATH_MAX] = "";
    snprintf(link, sizeof link, "/proc/%d/exe", injection->first->tid);
    (void)!readlink(link, path, sizeof path - 1);
    return put_text(injection, path);
}

static void plan_threads(struct injection *injection) {
    ARRAY(struct attach_thread) planned = {0};
    open_calls calls = {0};
    ARRAY_EACH (const struct traced_thread, thread, &injection->attempt->threads) {
        calls.count = 0;
        callers_find(injection->attempt, thread, &calls);
        uint64_t list = put(injection, calls.items, calls.count * sizeof *calls.items);
        ARRAY_PUSH(&planned, (struct attach_thread){.native = thread->native,
                                                    .calls = list,
                                                    .call_count = calls.count});
    }
    injection->plan.threads = put(injection, planned.items, planned.count * sizeof *planned.items);
    injection->plan.thread_count = planned.count;
    ARRAY_FREE(&planned);
    ARRAY_FREE(&calls);
}

static void plan_mappings(struct injection *injection) {
    ARRAY(struct attach_mapping) planned = {0};
    ARRAY_EACH (struct code_mapping *, each, &injection->attempt->mappings) {
        const struct code_mapping *mapping = *each;
        uint64_t path = put_text(injection, mapping->place.path);
        ARRAY_PUSH(&planned,
                   (struct attach_mapping){mapping->place.start, mapping->place.end,
                                           mapping->place.file_offset, path, mapping->file->fd >= 0,
                                           survey_is_vdso(mapping), mapping->is_writable,
                                           mapping->is_shared});
    }
    injection->plan.mappings = put(injection, planned.items, planned.count * sizeof *planned.items);
    injection->plan.mapping_count = planned.count;
    ARRAY_FREE(&planned);
}

/* The arena lies far from all else, so that the program's own memory goes where it would have. Its
 * place is random, so that a thread that is late for one gate does not find a later one open. */
static void place_arena(struct injection *injection) {
    const struct attempt *attempt = injection->attempt;
    uint64_t quarter = attempt->gap_size / 4, chance = 0, image_size = 0;
    GElf_Phdr segment;
    (void)!getrandom(&chance, sizeof chance, 0);
    for (int i = 0; gelf_getphdr(injection->runtime.elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD)
            image_size = MAX(image_size, segment.p_vaddr + segment.p_memsz);
    injection->plan.arena = (attempt->gap_start + quarter + chance % quarter) & -ARENA_ALIGNMENT;
    injection->plan.arena_size = MIN(ARENA_SIZE, quarter) & -ARENA_ALIGNMENT;
    injection->plan_address = injection->plan.arena + roundup(image_size, (uint64_t)getpagesize());
}

static void make_plan(struct injection *injection) {
    struct attach_plan *plan = &injection->plan;
    place_arena(injection);
    put(injection, plan, sizeof *plan);
    plan_threads(injection);
    plan_mappings(injection);
    plan->page_size = (uint64_t)getpagesize();
    plan->exits = injection_exits(injection->stub);
    plan->program = put_program(injection);
    plan->arguments = put_words(injection, "cmdline");
    plan->environment = put_words(injection, "environ");
    plan->used_size = injection->plan_address - plan->arena +
                      roundup(injection->bytes.count, (uint64_t)getpagesize());
    memcpy(injection->bytes.items, plan, sizeof *plan);
}

/* Steps that change nothing that the program uses */

/* An earlier attach has left the same bytes, and a thread may be running them. */
static bool write_stub(struct injection *injection) {
    pid_t tid = injection->first->tid;
    size_t size;
    const char *stub = injection_stub(&size);
    injection->stub = survey_find_padding(injection->attempt, tid, size);
    if (!injection->stub)
        return attempt_fail(injection->attempt,
                            "its code leaves no room for simprof's first %zu "
                            "bytes; start it under simprof",
                            size);
    for (size_t at = 0; at < size; at += sizeof(long)) {
        long word;
        memcpy(&word, stub + at, sizeof word);
        if (ptrace(PTRACE_POKETEXT, tid, injection->stub + at, word))
            return fail_for(injection, "write to its code", errno);
    }
    return true;
}

static bool write_frames(struct injection *injection) {
    ARRAY_EACH (const struct traced_thread, thread, &injection->attempt->threads) {
        const struct native_frame *frame = &thread->native.frame;
        uint64_t bounds[2] = {0}, address = native_frame_address(frame->stack_pointer);
        process_read(thread->tid, bounds, native_goroutine(frame), sizeof bounds);
        ptrace(PTRACE_PEEKDATA, thread->tid, address, NULL); /* only this makes a stack grow */
        if (!native_frame_fits(frame->stack_pointer, bounds) ||
            !process_write(thread->tid, address, frame, sizeof *frame)) {
            injection->attempt->may_succeed_later = true;
            return attempt_fail(injection->attempt,
                                "its thread %d has no room left on its stack; try again",
                                thread->tid);
        }
    }
    return true;
}

/* Steps that move threads */

/* This follows each change of registers. The other order could leave the program with it. */
static bool block_signals(struct injection *injection, pid_t tid, int error) {
    uint64_t all = UINT64_MAX;
    if (!error && ptrace(PTRACE_SETSIGMASK, tid, sizeof all, &all))
        error = -errno;
    return !error || fail_for(injection, "set its registers", -error);
}

static bool map_arena(struct injection *injection) {
    const struct attach_plan *plan = &injection->plan;
    const struct traced_thread *first = injection->first;
    if (!block_signals(injection, first->tid,
                       injection_map_arena(first->tid, &first->native, injection->stub, plan->arena,
                                           plan->arena_size, plan->used_size)))
        return false;
    for (int step = 0; step < INJECTION_STEPS; step++) {
        int64_t result;
        if (!tracing_run_call(injection->attempt, first->tid, &result))
            return false;
        if (step == INJECTION_MAPS ? result == -EAGAIN : step == INJECTION_CHECKS && result)
            return attempt_fail(injection->attempt, "it locks all its memory (mlockall), and would "
                                                    "lock simprof's too; start it under simprof");
        if (step == INJECTION_PROTECTS && (result == -EACCES || result == -EPERM))
            return attempt_fail(injection->attempt,
                                "it may not have writable code, which simprof needs; start it "
                                "without MemoryDenyWriteExecute, or allow SELinux's execmem");
        if (result < 0)
            return fail_for(injection, "reserve address space in it", (int)-result);
    }
    return true;
}

static bool write_segment(struct injection *injection, const GElf_Phdr *segment) {
    void *bytes = memory_allocate(segment->p_filesz, 1);
    bool is_written =
        elf_file_read_range(&injection->runtime, bytes, segment->p_offset, segment->p_filesz) &&
        process_write(injection->first->tid, injection->plan.arena + segment->p_vaddr, bytes,
                      segment->p_filesz);
    int error = errno;
    free(bytes);
    return is_written || fail_for(injection, "copy its runtime", error);
}

static bool start_runtime(struct injection *injection) {
    const struct traced_thread *first = injection->first;
    GElf_Ehdr header;
    GElf_Phdr segment;
    gelf_getehdr(injection->runtime.elf, &header);
    for (int i = 0; gelf_getphdr(injection->runtime.elf, i, &segment); i++)
        if (segment.p_type == PT_LOAD && !write_segment(injection, &segment))
            return false;
    if (!process_write(first->tid, injection->plan_address, injection->bytes.items,
                       injection->bytes.count))
        return fail_for(injection, "copy its runtime", errno);
    return block_signals(injection, first->tid,
                         injection_start_runtime(first->tid, &first->native,
                                                 injection->plan.arena + header.e_entry,
                                                 injection->plan_address));
}

/* The runtime's first call makes the sockets, and its next closes ours. */
static bool take_connection(struct injection *injection) {
    enum { OF_THREAD = O_EXCL }; /* PIDFD_THREAD */
    pid_t tid = injection->first->tid;
    int64_t result;
    if (!tracing_run_call(injection->attempt, tid, &result))
        return false;
    if (result)
        return fail_for(injection, "make a socket in it", (int)-result);
    process_read(tid, &injection->plan, injection->plan_address,
                 offsetof(struct attach_plan, arena));
    int process = (int)syscall(SYS_pidfd_open, tid, tid == injection->attempt->pid ? 0 : OF_THREAD);
    if (process >= 0)
        injection->connection =
            (int)syscall(SYS_pidfd_getfd, process, injection->plan.sockets[1], 0);
    int error = errno;
    if (process >= 0)
        close(process);
    ptrace(PTRACE_DETACH, tid, NULL, NULL);
    return injection->connection >= 0 || fail_for(injection, "use pidfd_getfd", error);
}

static bool await(const struct injection *injection, short event) {
    return poll(&(struct pollfd){injection->connection, event, 0}, 1, ANSWER_PATIENCE_MS) > 0;
}

static bool send_files(const struct injection *injection, const int *fds, size_t count) {
    return await(injection, POLLOUT) && local_socket_send(injection->connection, "", 1, fds, count);
}

/* If the runtime has given up, sending fails, and its answer says why. */
static bool prepare_runtime(struct injection *injection, struct attach_answer *answer) {
    const struct attempt *attempt = injection->attempt;
    bool is_sent = send_files(injection, attempt->descriptors, ATTACH_DESCRIPTORS_SENT);
    ARRAY_EACH (struct code_mapping *, mapping, &attempt->mappings) {
        if (is_sent && (*mapping)->file->fd >= 0)
            is_sent = send_files(injection, &(*mapping)->file->fd, 1);
    }
    if (!is_sent)
        shutdown(injection->connection, SHUT_WR);
    ssize_t size = -1;
    /* The first try reports that packets of ours were left unread. */
    for (int tries = 0; tries < 2 && size < 0 && await(injection, POLLIN); tries++)
        size = recv(injection->connection, answer, sizeof *answer, MSG_DONTWAIT);
    if (size != sizeof *answer)
        return attempt_fail(injection->attempt, size ? "it does not answer" : "it has ended");
    answer->failure[sizeof answer->failure - 1] = 0;
    if (!answer->thread_entry && !answer->error)
        return attempt_fail(injection->attempt, "internal failure: %s", answer->failure);
    return answer->thread_entry || fail_for(injection, answer->failure, abs(answer->error));
}

static bool open_gate(struct injection *injection, uint64_t thread_entry) {
    struct attempt *attempt = injection->attempt;
    const struct traced_thread *threads = attempt->threads.items;
    struct injection_gate gate = {injection->plan_address + offsetof(struct attach_plan, gate),
                                  ATTACH_GATE_OPEN, thread_entry};
    for (size_t i = 1; i < attempt->threads.count; i++) {
        uint64_t planned = injection->plan.threads + i * sizeof(struct attach_thread);
        if (!block_signals(injection, threads[i].tid,
                           injection_send_to_gate(threads[i].tid, &threads[i].native,
                                                  injection->stub, gate, planned)))
            return false;
    }
    if (!process_write(threads->tid, gate.address, &gate.open_value, sizeof gate.open_value))
        return fail_for(injection, "write to its memory", errno);
    /* Without this last byte, the runtime leaves at once. */
    if (!wake_pipe_arm(&attempt->wake, attempt->pid))
        return fail_for(injection, "make a pipe", errno);
    local_socket_send(injection->connection, "", 1, NULL, 0);
    return true;
}

bool inject_runtime(struct attempt *attempt) {
    struct injection injection = {attempt, attempt->threads.items, .connection = -1};
    struct attach_answer answer = {0};
    int error = elf_file_adopt(&injection.runtime, fcntl(attempt->runtime_fd, F_DUPFD_CLOEXEC, 0));
    if (error)
        return fail_for(&injection, "read its runtime", -error);
    bool is_done = write_stub(&injection) && write_frames(&injection);
    if (is_done)
        make_plan(&injection);
    is_done = is_done && map_arena(&injection) && start_runtime(&injection) &&
              take_connection(&injection) && prepare_runtime(&injection, &answer) &&
              open_gate(&injection, answer.thread_entry);
    for (size_t i = 1; i < attempt->threads.count; i++)
        ptrace(PTRACE_DETACH, attempt->threads.items[i].tid, NULL, NULL);
    if (injection.connection >= 0)
        close(injection.connection);
    elf_file_close(&injection.runtime);
    ARRAY_FREE(&injection.bytes);
    return is_done;
}
