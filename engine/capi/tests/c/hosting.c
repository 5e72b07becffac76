// Engines, modules, text, the cache, the queue, tiers and the host's callbacks.
#include "check.h"

#include <setjmp.h>

struct host {
    int compiled[3], failures, released, finalized, traps;
    bool jumps;
    jmp_buf back;
};

static int64_t product(int64_t a, int64_t b) { return a * b; }

static fettle_body *on_body(void *data, const fettle_function *function) {
    struct host *host = data;
    if (host->jumps) {
        longjmp(host->back, 1);
    }
    if (says(fettle_function_name(function), "lazy")) {
        return binary_body("lazy", fettle_build_sdiv);
    }
    fettle_set_error("no such bytecode");
    return NULL;
}

static const void *on_resolve(void *data, const fettle_module *module, fettle_text name) {
    (void)module;
    return says(name, "the_host") ? data : NULL;
}

static void on_trap(void *data, const fettle_trap *trap) {
    ((struct host *)data)->traps += trap->code == FETTLE_TRAP_DIVISION_BY_ZERO;
}

static void on_event(void *data, const fettle_function *function, const fettle_event *event) {
    struct host *host = data;
    CHECK(function != NULL && event->size == sizeof *event);
    host->compiled[event->tier] += event->kind == FETTLE_EVENT_COMPILED && event->code_bytes > 0;
    host->failures += event->kind == FETTLE_EVENT_FAILED;
}

static void on_release(void *data, void *user_data) { ((struct host *)data)->released += data == user_data; }

static void finalize(void *data) { ((struct host *)data)->finalized++; }

static fettle_module *hosted(struct host *host) {
    fettle_config *config = fettle_config_new();
    fettle_config_set_workers(config, 0);
    fettle_config_set_hot_calls(config, 10);
    fettle_config_set_host_data(config, host, finalize);
    fettle_config_set_body_callback(config, on_body);
    fettle_config_set_resolve_callback(config, on_resolve);
    fettle_config_set_trap_callback(config, on_trap);
    fettle_config_set_event_callback(config, on_event);
    fettle_config_set_release_callback(config, on_release);
    return new_module(config);
}

static fettle_function *declare(const fettle_module *module, const char *name) {
    fettle_signature *signature = binary_signature();
    fettle_function *function = fettle_module_declare(module, name, signature);
    fettle_signature_free(signature);
    return function;
}

static void divide_by_zero(void *function) { ((binary)fettle_function_address(function))(1, 0); }

static void do_nothing(void *data) { (void)data; }

static void callbacks(void) {
    static struct host host;
    fettle_module *module = hosted(&host);
    fettle_function *lazy = declare(module, "lazy");
    fettle_function *absent = declare(module, "absent");
    host.jumps = true;
    if (!setjmp(host.back)) {
        fettle_function_compile(lazy, FETTLE_TIER_FAST);
        CHECK(false);
    }
    host.jumps = false;
    CHECK(fettle_function_tier(lazy) == 0 && ((binary)fettle_function_address(lazy))(12, 4) == 3);
    CHECK(host.compiled[FETTLE_TIER_FAST] == 1);

    FAILS(fettle_function_compile(absent, FETTLE_TIER_FAST), FETTLE_ERROR_HOST, "no such bytecode");
    CHECK(host.failures == 1 && fettle_function_error(absent) && !fettle_function_error(lazy));
    CHECK(fettle_function_set_fallback(absent, (fettle_code)product) && entry(absent)(6, 7) == 42);

    fettle_value p[2];
    fettle_builder *b = start("where", p);
    CHECK(define(module, end(b, fettle_build_address_of(b, "the_host")))(0, 0) == (int64_t)(intptr_t)&host);

    fettle_engine *engine = fettle_module_engine(module);
    fettle_thread *thread = fettle_thread_new(engine);
    FAILS(fettle_thread_enter(thread, divide_by_zero, lazy), FETTLE_ERROR_TRAP,
          "division by zero in function \"lazy\"");
    CHECK(host.traps == 1 && fettle_function_equals(fettle_thread_trap(thread)->function, lazy));
    CHECK(fettle_thread_enter(thread, do_nothing, NULL) && !fettle_thread_trap(thread));
    fettle_thread_free(thread);
    fettle_engine_free(engine);

    fettle_function_set_user_data(lazy, &host);
    fettle_function_remove(lazy);
    FAILS(fettle_function_compile(lazy, FETTLE_TIER_FAST), FETTLE_ERROR_REMOVED, "removed");
    fettle_module_free(module);
    CHECK(host.released == 1 && host.finalized == 0);
    fettle_function_free(lazy);
    CHECK(host.finalized == 1);
}

static void the_queue_and_tiers(void) {
    static struct host host;
    fettle_module *module = hosted(&host);
    fettle_engine *engine = fettle_module_engine(module);
    fettle_function *add = fettle_module_define(module, binary_body("add", fettle_build_add));
    CHECK(fettle_function_queue(add, FETTLE_TIER_FAST, FETTLE_PRIORITY_HIGH) && fettle_function_cancel(add));
    CHECK(fettle_module_queue(module, FETTLE_TIER_FAST, FETTLE_PRIORITY_LOW) &&
          fettle_function_tier(add) == 0);
    fettle_engine_finish_queue(engine);
    CHECK(fettle_function_tier(add) == FETTLE_TIER_FAST);
    for (int i = 0; i < 100; i++) {
        CHECK(((binary)fettle_function_address(add))(i, 1) == i + 1);
    }
    fettle_engine_finish_queue(engine);
    CHECK(fettle_function_tier(add) == FETTLE_TIER_OPT && host.compiled[FETTLE_TIER_OPT] == 1);

    fettle_statistic first;
    CHECK(fettle_engine_statistics(engine, &first, 1) > 1 && says(first.name, "functions") &&
          first.value == 1);
    CHECK(fettle_engine_statistic(engine, "compiled_opt") == 1);
    FAILS(fettle_engine_statistic(engine, "joy"), FETTLE_ERROR_ARGUMENT, "`name` is \"joy\"");
    fettle_function_free(add);
    fettle_engine_free(engine);
    fettle_module_free(module);
}

static void text(void) {
    const char fet[] =
        "fettle 1\nimport @times(i64, i64) -> i64\nfunction @begin() {\n return\n}\nconstructor @begin\n"
        "function @square(%a: i64, %b: i64) -> i64 {\n %c = call @times(%a, %a)\n return %c\n}\n";
    const char llvm[] = "define i64 @times(i64 %a, i64 %b) {\n %c = mul i64 %a, %b\n ret i64 %c\n}\n";
    const fettle_source sources[] = {{"a.fet", fet, strlen(fet)}, {"b.ll", llvm, strlen(llvm)}};
    fettle_module *module = new_module(NULL);
    fettle_engine *engine = fettle_module_engine(module);
    fettle_program *program = fettle_program_read(engine, sources, 2);
    fettle_engine_free(engine);
    fettle_initializers *initializers = NULL;
    CHECK(fettle_module_link(module, program, &initializers) &&
          entry(fettle_module_function(module, "square"))(9, 0) == 81);
    fettle_code constructor = NULL;
    CHECK(fettle_initializers_constructors(initializers, &constructor, 1) == 1);
    CHECK(fettle_initializers_destructors(initializers, NULL, 0) == 0);
    fettle_function *first = NULL;
    CHECK(fettle_module_functions(module, &first, 1) == 3 && (fettle_code)entry(first) == constructor);
    fettle_initializers_free(initializers);
    FAILS(fettle_module_link(module, program, &initializers), FETTLE_ERROR_DUPLICATE, "already defined");
    CHECK(initializers == NULL);
    FAILS(fettle_module_function(module, "cube"), FETTLE_ERROR_UNDEFINED, "\"cube\"");

    const char bad[] = "fettle 1\n  nonsense\n";
    FAILS(fettle_module_load(module, "bad.fet", bad, strlen(bad), NULL), FETTLE_ERROR_INVALID,
          "bad.fet:2:3: ");
    size_t offset = 0;
    CHECK(says(fettle_last_error_file(), "bad.fet") && fettle_last_error_line() == 2 &&
          fettle_last_error_column() == 3);
    CHECK(says(fettle_last_error_excerpt(&offset), "  nonsense") && offset == 2);
    fettle_program_free(program);
    fettle_module_free(module);
}

static bool fill(void *succeeds, const fettle_module *module) {
    if (!succeeds) {
        fettle_set_error("not today");
        return false;
    }
    return define(module, binary_body("f", fettle_build_add)) != NULL;
}

static void the_cache_and_imports(void) {
    fettle_engine *engine = fettle_engine_new(NULL);
    FAILS(fettle_engine_cached(engine, "k", 1, NULL, fill, NULL), FETTLE_ERROR_HOST, "not today");
    fettle_module *built = fettle_engine_cached(engine, "k", 1, NULL, fill, engine);
    fettle_module *found = fettle_engine_cached(engine, "k", 1, NULL, fill, NULL);
    fettle_module *taken = fettle_engine_uncache(engine, "k", 1, NULL);
    CHECK(fettle_module_equals(built, found) && fettle_module_equals(built, taken) &&
          !fettle_engine_uncache(engine, "k", 1, NULL));

    fettle_module_options *options = fettle_module_options_new();
    fettle_module_options_set_name(options, "user");
    fettle_module_options_add_import(options, built);
    fettle_module *user = fettle_module_new(engine, options);
    fettle_module_options_free(options);
    fettle_module_free(built);
    fettle_module_free(found);
    fettle_module_free(taken);
    fettle_engine_free(engine);

    fettle_value p[2];
    fettle_builder *b = start("g", p);
    fettle_signature *signature = binary_signature();
    fettle_build_tail_call(b, fettle_build_address_of(b, "f"), signature, p, 2);
    fettle_signature_free(signature);
    CHECK(says(fettle_module_name(user), "user") && define(user, fettle_builder_finish(b))(2, 3) == 5);
    fettle_module_free(user);
}

static void two_engines(void) {
    fettle_config *config = fettle_config_new();
    fettle_config_set_hardening(config, FETTLE_HARDENING_SLS, true);
    fettle_config_set_tiering(config, FETTLE_TIERING_OPT);
    fettle_module *first = new_module(NULL);
    fettle_module *second = new_module(config);
    binary add = define(first, binary_body("f", fettle_build_add));
    binary multiply = define(second, binary_body("f", fettle_build_mul));
    CHECK(add(3, 4) == 7 && multiply(3, 4) == 12);
    fettle_module_free(first);
    CHECK(multiply(5, 6) == 30);
    fettle_module_free(second);
}

int main(void) {
    CHECK(fettle_version() == FETTLE_VERSION && strchr(fettle_version_string(), '.'));
    callbacks();
    the_queue_and_tiers();
    text();
    the_cache_and_imports();
    two_engines();
}
