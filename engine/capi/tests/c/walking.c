// Walks of stacks and of embedded references. Moving a reference here adds `MOVE` to it.
#include "sites.h"

enum { MOVE = 0x1000, ARGUMENT = 0x10, EMBEDDED = 0x20 };

static fettle_thread *thread;
static vm the_vm;

static void move_root(void *count, uint64_t *root) {
    *root += *root ? MOVE : 0;
    ++*(int *)count;
}

static bool move_frame(void *count, const fettle_frame *frame) {
    CHECK(fettle_frame_walk_roots(frame, move_root, count));
    return true;
}

static void move_all(void) {
    int count = 0;
    CHECK(fettle_thread_walk(thread, move_frame, &count) && count > 0);
}

typedef fettle_value (*call_builder)(fettle_builder *, fettle_value, const fettle_signature *,
                                     const fettle_value *, size_t);

// Calls `host` at a line of "a.vm", and then gives its `ref` argument.
static fettle_body *calling(const char *name, uint32_t line, unary host, call_builder call) {
    fettle_value p[2];
    fettle_builder *b = start_in_vm(name, FETTLE_REF, p);
    fettle_builder_set_source_file(b, "a.vm");
    fettle_builder_set_position(b, line, 5);
    fettle_signature *signature = vm_signature(FETTLE_I64);
    const fettle_value args[] = {p[0], i64(b, 0)};
    call(b, i64(b, (intptr_t)host), signature, args, 2);
    fettle_signature_free(signature);
    return end(b, p[1]);
}

static fettle_module *open_module(fettle_config *config) {
    fettle_module *module = new_module(config);
    thread = new_thread(module);
    return module;
}

static void close_module(fettle_module *module) {
    fettle_thread_free(thread);
    fettle_module_free(module);
}

// Takes the handle. It calls often enough for the function to change tier.
static void check_result(fettle_function *function, int64_t expected) {
    for (int i = 0; i < 5; i++) {
        CHECK(run(function, &the_vm, ARGUMENT) == expected);
    }
    fettle_function_free(function);
}

// --- Frames -----------------------------------------------------------------------------------------------

typedef struct trace {
    char text[128];
    int frames_left;
} trace;

static bool describe(void *data, const fettle_frame *frame) {
    trace *so_far = data;
    const fettle_text name = fettle_function_name(frame->function), file = frame->source_file;
    const size_t used = strlen(so_far->text);
    CHECK(frame->size == sizeof *frame);
    snprintf(so_far->text + used, sizeof so_far->text - used, "%.*s%s %.*s:%u:%u;", (int)name.size, name.data,
             frame->is_inlined ? " inlined" : "", (int)file.size, file.data, frame->line, frame->column);
    return --so_far->frames_left > 0;
}

static void check_trace(int most_frames, const char *expected) {
    trace own = {"", most_frames}, recorded = own;
    fettle_parked *parked = fettle_thread_park(thread);
    CHECK(fettle_thread_walk(thread, describe, &own) && fettle_parked_walk(parked, describe, &recorded));
    check(!strcmp(own.text, expected), own.text, __LINE__);
    check(!strcmp(recorded.text, expected), recorded.text, __LINE__);
    fettle_parked_free(parked);
}

static fettle_function *inner;

static int64_t at_the_bottom(vm *context, int64_t zero) {
    CHECK(context == &the_vm);
    check_trace(9, "inner a.vm:11:5;outer a.vm:22:5;");
    check_trace(1, "inner a.vm:11:5;");
    move_all();
    fettle_parked *parked = fettle_thread_park(thread);
    int count = 0;
    CHECK(fettle_parked_walk(parked, move_frame, &count) && count >= 2);
    FAILS(fettle_parked_walk(parked, NULL, NULL), FETTLE_ERROR_ARGUMENT, "`visit` is null");
    fettle_parked_free(parked);
    return zero;
}

static int64_t in_between(vm *context, int64_t zero) {
    CHECK(run(inner, context, 1) == 1 + 2 * MOVE);
    return zero;
}

static void across_host_frames(fettle_config *config) {
    fettle_module *module = open_module(config);
    inner = defined(module, calling("inner", 11, at_the_bottom, fettle_build_call));
    check_result(defined(module, calling("outer", 22, in_between, fettle_build_call)), ARGUMENT + 2 * MOVE);
    check_trace(9, "");
    FAILS(fettle_thread_walk(thread, NULL, NULL), FETTLE_ERROR_ARGUMENT,
          "fettle_thread_walk: `visit` is null");
    fettle_function_free(inner);
    close_module(module);
}

static int64_t in_a_copy(vm *context, int64_t zero) {
    CHECK(context == &the_vm);
    check_trace(9, "callee inlined a.vm:11:5;caller :3:1;");
    move_all();
    return zero;
}

static void inlined_frames(void) {
    fettle_config *config = fettle_config_new();
    fettle_config_set_tiering(config, FETTLE_TIERING_OPT);
    fettle_module *module = open_module(config);
    fettle_function_free(defined(module, calling("callee", 11, in_a_copy, fettle_build_call)));
    fettle_value p[2];
    fettle_builder *b = start_in_vm("caller", FETTLE_REF, p);
    fettle_builder_set_position(b, 3, 1);
    fettle_signature *signature = vm_signature(FETTLE_REF);
    fettle_body *body = end(b, fettle_build_call(b, fettle_build_address_of(b, "callee"), signature, p, 2));
    fettle_signature_free(signature);
    check_result(defined(module, body), ARGUMENT + MOVE);
    close_module(module);
}

// --- Roots ------------------------------------------------------------------------------------------------

static void on_poll(void *data, const fettle_function *function, void *context) {
    (void)data, (void)function, (void)context;
    move_all();
}

static fettle_cache_answer on_miss(void *data, const fettle_function *function, const fettle_cache_miss *miss,
                                   uint64_t *value) {
    (void)data, (void)function;
    move_all();
    *value = miss->key;
    return FETTLE_ANSWER_ONCE;
}

// The values are a reference, its bits at first, and the address of a root slot.
static bool on_exit_taken(void *data, const fettle_function *function, const fettle_taken_exit *exit) {
    (void)data, (void)function;
    move_all();
    CHECK(exit->values[1] == ARGUMENT &&
          ((const uint64_t *)(uintptr_t)exit->values[2])[1] == exit->values[0]);
    exit->results[0] = exit->values[0];
    return true;
}

static void in_each_callback(fettle_config *config) {
    fettle_config_set_poll_callback(config, on_poll);
    fettle_config_set_cache_miss_callback(config, on_miss);
    fettle_config_set_exit_callback(config, on_exit_taken);
    fettle_module *module = open_module(config);
    fettle_value p[2];
    fettle_builder *b = start_in_vm("f", FETTLE_REF, p);
    const fettle_value slot = fettle_build_root_slot(b, 2), bits = fettle_build_ref_to_int(b, p[1]);
    fettle_build_store(b, p[1], slot, 8);
    fettle_build_poll(b, offsetof(vm, flag));
    const fettle_value values[] = {p[1], fettle_build_inline_cache(b, 0, bits), slot};
    fettle_build_exit(b, 0, values, 3);
    the_vm.flag = 1;
    check_result(defined(module, fettle_builder_finish(b)), ARGUMENT + 3 * MOVE);
    close_module(module);
}

static fettle_body *supply(void *data, const fettle_function *function) {
    (void)data, (void)function;
    check_trace(9, "lazy :0:0;");
    move_all();
    fettle_value p[2];
    fettle_builder *b = start_in_vm("lazy", FETTLE_REF, p);
    return end(b, p[1]);
}

static void arguments_that_wait_for_code(fettle_config *config) {
    fettle_config_set_body_callback(config, supply);
    fettle_module *module = open_module(config);
    fettle_signature *signature = vm_signature(FETTLE_REF);
    fettle_function *lazy = fettle_module_declare(module, "lazy", signature);
    fettle_signature_free(signature);
    CHECK(run(lazy, &the_vm, ARGUMENT) == ARGUMENT + MOVE);
    check_result(lazy, ARGUMENT);
    close_module(module);
}

static void embedded(fettle_config *config) {
    fettle_module *module = open_module(config);
    fettle_engine *engine = fettle_module_engine(module);
    fettle_function *functions[2];
    for (int i = 0; i < 2; i++) {
        fettle_value p[2];
        fettle_builder *b = start_in_vm(i ? "second" : "first", FETTLE_REF, p);
        functions[i] = defined(module, end(b, fettle_build_embedded(b, EMBEDDED)));
    }
    int count = 0;
    CHECK(run(functions[0], &the_vm, 0) == EMBEDDED);
    CHECK(fettle_engine_walk_embedded(engine, move_root, &count) && count == 2);
    FAILS(fettle_engine_walk_embedded(engine, NULL, NULL), FETTLE_ERROR_ARGUMENT, "`visit` is null");
    check_result(functions[0], EMBEDDED + MOVE);
    check_result(functions[1], EMBEDDED + MOVE);
    close_module(module);
    CHECK(fettle_engine_walk_embedded(engine, move_root, &count) && count == 2);
    fettle_engine_free(engine);
}

// --- Breaches ---------------------------------------------------------------------------------------------

static bool refuse_roots(void *count, const fettle_frame *frame) {
    FAILS(fettle_frame_walk_roots(frame, move_root, count), FETTLE_ERROR_CONTRACT, "\"f\" is at no safepoint");
    FAILS(fettle_frame_walk_roots(frame, NULL, NULL), FETTLE_ERROR_ARGUMENT, "`visit` is null");
    ++*(int *)count;
    return true;
}

static int64_t break_the_promise(vm *context, int64_t zero) {
    int count = 0;
    CHECK(context == &the_vm && fettle_thread_walk(thread, refuse_roots, &count) && count == 1);
    check_trace(9, "f a.vm:1:5;");
    return zero;
}

static void at_no_safepoint(fettle_config *config) {
    fettle_module *module = open_module(config);
    check_result(defined(module, calling("f", 1, break_the_promise, fettle_build_call_without_collection)),
                 ARGUMENT);
    const fettle_frame forged = {0};
    FAILS(fettle_frame_walk_roots(&forged, move_root, NULL), FETTLE_ERROR_ARGUMENT, "`frame` was not given");
    FAILS(fettle_frame_walk_roots(NULL, move_root, NULL), FETTLE_ERROR_ARGUMENT, "`frame` is null");
    close_module(module);
}

static fettle_parked *stale;

// The first call parks, and the second finds another frame where that one's was.
static int64_t park_or_walk(vm *context, int64_t zero) {
    CHECK(context == &the_vm);
    if (stale) {
        trace none = {"", 9};
        FAILS(fettle_parked_walk(stale, describe, &none), FETTLE_ERROR_CONTRACT,
              "has gone on since it parked");
    } else {
        stale = fettle_thread_park(thread);
    }
    return zero;
}

static void after_the_thread_has_gone_on(fettle_config *config) {
    fettle_module *module = open_module(config);
    fettle_function *f = defined(module, calling("f", 1, park_or_walk, fettle_build_call));
    const unary address = (unary)fettle_function_address(f);
    stale = NULL;
    CHECK(address(&the_vm, 1) == 1 && address(&the_vm, 2) == 2);
    fettle_function_free(f);
    close_module(module);
    fettle_parked_free(stale);
}

int main(void) {
    in_each_mode(across_host_frames);
    inlined_frames();
    in_each_mode(in_each_callback);
    in_each_mode(arguments_that_wait_for_code);
    in_each_mode(embedded);
    in_each_mode(at_no_safepoint);
    in_each_mode(after_the_thread_has_gone_on);
}
