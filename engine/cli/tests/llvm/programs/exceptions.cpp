// Exceptions through destructors and the standard library, virtual calls and static objects.
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <map>
#include <sstream>
#include <stdexcept>
#include <string>
#include <vector>

#ifdef _WIN32
extern "C" unsigned short RtlCaptureStackBackTrace(unsigned long skip, unsigned long count, void **, unsigned long *);
static int backtrace(void **frames, int count) { return RtlCaptureStackBackTrace(0, count, frames, nullptr); }
#else
#include <execinfo.h>
#endif

namespace {

struct Noisy {
    const char *name;
    ~Noisy() { std::printf("~%s, %d in flight\n", name, std::uncaught_exceptions()); }
};

struct Base {
    virtual ~Base() = default;
    virtual int code() const { return 1; }
};

struct Derived : std::runtime_error, virtual Base {
    // NOLINTNEXTLINE(bugprone-throw-keyword-missing): it is a base's initialiser.
    Derived() : std::runtime_error("derived") {}
    int code() const override { return 2; }
};

const Noisy global{"global"};

[[gnu::noinline]] void throw_kind(int kind) {
    const Noisy local{"local"};
    switch (kind) {
    case 0: throw 42;
    case 1: throw Derived();
    case 2: std::printf("%d\n", std::vector<int>(2).at(5)); break;
    case 3: throw 1.5;
    default: break;
    }
}

void describe(const std::exception &error) {
    std::printf("caught %s\n", error.what());
    try {
        std::rethrow_if_nested(error);
    } catch (const std::exception &inner) {
        describe(inner);
    }
}

// NOLINTNEXTLINE(bugprone-exception-escape): breaking the promise is the test.
[[gnu::noinline]] void promises_not_to_throw() noexcept { throw_kind(0); }

[[gnu::noinline]] int frames_seen(int depth) {
    void *frames[64];
    // Being volatile keeps the recursion from becoming a loop.
    const volatile int seen = depth == 0 ? backtrace(frames, 64) : frames_seen(depth - 1);
    return seen;
}

} // namespace

int main() {
    std::printf("%d more frames\n", frames_seen(7) - frames_seen(0));
    std::map<std::string, int> counts;
    std::exception_ptr kept;
    for (int kind = 0; kind < 5; kind++) {
        try {
            try {
                throw_kind(kind);
                counts["none"] += kind;
            } catch (int number) {
                counts["int"] += number;
            } catch (const Base &base) {
                counts["base"] += base.code();
                throw;
            } catch (const std::logic_error &) {
                std::throw_with_nested(std::runtime_error("outer"));
            }
        } catch (const std::exception &error) {
            describe(error);
        } catch (...) {
            kept = std::current_exception();
        }
    }
    std::ostringstream text;
    try {
        std::rethrow_exception(kept);
    } catch (double number) {
        text << number;
    }
    for (const auto &[name, count] : counts) {
        text << ' ' << name << '=' << count;
    }
    std::puts(text.str().c_str());
    std::set_terminate([] {
        std::puts("terminated");
        std::exit(3);
    });
    promises_not_to_throw();
}
