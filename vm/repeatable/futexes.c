/* See futexes.h. Runs outside generated code, without the vm's lock.
 *
 * Only the kernel knows whether two addresses are the same word of shared memory. But they would
 * have the same offset in their pages, and any futex wait may end for no reason, so a shared wake
 * ends all such waits. The kernel and programs outside the run wake shared futexes too, so those
 * waits also end when the word is found changed.
 *
 * A call whose arguments are wrong goes to the kernel, which refuses it at once. */
#include "vm/repeatable/futexes.h"

#include "vm/repeatable/blocking_calls.h"
#include "vm/tool.h"

#include <linux/futex.h>

enum { FUTEX2_SIZE_32 = 2, MOST_WORDS = 128 };

/* The kernel's struct futex_waitv, which older headers lack. */
struct listed_word {
    uint64_t value, address;
    uint32_t flags, reserved;
};

struct word {
    uint64_t address;
    bool is_shared;
};

static bool is_aligned(uint64_t address) {
    return address && address % sizeof(uint32_t) == 0;
}

static bool has_plain_size(uint64_t flags) {
    return (flags & ~(uint64_t)FUTEX_PRIVATE_FLAG) == FUTEX2_SIZE_32;
}

static struct word word_at(uint64_t address, uint64_t flags) {
    return (struct word){address, !(flags & FUTEX_PRIVATE_FLAG)};
}

/* Returns 0 if the word has this value. */
static long compare(uint64_t address, uint32_t expected) {
    uint32_t value;
    return !vm_read(&value, address, sizeof value) ? -EFAULT : value == expected ? 0 : -EAGAIN;
}

static bool read_listed(struct listed_word *listed, uint64_t list, unsigned index) {
    return vm_read(listed, list + index * sizeof *listed, sizeof *listed);
}

/* ---- Waking ---- */

static bool waits_for(struct run_task *task, const struct run_task *waker, struct word word,
                      uint32_t bits) {
    struct task_futex *futex = &task->futex;
    struct listed_word listed;
    if (!LOAD(futex->address) || task->memory != waker->memory || !(futex->bits & bits))
        return false;
    for (futex->woken = 0; futex->woken < futex->count; futex->woken++)
        if (read_listed(&listed, futex->address, futex->woken) && listed.address == word.address)
            return true;
    return !futex->count && futex->address == word.address && futex->is_shared == word.is_shared;
}

static bool may_wait_for(const struct run_task *task, const struct run_task *waker,
                         struct word word, uint32_t bits) {
    const struct task_futex *futex = &task->futex;
    return futex->address && futex->is_shared && !futex->count && futex->bits & bits &&
           (futex->address - word.address) % ISA_SMALLEST_PAGE == 0 &&
           (task->memory != waker->memory || futex->address != word.address);
}

static void wake_task(struct run_task *task) {
    STORE(task->futex.address, 0);
    STORE(task->knocks, true);
}

/* Takes up to `most` waiters off a word, the oldest first. They are woken, or if `to` is not NULL,
 * moved to that word. Returns how many. */
static long take_waiters(const struct run_task *waker, struct word word, uint32_t bits, long most,
                         const struct word *to) {
    uint64_t newest = run_state->futex_order;
    bool takes_all = most >= run_state->task_count && !to;
    long count = 0;
    while (count < most) {
        struct run_task *oldest = NULL;
        EACH_TASK (task) {
            if (task->futex.order > newest || !waits_for(task, waker, word, bits))
                continue;
            if (takes_all) {
                wake_task(task);
                count++;
            } else if (!oldest || task->futex.order < oldest->futex.order) {
                oldest = task;
            }
        }
        if (!oldest)
            break;
        count++;
        if (to && !oldest->futex.count)
            oldest->futex = (struct task_futex){to->address, ++run_state->futex_order,
                                                oldest->futex.bits, .is_shared = to->is_shared};
        else
            wake_task(oldest);
    }
    return count;
}

static long wake(struct vm_thread *thread, struct word word, uint32_t bits, long most) {
    const struct run_task *waker = task_of(thread);
    long count = take_waiters(waker, word, bits, most, NULL);
    if (count)
        turns_note_wake(thread);
    if (!word.is_shared)
        return count;
    long outside = count < most
                       ? SYSCALL(futex, word.address, FUTEX_WAKE_BITSET, most - count, 0, 0, bits)
                       : 0;
    if (outside < 0)
        return outside;
    EACH_TASK (task) {
        if (may_wait_for(task, waker, word, bits)) {
            wake_task(task);
            turns_note_wake(thread);
            count++;
        }
    }
    tasks_note_event();
    return (long)lesser(count + outside, most);
}

void futexes_wake_joiner(struct vm_thread *thread, uint64_t address) {
    take_waiters(task_of(thread), (struct word){address, true}, FUTEX_BITSET_MATCH_ANY, 1, NULL);
}

/* The older calls wake one waiter even when they are asked for none. */
static long at_least_one(uint64_t count) {
    return (int)count < 1 ? 1 : (int)count;
}

static long requeue(struct vm_thread *thread, struct word from, struct word to, int woken,
                    int moved) {
    if (woken < 0 || moved < 0 || !is_aligned(to.address))
        return -EINVAL;
    long count = wake(thread, from, FUTEX_BITSET_MATCH_ANY, woken);
    return count < 0
               ? count
               : count + take_waiters(task_of(thread), from, FUTEX_BITSET_MATCH_ANY, moved, &to);
}

static bool passes_test(int32_t old, uint32_t operation) {
    int32_t operand = (int32_t)(operation << 20) >> 20;
    const bool results[] = {
        [FUTEX_OP_CMP_EQ] = old == operand,
        [FUTEX_OP_CMP_NE] = old != operand,
        [FUTEX_OP_CMP_LT] =
            old<operand, [FUTEX_OP_CMP_LE] = old <= operand, [FUTEX_OP_CMP_GT] = old> operand,
        [FUTEX_OP_CMP_GE] = old >= operand};
    unsigned test = operation >> 24 & 15;
    return test < LENGTH_OF(results) && results[test];
}

/* The kernel changes the second word. */
static long change_and_wake(struct vm_thread *thread, const struct isa_call *call) {
    const uint64_t *a = call->arguments;
    int32_t old = 0;
    vm_read(&old, a[4], sizeof old);
    long count = isa_guest_call(call);
    if (count < 0)
        return count;
    count += wake(thread, word_at(a[0], a[1]), FUTEX_BITSET_MATCH_ANY, at_least_one(a[2]));
    if (passes_test(old, (uint32_t)a[5]))
        count += wake(thread, word_at(a[4], a[1]), FUTEX_BITSET_MATCH_ANY, at_least_one(a[3]));
    return count;
}

/* ---- Waiting ---- */

struct futex_wait {
    struct blocked_call blocked;
    struct task_futex futex;
    uint32_t value;
};

/* Returns 0 if no word has changed, and otherwise says in *index which has. */
static long compare_all(const struct futex_wait *wait, unsigned *index) {
    struct listed_word listed;
    long result = wait->futex.count ? 0 : compare(wait->futex.address, wait->value);
    for (unsigned i = 0; i < wait->futex.count && !result; *index = i++)
        result = read_listed(&listed, wait->futex.address, i)
                     ? compare(listed.address, (uint32_t)listed.value)
                     : -EFAULT;
    return result;
}

/* As in the kernel, the waiter joins the queue before it reads the word. */
static long try_wait(struct blocked_call *blocked) {
    struct futex_wait *wait = (struct futex_wait *)blocked;
    struct task_futex *queued = &task_of(blocked->thread)->futex;
    unsigned index = 0;
    if (!blocked->wait.has_begun) {
        *queued = wait->futex;
        queued->order = ++run_state->futex_order;
        __atomic_thread_fence(__ATOMIC_SEQ_CST);
        long result = compare_all(wait, &index);
        return result ? result : WOULD_WAIT;
    }
    if (!LOAD(queued->address))
        return queued->count ? queued->woken : 0;
    bool has_moved = queued->address != wait->futex.address;
    return wait->futex.is_shared && !has_moved && compare_all(wait, &index) ? (long)index
                                                                            : WOULD_WAIT;
}

static long wait_in_queue(struct vm_thread *thread, const struct isa_call *call,
                          struct task_futex futex, uint32_t value) {
    struct futex_wait wait = {blocked_call_for(thread, call, try_wait), futex, value};
    if (wait.blocked.has_bad_timeout)
        return isa_guest_call(call);
    wait.blocked.wait.retries = futex.is_shared;
    wait.blocked.ends_in_order = true;
    wait.blocked.restarts |= syscall_rule(call)->blocks.form != BLOCKS_FUTEX;
    long result = blocked_call_run(&wait.blocked);
    STORE(task_of(thread)->futex.address, 0);
    return result;
}

static long wait_for_word(struct vm_thread *thread, const struct isa_call *call, struct word word,
                          uint32_t value, uint32_t bits) {
    return wait_in_queue(
        thread, call, (struct task_futex){word.address, .bits = bits, .is_shared = word.is_shared},
        value);
}

static long wait_for_list(struct vm_thread *thread, const struct isa_call *call) {
    const uint64_t *a = call->arguments;
    struct task_futex futex = {a[0], .bits = FUTEX_BITSET_MATCH_ANY, .count = (uint8_t)a[1]};
    struct listed_word listed;
    if (!(uint32_t)a[1] || (uint32_t)a[1] > MOST_WORDS || (uint32_t)a[2])
        return isa_guest_call(call);
    for (unsigned i = 0; i < futex.count; i++) {
        if (!read_listed(&listed, a[0], i) || !has_plain_size(listed.flags) || listed.reserved ||
            !is_aligned(listed.address))
            return isa_guest_call(call);
        futex.is_shared |= !(listed.flags & FUTEX_PRIVATE_FLAG);
    }
    return wait_in_queue(thread, call, futex, 0);
}

/* ---- The calls ---- */

static long older_call(struct vm_thread *thread, const struct isa_call *call) {
    const uint64_t *a = call->arguments;
    struct word word = word_at(a[0], a[1]);
    int command = (int)a[1] & FUTEX_CMD_MASK;
    bool has_bits = command == FUTEX_WAIT_BITSET || command == FUTEX_WAKE_BITSET;
    uint32_t bits = has_bits ? (uint32_t)a[5] : FUTEX_BITSET_MATCH_ANY;
    long result;
    if (!is_aligned(a[0]) || !bits || (a[1] & FUTEX_CLOCK_REALTIME && command != FUTEX_WAIT_BITSET))
        return blocking_calls_make_as_it_is(thread, call);
    switch (command) {
    case FUTEX_WAIT:
    case FUTEX_WAIT_BITSET:
        return wait_for_word(thread, call, word, (uint32_t)a[2], bits);
    case FUTEX_WAKE:
    case FUTEX_WAKE_BITSET:
        return wake(thread, word, bits, at_least_one(a[2]));
    case FUTEX_REQUEUE:
    case FUTEX_CMP_REQUEUE:
        result = command == FUTEX_CMP_REQUEUE ? compare(a[0], (uint32_t)a[5]) : 0;
        return result ? result : requeue(thread, word, word_at(a[4], a[1]), (int)a[2], (int)a[3]);
    case FUTEX_WAKE_OP:
        return change_and_wake(thread, call);
    default:
        return blocking_calls_make_as_it_is(thread, call);
    }
}

static long requeue_listed(struct vm_thread *thread, const struct isa_call *call) {
    const uint64_t *a = call->arguments;
    struct listed_word from, to;
    if (!read_listed(&from, a[0], 0) || !read_listed(&to, a[0], 1))
        return -EFAULT;
    long result = isa_guest_call(call); /* it checks the arguments, and compares the word */
    return result < 0 ? result
                      : result + requeue(thread, word_at(from.address, from.flags),
                                         word_at(to.address, to.flags), (int)a[2], (int)a[3]);
}

/* A program finds out whether the kernel has one of the newer calls by making it. */
static bool kernel_has(const struct isa_call *call) {
    return system_call(&(struct isa_call){call->number, {0}}) != -ENOSYS;
}

long futexes_call(struct vm_thread *thread, const struct isa_call *call) {
    const uint64_t *a = call->arguments;
    enum syscall_blocks form = syscall_rule(call)->blocks.form;
    if (form == BLOCKS_FUTEX)
        return older_call(thread, call);
    if (!kernel_has(call))
        return -ENOSYS;
    if (form == BLOCKS_FUTEX_LIST)
        return wait_for_list(thread, call);
    if (form == BLOCKS_FUTEX_REQUEUE)
        return requeue_listed(thread, call);
    uint64_t bits = form == BLOCKS_FUTEX_WAIT ? a[2] : a[1];
    if (!is_aligned(a[0]) || !has_plain_size((uint32_t)a[3]) || !bits || bits > UINT32_MAX ||
        a[1] > UINT32_MAX)
        return blocking_calls_make_as_it_is(thread, call);
    return form == BLOCKS_FUTEX_WAIT
               ? wait_for_word(thread, call, word_at(a[0], a[3]), (uint32_t)a[1], (uint32_t)bits)
               : wake(thread, word_at(a[0], a[3]), (uint32_t)bits, (int)a[2] < 0 ? 1 : (int)a[2]);
}
