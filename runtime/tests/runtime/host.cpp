// The C++ side of a host: frames that throw, catch, jump, and count their destructors.

#include <csetjmp>
#include <cstddef>
#include <typeinfo>

#ifdef __linux__
#include <pthread.h>
#include <unistd.h>
#endif

namespace {

using Entry = std::size_t (*)(std::size_t);

thread_local std::size_t destructors = 0;
thread_local std::jmp_buf* jumpTarget = nullptr;

struct Counted {
    ~Counted() { ++destructors; }
};

struct Error {
    std::size_t value;
};

} // namespace

extern "C" {

const std::type_info* errorType() { return &typeid(Error); }

std::size_t takeDestructors() {
    const std::size_t count = destructors;
    destructors = 0;
    return count;
}

std::size_t throwError() {
    const Counted counted;
    throw Error{42};
}

// Gives the error's value, or 1 for a foreign exception.
std::size_t catchError(Entry entry) {
    try {
        const Counted counted;
        return entry(0);
    } catch (const Error& error) {
        return error.value;
    } catch (...) {
        return 1;
    }
}

std::size_t jump() { std::longjmp(*jumpTarget, 1); }

// Gives 1 if the entry leaves by `jump`.
std::size_t catchJump(Entry entry) {
    std::jmp_buf buffer;
    jumpTarget = &buffer;
    const std::size_t result = setjmp(buffer) == 0 ? entry(0) : 1;
    jumpTarget = nullptr;
    return result;
}

#ifdef __linux__
std::size_t exitThread() { pthread_exit(nullptr); }

std::size_t cancelThread() {
    pthread_cancel(pthread_self());
    return static_cast<std::size_t>(pause());
}

// Runs the entry on a new thread, and gives the number of its destructors that ran there.
std::size_t runThread(Entry entry) {
    struct Task {
        Entry entry;
        std::size_t destructors;
    } task{entry, 0};
    const auto start = [](void* argument) -> void* {
        const struct Report {
            Task* task;
            ~Report() { task->destructors = destructors; }
        } report{static_cast<Task*>(argument)};
        const Counted counted;
        report.task->entry(0);
        destructors = 100;
        return nullptr;
    };
    pthread_t thread{};
    pthread_create(&thread, nullptr, start, &task);
    pthread_join(thread, nullptr);
    return task.destructors;
}

thread_local int libraryVariable = 77;
#endif
}
