// `longjmp` leaves the callbacks of running code, and nothing is lost.
#include "leaving.h"
#include <setjmp.h>

static jmp_buf landing;

static void leave(void) { longjmp(landing, 1); }

static bool is_left(unary function, vm *context, int64_t argument) {
    if (setjmp(landing)) {
        return true;
    }
    function(context, argument);
    return false;
}

int main(void) { leave_callbacks(); }
