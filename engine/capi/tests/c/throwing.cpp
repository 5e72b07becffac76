// C++ exceptions leave callbacks through the library's own frames, which leak nothing.
#include "leaving.h"

namespace {

template <class Call> bool throws(Call call) {
    try {
        call();
    } catch (int thrown) {
        return thrown == 7;
    }
    return false;
}

const fettle_thread *walker;

void throw_at_root(void * /*data*/, uint64_t * /*root*/) { throw 7; }

bool walk_roots(void * /*data*/, const fettle_frame *frame) {
    return fettle_frame_walk_roots(frame, throw_at_root, nullptr);
}

void throw_out_of_walks(void * /*data*/, const fettle_function *function, void * /*context*/) {
    fettle_parked *parked = fettle_thread_park(walker);
    fettle_engine *engine = fettle_module_engine(fettle_function_module(function));
    CHECK(throws([&] { fettle_parked_walk(parked, walk_roots, nullptr); }));
    CHECK(throws([&] { fettle_engine_walk_embedded(engine, throw_at_root, nullptr); }));
    fettle_engine_free(engine);
    fettle_parked_free(parked);
    fettle_thread_walk(walker, walk_roots, nullptr);
}

void leave_walks() {
    fettle_config *config = fettle_config_new();
    fettle_config_set_poll_callback(config, throw_out_of_walks);
    fettle_module *module = new_module(config);
    fettle_thread *thread = new_thread(module);
    walker = thread;
    fettle_value p[2];
    fettle_builder *b = start_in_vm("f", FETTLE_REF, p);
    const fettle_value embedded = fettle_build_embedded(b, 8);
    fettle_build_poll(b, offsetof(vm, flag));
    fettle_function *f = defined(module, end(b, fettle_build_select(b, p[0], p[1], embedded)));
    vm flagged = {0, 1};
    CHECK(throws([&] { run(f, &flagged, 16); }));
    fettle_function_free(f);
    fettle_thread_free(thread);
    fettle_module_free(module);
}

} // namespace

static void leave() { throw 7; }

static bool is_left(unary function, vm *context, int64_t argument) {
    return throws([&] { function(context, argument); });
}

int main() try {
    leave_callbacks();
    leave_walks();

    fettle_config *config = fettle_config_new();
    fettle_config_set_body_callback(config,
                                    [](void *, const fettle_function *) -> fettle_body * { throw 7; });
    fettle_config_set_resolve_callback(
        config, [](void *, const fettle_module *, fettle_text) -> const void * { throw 7; });
    fettle_module *module = new_module(config);
    fettle_engine *engine = fettle_module_engine(module);
    fettle_thread *thread = fettle_thread_new(engine);
    fettle_signature *signature = binary_signature();
    fettle_function *function = fettle_module_declare(module, "f", signature);

    const char text[] = "fettle 1\nimport @g()\n";
    const auto call = [](void *f) {
        reinterpret_cast<binary>(fettle_function_address(static_cast<fettle_function *>(f)))(1, 2);
    };
    const auto build = [](void *, const fettle_module *) -> bool { throw 7; };
    CHECK(throws([&] { fettle_function_compile(function, FETTLE_TIER_FAST); }));
    CHECK(throws([&] { fettle_thread_enter(thread, call, function); }));
    CHECK(throws([&] { fettle_module_load(module, "g.fet", text, strlen(text), nullptr); }));
    CHECK(throws([&] { fettle_engine_cached(engine, "k", 1, nullptr, build, nullptr); }));

    CHECK(fettle_function_define(function, binary_body("f", fettle_build_add)) && entry(function)(1, 2) == 3);
    fettle_signature_free(signature);
    fettle_thread_free(thread);
    fettle_engine_free(engine);
    fettle_module_free(module);
} catch (...) {
    return 1;
}
