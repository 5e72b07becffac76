// What the tests of speculation and of walks share.
#ifndef SITES_H
#define SITES_H

#include "check.h"

// The context of generated code.
typedef struct vm {
    int64_t unused;
    int32_t flag;
} vm;

typedef int64_t (*unary)(vm *, int64_t);

// Of a context and one value, and giving that value's type.
static inline fettle_signature *vm_signature(fettle_type type) {
    const fettle_type types[] = {FETTLE_I64, type};
    fettle_signature *signature = fettle_signature_new(types, 2, &type, 1);
    fettle_signature_set_context(signature, 0);
    return signature;
}

static inline fettle_builder *start_in_vm(const char *name, fettle_type type, fettle_value p[2]) {
    fettle_signature *signature = vm_signature(type);
    fettle_builder *b = fettle_builder_new(name, signature);
    fettle_signature_free(signature);
    p[0] = fettle_builder_param(b, 0);
    p[1] = fettle_builder_param(b, 1);
    return b;
}

static inline fettle_value i64(fettle_builder *b, int64_t value) {
    return fettle_build_int(b, FETTLE_I64, value);
}

static inline fettle_function *defined(const fettle_module *module, fettle_body *body) {
    fettle_function *function = fettle_module_define(module, body);
    CHECK(function != NULL);
    return function;
}

static inline int64_t run(const fettle_function *function, vm *context, int64_t argument) {
    return ((unary)fettle_function_address(function))(context, argument);
}

static inline fettle_thread *new_thread(const fettle_module *module) {
    fettle_engine *engine = fettle_module_engine(module);
    fettle_thread *thread = fettle_thread_new(engine);
    fettle_engine_free(engine);
    return thread;
}

// Runs a test, which takes the configuration, in each tier, with and without patching.
static inline void in_each_mode(void (*test)(fettle_config *)) {
    const fettle_tiering tierings[] = {FETTLE_TIERING_FAST, FETTLE_TIERING_OPT, FETTLE_TIERING_AUTO};
    for (int mode = 0; mode < 6; mode++) {
        fettle_config *config = fettle_config_new();
        fettle_config_set_tiering(config, tierings[mode / 2]);
        fettle_config_set_code_patching(config, mode % 2 == 0);
        fettle_config_set_workers(config, 0);
        fettle_config_set_hot_calls(config, 2);
        test(config);
    }
}

#endif
