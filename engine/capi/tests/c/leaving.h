// Leaves the exit, cache-miss and poll callbacks without a return, again and again.
#ifndef LEAVING_H
#define LEAVING_H

#include "sites.h"
#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
#else
#include <malloc.h>
#include <unistd.h>
#endif

// The includer's way out, and a call that tells whether it was taken.
static void leave(void);
static bool is_left(unary function, vm *context, int64_t argument);

enum { ROUNDS = 100000, WARM_ROUNDS = 100, WATCHDOG_SECONDS = 900 };

#ifdef __SANITIZE_ADDRESS__
size_t allocated_bytes(void) __asm__("__sanitizer_get_current_allocated_bytes");
#elif defined _WIN32
static inline size_t allocated_bytes(void) {
    size_t bytes = 0;
    PROCESS_HEAP_ENTRY block;
    for (block.lpData = NULL; HeapWalk(GetProcessHeap(), &block);) {
        bytes += block.wFlags & PROCESS_HEAP_ENTRY_BUSY ? block.cbData : 0;
    }
    return bytes;
}
#else
static inline size_t allocated_bytes(void) {
    const struct mallinfo2 heap = mallinfo2();
    return heap.uordblks + heap.hblkhd;
}
#endif

static inline bool leave_exit(void *data, const fettle_function *function, const fettle_taken_exit *exit) {
    (void)data, (void)function, (void)exit;
    leave();
    return false;
}

// It answers for every key but 1.
static inline fettle_cache_answer leave_miss(void *data, const fettle_function *function,
                                             const fettle_cache_miss *miss, uint64_t *value) {
    (void)data, (void)function;
    if (miss->key == 1) {
        leave();
    }
    *value = miss->key;
    return FETTLE_ANSWER_KEEP;
}

static inline void leave_poll(void *data, const fettle_function *function, void *context) {
    (void)data, (void)function, (void)context;
    leave();
}

static inline void note_the_end(void *has_ended) { *(bool *)has_ended = true; }

// Half of the rounds run in each tier.
static inline void leave_callbacks_in(fettle_tiering tiering) {
    bool has_ended = false;
    fettle_config *config = fettle_config_new();
    fettle_config_set_tiering(config, tiering);
    fettle_config_set_host_data(config, &has_ended, note_the_end);
    fettle_config_set_exit_callback(config, leave_exit);
    fettle_config_set_cache_miss_callback(config, leave_miss);
    fettle_config_set_poll_callback(config, leave_poll);
    fettle_module *module = new_module(config);
    fettle_value p[2];
    fettle_builder *b = start_in_vm("f", FETTLE_I64, p);
    fettle_build_poll(b, offsetof(vm, flag));
    fettle_build_guard(b, p[1], 0, p, 2);
    fettle_function *f = defined(module, end(b, fettle_build_inline_cache(b, 0, p[1])));
    const unary function = (unary)fettle_function_address(f);

    vm calm = {0, 0}, flagged = {0, 1};
    size_t warm_bytes = 0;
    for (int round = 0; round < ROUNDS / 2; round++) {
        warm_bytes = round == WARM_ROUNDS ? allocated_bytes() : warm_bytes;
        CHECK(is_left(function, &calm, 0) && is_left(function, &calm, 1) && is_left(function, &flagged, 2));
    }
    CHECK(allocated_bytes() == warm_bytes);

    // No lock is still held, and no handle was lost.
    fettle_exit *exit = fettle_function_exit(f, 0);
    fettle_inline_cache *cache = fettle_function_inline_cache(f, 0);
    CHECK(fettle_exit_count(exit) == ROUNDS / 2 && fettle_inline_cache_misses(cache) == ROUNDS / 2);
    fettle_inline_cache_reset(cache);
    CHECK(function(&calm, 2) == 2 && fettle_inline_cache_state(cache) == FETTLE_CACHE_MONOMORPHIC);
    fettle_exit_free(exit);
    fettle_inline_cache_free(cache);
    fettle_function_free(f);
    fettle_module_free(module);
    CHECK(has_ended);
}

static inline void leave_callbacks(void) {
#ifndef _WIN32
    alarm(WATCHDOG_SECONDS);
#endif
    leave_callbacks_in(FETTLE_TIERING_FAST);
    leave_callbacks_in(FETTLE_TIERING_OPT);
}

#endif
