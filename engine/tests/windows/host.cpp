// Ways to leave generated frames, and to stop what leaves them. Each stopper calls `function(x)`, and gives what came.
// MinGW's clang builds it, since GCC has no `__try`.

#include <csetjmp>
#include <cstdint>
#include <windows.h>

#define EXPORT extern "C" __declspec(dllexport) int64_t

using Function = int64_t (*)(int64_t);

constexpr DWORD CODE = 0xe0001234;
thread_local jmp_buf place;

EXPORT throw_integer(int64_t x) { throw x; }

EXPORT catch_integer(Function function, int64_t x) {
    try {
        return -function(x);
    } catch (int64_t thrown) {
        return thrown;
    }
}

EXPORT raise_exception(int64_t x) {
    const ULONG_PTR parameter = x;
    RaiseException(CODE, 0, 1, &parameter);
    return 0;
}

EXPORT fault(int64_t x) { return *reinterpret_cast<volatile int64_t *>(x); }

/// Takes any exception, and keeps its last parameter: what was raised, or the address of a fault.
static int take(const EXCEPTION_POINTERS *exception, int64_t *seen) {
    const EXCEPTION_RECORD *record = exception->ExceptionRecord;
    *seen = static_cast<int64_t>(record->ExceptionInformation[record->NumberParameters - 1]);
    return EXCEPTION_EXECUTE_HANDLER;
}

EXPORT except(Function function, int64_t x) {
    int64_t seen = 0;
    __try {
        return -function(x);
    } __except (take(static_cast<EXCEPTION_POINTERS *>(_exception_info()), &seen)) {
        return seen;
    }
}

EXPORT jump(int64_t x) { longjmp(place, static_cast<int>(x)); }

EXPORT land(Function function, int64_t x) {
    const int value = setjmp(place);
    return value != 0 ? value : -function(x);
}
