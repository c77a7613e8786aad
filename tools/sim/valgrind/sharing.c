/* See sharing.h. Unless noted there, this runs in the dispatcher and in system calls. */
#include "tools/sim/valgrind/sharing.h"

#include "tools/sim/kernel/kernel.h"

/* A stretch is this much work without a wait. It overlaps if another thread completes one
 * meanwhile. A thread moves to a copy when its overlap reaches LONG_OVERLAP, and back at zero. */
enum { STRETCH = 64 << 10, LONG_OVERLAP = 16, MOST_OVERLAP = 64, OVERLAP_PER_SYSCALL = 4 };

static _Alignas(64) uint64_t stretches;

static struct plain_view *view_of(struct sim_thread *self) {
    return &self->vm->cpu.filters.plain;
}

static bool has_copy(struct sim_thread *self) {
    return view_of(self)->models != valgrind_shapes();
}

static uint64_t work_of(const struct sim_thread *self) {
    return self->sharing.uses + self->bank->totals[EVENT_IR];
}

static void begin_stretch(struct sim_thread *self) {
    self->sharing.stretch_began = work_of(self);
    self->sharing.stretches_seen = __atomic_load_n(&stretches, __ATOMIC_RELAXED);
}

static void note_work(struct sim_thread *self) {
    struct thread_sharing *sharing = &self->sharing;
    if (work_of(self) - sharing->stretch_began < STRETCH)
        return;
    bool overlaps = __atomic_fetch_add(&stretches, 1, __ATOMIC_RELAXED) != sharing->stretches_seen;
    sharing->overlap =
        overlaps ? lesser(sharing->overlap + 1, MOST_OVERLAP) : minus_or_zero(sharing->overlap, 1);
    begin_stretch(self);
}

/* Two misses at once could leave a line in the filter that no way holds, and it would hit for good.
 * So misses take turns. The holder may have been preempted or killed, so the wait is bounded. */
static void begin_change(struct plain_models *models) {
    enum { MOST_SPINS = 4000 };
    for (unsigned spins = 0; spins < MOST_SPINS; spins++)
        if (!__atomic_load_n(&models->is_changing, __ATOMIC_RELAXED) &&
            !__atomic_exchange_n(&models->is_changing, true, __ATOMIC_ACQUIRE))
            return;
}

static void end_change(struct plain_models *models) {
    __atomic_store_n(&models->is_changing, false, __ATOMIC_RELEASE);
}

static void set_user(struct sim_thread *self, bool is_user) {
    if (self->sharing.is_user != is_user)
        __atomic_fetch_add(&view_of(self)->models->users, is_user ? 1 : -1, __ATOMIC_RELAXED);
    self->sharing.is_user = is_user;
}

static void look_at(struct plain_view *view, struct plain_models *models) {
    view->models = models;
    view->code_lines = models->code.lines;
    view->data_lines = models->data.lines;
}

static void move_to(struct sim_thread *self, struct plain_models *to) {
    struct plain_view *view = view_of(self);
    struct plain_models *from = view->models;
    set_user(self, false);
    begin_change(valgrind_shared_models());
    valgrind_copy_models(to, from);
    end_change(valgrind_shared_models());
    if (has_copy(self))
        valgrind_give_back(from);
    look_at(view, to);
}

static bool wants_copy(struct sim_thread *self) {
    return self->sharing.overlap >= LONG_OVERLAP && !has_copy(self) &&
           plain_models_are_shared(view_of(self)->models);
}

/* Under --repeatable one thread runs at a time, so none needs a copy. */
static void choose_models(struct sim_thread *self) {
    if (sim.takes_turns)
        return;
    note_work(self);
    if (has_copy(self) && !self->sharing.overlap) {
        move_to(self, valgrind_shared_models());
    } else if (wants_copy(self)) {
        struct plain_models *spare = valgrind_take_spare();
        if (spare)
            move_to(self, spare);
        self->sharing.overlap = spare ? MOST_OVERLAP : 0;
    }
}

void sharing_enter_code(struct sim_thread *self) {
    struct plain_view *view = view_of(self);
    if (!view->models)
        look_at(view, valgrind_shared_models());
    if (!self->sharing.is_user)
        begin_stretch(self);
    choose_models(self);
    set_user(self, true);
    sharing_keep_time(self);
    view->history = view->models->history;
}

void sharing_after_pause(struct sim_thread *self) {
    begin_stretch(self);
}

void sharing_before_syscall(struct sim_thread *self) {
    self->sharing.overlap = minus_or_zero(self->sharing.overlap, OVERLAP_PER_SYSCALL);
    set_user(self, false);
}

void sharing_end_thread(struct sim_thread *self) {
    if (view_of(self)->models && has_copy(self))
        move_to(self, valgrind_shared_models());
    set_user(self, false);
    self->sharing.overlap = 0;
}

bool sharing_misses_first_level(struct sim_thread *self, unsigned level, uint64_t address,
                                unsigned size) {
    struct plain_view *view = view_of(self);
    if (!plain_models_are_shared(view->models))
        return valgrind_misses_first_level(view, level, address, size);
    begin_change(view->models);
    sharing_keep_time(self);
    bool misses = valgrind_misses_first_level(view, level, address, size);
    end_change(view->models);
    /* Code that counts nothing has no epochs, and might never come to the dispatcher. */
    if (self->regions.variant && !sim.takes_turns) {
        note_work(self);
        if (wants_copy(self))
            self->bank->guard = UINT64_MAX;
    }
    return misses;
}
