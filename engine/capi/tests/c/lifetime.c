// Replacing, pinning and budgets.
#include "check.h"

#include <setjmp.h>

static fettle_engine *engine;
static fettle_thread *thread;
static fettle_function *changing;
static jmp_buf landing;
static int releases, evictions;

static fettle_body *supply(void *data, const fettle_function *function) {
    (void)data, (void)function;
    return binary_body("f", fettle_build_mul);
}

static void release(void *data, void *user_data) {
    CHECK(data == NULL && user_data == &releases);
    ++releases;
}

static void note(void *data, const fettle_function *function, const fettle_event *event) {
    (void)data, (void)function;
    evictions += event->kind == FETTLE_EVENT_EVICTED;
}

static uint64_t retired_bytes(void) {
    fettle_engine_reclaim(engine);
    return fettle_engine_statistic(engine, "live_code_bytes") -
           fettle_engine_statistic(engine, "live_current_code_bytes");
}

// Takes the configuration.
static fettle_module *begin(fettle_config *config, bool patching) {
    fettle_config_set_reclamation(config, true);
    fettle_config_set_code_patching(config, patching);
    fettle_config_set_body_callback(config, supply);
    fettle_config_set_release_callback(config, release);
    fettle_config_set_event_callback(config, note);
    fettle_module *module = new_module(config);
    engine = fettle_module_engine(module);
    thread = fettle_thread_new(engine);
    releases = evictions = 0;
    return module;
}

static void finish(fettle_module *module) {
    fettle_module_free(module);
    fettle_thread_free(thread);
    fettle_engine_free(engine);
}

// A body that passes its arguments to the host, and doubles the result.
static fettle_body *calling(binary host) {
    fettle_value p[2];
    fettle_builder *b = start("f", p);
    fettle_signature *signature = binary_signature();
    const fettle_value callee = fettle_build_int(b, FETTLE_I64, (int64_t)(intptr_t)host);
    const fettle_value result = fettle_build_call(b, callee, signature, p, 2);
    fettle_signature_free(signature);
    return end(b, fettle_build_add(b, result, result));
}

static int64_t replace_the_caller(int64_t a, int64_t b) {
    CHECK(fettle_function_replace(changing, binary_body("f", fettle_build_sub)));
    CHECK(fettle_thread_renew_pin(thread) && retired_bytes() > 0);
    return ((binary)fettle_function_address(changing))(a, b);
}

static int64_t pin_and_jump(int64_t a, int64_t b) {
    fettle_thread_pin(thread);
    longjmp(landing, (int)(a + b));
}

static void replacing(bool patching) {
    fettle_module *module = begin(fettle_config_new(), patching);
    fettle_signature *signature = binary_signature();
    fettle_function *plain = fettle_module_declare(module, "plain", signature);
    changing = fettle_module_declare_replaceable(module, "f", signature);
    fettle_signature_free(signature);
    CHECK(fettle_function_is_replaceable(changing) && !fettle_function_is_replaceable(plain));
    FAILS(fettle_function_replace(plain, binary_body("f", fettle_build_add)), FETTLE_ERROR_CONTRACT,
          "not declared replaceable");
    FAILS(fettle_thread_unpin(thread), FETTLE_ERROR_CONTRACT, "holds no pin");
    FAILS(fettle_thread_renew_pin(thread), FETTLE_ERROR_CONTRACT, "holds no pin");
    FAILS(fettle_thread_restore_pins(thread, 1), FETTLE_ERROR_CONTRACT, "the mark is of 1");
    fettle_function_free(plain);

    const binary f = (binary)fettle_function_address(changing);
    fettle_thread_pin(thread);
    CHECK(fettle_function_replace(changing, calling(replace_the_caller)));
    CHECK(f(7, 2) == 10 && f(7, 2) == 5);
    CHECK(fettle_function_undefine(changing) && f(7, 2) == 14);
    CHECK(fettle_thread_unpin(thread) && retired_bytes() == 0);

    CHECK(fettle_function_replace(changing, calling(pin_and_jump)));
    const size_t mark = fettle_thread_pin_mark(thread);
    if (setjmp(landing) == 0) {
        fettle_thread_pin(thread);
        f(1, 1);
    }
    fettle_function_set_user_data(changing, &releases);
    fettle_function_remove(changing);
    fettle_function_free(changing);
    CHECK(fettle_thread_pin_mark(thread) == 2 && retired_bytes() > 0 && releases == 0);
    CHECK(fettle_thread_restore_pins(thread, mark) && retired_bytes() == 0 && releases == 1);
    finish(module);
}

static bool fill(void *data, const fettle_module *module) {
    (void)data;
    return define(module, binary_body("f", fettle_build_add)) != NULL;
}

static void budgets(bool patching) {
    enum { MODULES = 200, CODE_BUDGET = 200, CACHE_BUDGET = 100000 };
    fettle_config *config = fettle_config_new();
    fettle_config_set_code_budget(config, CODE_BUDGET);
    fettle_config_set_cache_budget(config, CACHE_BUDGET);
    FAILS(fettle_engine_new(config), FETTLE_ERROR_INVALID, "needs reclamation");
    fettle_module *module = begin(config, patching);
    for (int key = 0; key < MODULES; ++key) {
        fettle_module *cached = fettle_engine_cached(engine, &key, sizeof key, NULL, fill, NULL);
        fettle_thread_pin(thread);
        CHECK(entry(fettle_module_function(cached, "f"))(key, 1) == key + 1);
        fettle_thread_unpin(thread);
        fettle_module_free(cached);
    }
    CHECK(evictions > 0 && fettle_engine_statistic(engine, "cache_evictions") > 0);
    CHECK(fettle_engine_statistic(engine, "live_current_code_bytes") < (uint64_t)2 * CODE_BUDGET);
    CHECK(fettle_engine_statistic(engine, "live_cached_bytes") <= CACHE_BUDGET);
    finish(module);
}

int main(void) {
    for (int patching = 0; patching < 2; ++patching) {
        replacing(patching);
        budgets(patching);
    }
}
