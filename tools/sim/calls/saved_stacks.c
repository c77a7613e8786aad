/* A hash table of saved stacks, and the memory for their frames; see saved_stacks.h. The entry of a
 * stack that never resumes stays until another stack takes its place.
 *
 * Runs in the dispatcher and on the probe stack. Changes are made under sim.lock. */
#include "tools/sim/calls/saved_stacks.h"

#include <sys/mman.h>

enum { BUCKET_BITS = 18, CHUNK_SIZE = 1 << 20 };

struct entry {
    struct entry *next;
    uint64_t key;
    struct saved_stack stack;
};

/* Entries and frames come from one pool. */
union slot {
    union slot *next_free;
    struct entry entry;
    struct saved_frame frame;
};

static struct entry *buckets[1 << BUCKET_BITS];
static union slot *free_slots, *chunk, *chunk_end;

static union slot *allocate(void) {
    union slot *slot = free_slots;
    if (slot) {
        free_slots = slot->next_free;
        return slot;
    }
    if (chunk == chunk_end) {
        slot = system_reserve(CHUNK_SIZE, PROT_READ | PROT_WRITE);
        if (!slot)
            return NULL;
        chunk = slot;
        chunk_end = slot + CHUNK_SIZE / sizeof *slot;
    }
    return chunk++;
}

static void give_back(void *memory) {
    union slot *slot = memory;
    slot->next_free = free_slots;
    free_slots = slot;
}

static void release(struct saved_frame *frame) {
    while (frame && !--frame->references) {
        struct saved_frame *caller = frame->caller;
        give_back(frame);
        frame = caller;
    }
}

static struct entry **bucket_of(uint64_t key) {
    return &buckets[key * GOLDEN_RATIO_64 >> (64 - BUCKET_BITS)];
}

/* Returns the link to the key's entry, or else the empty link at the end of its chain. */
static struct entry **find(uint64_t key) {
    struct entry **link = bucket_of(key);
    while (*link && (*link)->key != key)
        link = &(*link)->next;
    return link;
}

/* The new frame takes over the stack's reference. Without memory, that is released. */
static bool extend(struct saved_stack *stack, const struct bank_frame *frame) {
    struct saved_frame *caller = stack->top;
    union slot *slot = allocate();
    if (!slot) {
        release(caller);
        return false;
    }
    uint64_t rise = stack->stack_pointer - frame->stack_pointer;
    slot->frame =
        (struct saved_frame){.caller = caller,
                             .outer = !caller || caller->is_outermost ? caller : caller->outer,
                             .return_address = frame->return_address,
                             .rise = rise,
                             .reach = caller && rise <= LARGEST_FRAME ? caller->reach + rise : 0,
                             .arc = frame->arc,
                             .function = (uint32_t)frame->function,
                             .marks = frame->marks & ~(uint32_t)FRAME_PASSING_MARKS,
                             .references = 1,
                             .is_outermost = frame->marks & FRAME_FIRST_OF_FUNCTION};
    stack->top = &slot->frame;
    stack->stack_pointer = frame->stack_pointer;
    return true;
}

static const struct saved_frame *put(uint64_t key, struct saved_stack stack,
                                     const struct bank_frame *top, const struct bank_frame *end) {
    if (stack.top)
        stack.top->references++;
    while (end > top)
        if (!extend(&stack, --end))
            return NULL;
    RUNTIME_CHECK(stack.top);
    struct entry **link = find(key);
    if (*link) {
        release((*link)->stack.top);
        (*link)->stack = stack;
        return stack.top;
    }
    union slot *slot = allocate();
    if (!slot) {
        release(stack.top);
        return NULL;
    }
    slot->entry = (struct entry){NULL, key, stack};
    __atomic_store_n(link, &slot->entry, __ATOMIC_RELAXED);
    return stack.top;
}

const struct saved_frame *saved_stacks_put(uint64_t key, struct saved_stack under,
                                           const struct bank_frame *top,
                                           const struct bank_frame *end) {
    lock_take(&sim.lock);
    const struct saved_frame *copy = put(key, under, top, end);
    lock_release(&sim.lock);
    return copy;
}

static bool fits(const struct saved_stack *stack, const struct saved_wish *wish) {
    return (!wish->stack_pointer ||
            stack->stack_pointer - wish->stack_pointer + wish->slack <= 2 * wish->slack) &&
           (!wish->return_address || stack->top->return_address == wish->return_address) &&
           (!wish->top || stack->top == wish->top);
}

struct saved_stack saved_stacks_take(struct saved_wish wish) {
    struct saved_stack taken = {0};
    /* The guest's own synchronisation orders a stack's suspension before its resumption. */
    if (!__atomic_load_n(bucket_of(wish.key), __ATOMIC_RELAXED))
        return taken;
    lock_take(&sim.lock);
    struct entry **link = find(wish.key), *entry = *link;
    if (entry && fits(&entry->stack, &wish)) {
        taken = entry->stack;
        __atomic_store_n(link, entry->next, __ATOMIC_RELAXED);
        give_back(entry);
    }
    lock_release(&sim.lock);
    return taken;
}

void saved_stacks_release(struct saved_frame *top) {
    if (!top)
        return;
    lock_take(&sim.lock);
    release(top);
    lock_release(&sim.lock);
}
