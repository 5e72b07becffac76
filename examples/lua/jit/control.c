// The settings and statistics of the whole process.
#include <inttypes.h>
#include <pthread.h>
#include <stdlib.h>

#include "jit.h"

// Interpreting so many turns of a small loop takes about as long as compiling it.
#define DEFAULT_HOT 10000
#define MAX_WARM 100
#define MAX_HOT 100000000

static Settings settings = {.mode = FETTLE_LUA_ON};

static void read_environment(void) {
    const char *text = getenv("FETTLE_LUA_HOT");
    const long hot = text ? strtol(text, NULL, 10) : 0;
    settings.hot = hot >= 1 && hot <= MAX_HOT ? (int)hot : DEFAULT_HOT;
    settings.warm = settings.hot / 10 < MAX_WARM ? settings.hot / 10 + 1 : MAX_WARM;
}

const Settings *luaJ_settings(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, read_environment);
    return &settings;
}

void fettle_lua_set_mode(fettle_lua_mode mode) {
    settings.mode = mode;
}

static const char *const COUNTER_NAMES[COUNTER_COUNT] = {
    [FUNCTIONS_RUN] = "functions run",
    [FUNCTIONS_RUN_COMPILED] = "functions run compiled",
    [VERSIONS] = "versions",
    [LOOP_ENTRIES] = "loop entries",
    [OPTIMISED] = "optimised",
    [EXITS] = "exits",
    [FUNCTIONS_FREED] = "compiled functions freed",
    [FAILURES] = "failures",
};

static _Atomic uint64_t counters[COUNTER_COUNT];

void luaJ_count(Counter counter) {
    atomic_fetch_add_explicit(&counters[counter], 1, memory_order_relaxed);
}

void fettle_lua_print_statistics(FILE *file) {
    for (int i = 0; i < COUNTER_COUNT; i++) {
        fprintf(file, "%s: %" PRIu64 "\n", COUNTER_NAMES[i], atomic_load(&counters[i]));
    }
}
