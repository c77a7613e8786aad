// C++20 coroutines that resume each other by symmetric transfer. Each round, `parent` does 9 units
// of work and `child` 2. The child also waits for main, and so is resumed from outside its parent.
#include <coroutine>

#define FUNCTION __attribute__((noinline))

static volatile long sink;
static std::coroutine_handle<> waiting;

FUNCTION void burn(long units) {
    for (long i = 0; i < units * 2000; i++)
        sink = i;
}

struct Task {
    struct promise_type;
    using Handle = std::coroutine_handle<promise_type>;

    struct Finish : std::suspend_always {
        std::coroutine_handle<> await_suspend(Handle self) noexcept {
            return self.promise().next;
        }
    };

    struct promise_type {
        std::coroutine_handle<> next = std::noop_coroutine();
        Task get_return_object() {
            return {Handle::from_promise(*this)};
        }
        std::suspend_always initial_suspend() {
            return {};
        }
        Finish final_suspend() noexcept {
            return {};
        }
        void return_void() {}
        void unhandled_exception() {}
    };

    Handle handle;
    ~Task() {
        handle.destroy();
    }
    bool await_ready() {
        return false;
    }
    void await_resume() {}
    std::coroutine_handle<> await_suspend(std::coroutine_handle<> caller) {
        handle.promise().next = caller;
        return handle;
    }
};

struct Wait : std::suspend_always {
    void await_suspend(std::coroutine_handle<> self) {
        waiting = self;
    }
};

FUNCTION Task child() {
    burn(1);
    co_await Wait{};
    burn(1);
}

FUNCTION Task parent() {
    for (int i = 0; i < 50; i++) {
        co_await child();
        burn(9);
    }
}

FUNCTION void resume_waiting() {
    waiting.resume(); // a tail call, but from no coroutine
}

int main() {
    Task task = parent();
    for (waiting = task.handle; !task.handle.done();)
        resume_waiting();
}
