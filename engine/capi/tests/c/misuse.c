// Each misuse gives an error that names the call and the argument, and leaks nothing.
#include "check.h"

#define REFUSED(call, message) FAILS(call, FETTLE_ERROR_ARGUMENT, message)

// `statement` may use `b`, its `i64` parameters `p`, and the `f64` `real`.
#define BUILDER_REFUSES(statement, message)                                                                  \
    do {                                                                                                     \
        fettle_value p[2];                                                                                   \
        fettle_builder *b = start("f", p);                                                                   \
        fettle_value real = fettle_build_f64(b, 1.5);                                                        \
        statement;                                                                                           \
        fettle_build_not(b, real); /* Only the first error is kept. */                                       \
        REFUSED(fettle_builder_finish(b), message);                                                          \
    } while (0)

static void handles_of_other_functions(void) {
    fettle_value theirs[2];
    fettle_builder *other = start("other", theirs);
    fettle_block block = fettle_builder_block(other);
    fettle_variable variable = fettle_builder_variable(other, FETTLE_I64);
    fettle_tag tag = fettle_builder_tag(other, 1);
    const fettle_case cases[] = {{1, block}};
    const fettle_value none = {0};

    BUILDER_REFUSES(fettle_build_add(b, p[0], theirs[1]),
                    "fettle_build_add: `b` belongs to another function");
    BUILDER_REFUSES(fettle_build_add(b, none, p[1]), "fettle_build_add: `a` is null");
    BUILDER_REFUSES(p[0].id += 1000; fettle_build_neg(b, p[0]), "fettle_build_neg: `value` is no value");
    BUILDER_REFUSES(fettle_build_jump(b, block), "fettle_build_jump: `target` belongs to another function");
    BUILDER_REFUSES(fettle_build_get(b, variable), "fettle_build_get: `variable` belongs");
    BUILDER_REFUSES(fettle_build_selector(b, tag), "fettle_build_selector: `tag` belongs");
    BUILDER_REFUSES(fettle_build_ret(b, theirs, 1), "fettle_build_ret: `results[0]` belongs");
    BUILDER_REFUSES(fettle_build_switch(b, p[0], fettle_builder_block(b), cases, 1),
                    "`cases[0].target` belongs");
    fettle_builder_free(other);
}

static void wrong_types(void) {
    fettle_signature *signature = binary_signature();
    BUILDER_REFUSES(fettle_build_add(b, p[0], real), "fettle_build_add: `b` has type f64, and must be i64");
    BUILDER_REFUSES(fettle_build_fadd(b, p[0], real),
                    "fettle_build_fadd: `a` has type i64, and must be a float");
    BUILDER_REFUSES(fettle_build_load(b, FETTLE_I8, real, 0), "fettle_build_load: `base` has type f64");
    BUILDER_REFUSES(fettle_build_int(b, FETTLE_F32, 0), "fettle_build_int: `type` is f32");
    BUILDER_REFUSES(fettle_build_ret(b, &real, 1),
                    "fettle_build_ret: `results[0]` has type f64, and must be i64");
    BUILDER_REFUSES(fettle_build_call(b, p[0], signature, p, 1), "fettle_build_call: `args` has 1 values");
    BUILDER_REFUSES(fettle_build_set(b, fettle_builder_variable(b, FETTLE_I8), real),
                    "fettle_build_set: `value` has type");
    fettle_signature_free(signature);

    // What only the whole function shows is the verifier's to find.
    fettle_value q[2];
    fettle_builder *open = start("open", q);
    FAILS(fettle_builder_finish(open), FETTLE_ERROR_INVALID,
          "in function \"open\", block b0: the block has no terminator");
}

// As `BUILDER_REFUSES`, for what only the whole function shows.
#define VERIFIER_REFUSES(statement, message)                                                                 \
    do {                                                                                                     \
        fettle_value p[2];                                                                                   \
        fettle_builder *b = start("f", p);                                                                   \
        statement;                                                                                           \
        FAILS(end(b, p[0]), FETTLE_ERROR_INVALID, message);                                                  \
    } while (0)

// Each has the right builder's mark, and a number that the builder never gave.
static void damaged_handles(void) {
    BUILDER_REFUSES(fettle_build_jump(b, (fettle_block){p[0].id | 1U << 31}), "`target` is no block");
    BUILDER_REFUSES(fettle_builder_type_of_variable(b, (fettle_variable){p[1].id}),
                    "`variable` is no variable");
    VERIFIER_REFUSES(fettle_builder_block_address(b, (fettle_block){p[1].id}), "b1 is no block");
}

static void speculation(void) {
    fettle_signature *signature = binary_signature();
    const fettle_type types[] = {FETTLE_I64, 0};
    BUILDER_REFUSES(fettle_build_guard(b, real, 0, p, 2), "fettle_build_guard: `condition` has type f64");
    BUILDER_REFUSES(fettle_build_guard_linkable(b, p[0], 0, NULL, 1), "`values` is null");
    BUILDER_REFUSES(p[1] = fettle_build_bits(b, FETTLE_V128, 0);
                    fettle_build_exit(b, 0, p, 2), "fettle_build_exit: `values[1]` has type v128");
    BUILDER_REFUSES(fettle_build_assume(b, NULL, fettle_builder_block(b)), "`assumption` is null");
    BUILDER_REFUSES(fettle_build_inline_cache(b, 0, real), "`key` has type f64, and must be i64");
    BUILDER_REFUSES(fettle_build_cached_call(b, 0, p[0], signature, p, 1), "`args` has 1 values");
    BUILDER_REFUSES(fettle_build_call_without_collection(b, p[0], signature, p, 0), "`args` has 0 values");
    BUILDER_REFUSES(fettle_build_entry(b, 0, types, 2), "fettle_build_entry: `types[1]` is 0");
    BUILDER_REFUSES(fettle_build_entry(b, 0, types, 1);
                    fettle_builder_entry_value(b, 1), "`index` is 1, and must be below 1");
    fettle_signature_free(signature);

    VERIFIER_REFUSES(fettle_build_poll(b, 0), "context");
    VERIFIER_REFUSES(fettle_build_root_slot(b, UINT32_MAX), "limit");
    VERIFIER_REFUSES(fettle_build_entry(b, 3, NULL, 0);
                     fettle_build_entry(b, 3, NULL, 0), "entry 3 is already defined");
    VERIFIER_REFUSES(fettle_build_guard(b, p[0], 3, p, 1);
                     fettle_build_guard(b, p[1], 3, p, 2), "its number's first use passes");
    VERIFIER_REFUSES(fettle_build_guard(b, p[0], 3, p, 1);
                     fettle_build_guard_linkable(b, p[1], 3, p, 1), "exit 3 is linkable in one place");
    VERIFIER_REFUSES(p[1] = fettle_build_root_slot(b, 1);
                     fettle_build_guard_linkable(b, p[0], 0, p, 2), "pass a slot's address");
}

static void bad_numbers_and_text(void) {
    const fettle_type types[] = {FETTLE_I64, 99};
    REFUSED(fettle_signature_new(types, 2, NULL, 0),
            "fettle_signature_new: `params[1]` is 99, which is no fettle_type");
    REFUSED(fettle_signature_new(NULL, 0, NULL, 1), "fettle_signature_new: `results` is null");
    REFUSED(fettle_signature_new(types, (size_t)-1, NULL, 0), "`params` cannot have");
    BUILDER_REFUSES(fettle_build_icmp(b, 0, p[0], p[1]), "fettle_build_icmp: `condition` is 0");
    BUILDER_REFUSES(fettle_build_trap(b, 77), "fettle_build_trap: `code` is 77");
    BUILDER_REFUSES(fettle_builder_param(b, 2), "fettle_builder_param: `index` is 2, and must be below 2");
    BUILDER_REFUSES(fettle_builder_call_result(b, 0), "fettle_builder_call_result: `index` is 0");
    BUILDER_REFUSES(fettle_build_address_of(b, "a\xff"),
                    "fettle_build_address_of: `name` is not UTF-8 at byte 1");
    BUILDER_REFUSES(fettle_builder_switch_to(b, fettle_builder_target(b, fettle_builder_block(b), p, 1)),
                    "`block` has arguments");

    fettle_config *config = fettle_config_new();
    fettle_config_set_hardening(config, 1000, true);
    fettle_config_set_workers(config, 0);
    REFUSED(fettle_engine_new(config), "fettle_config_set_hardening: `hardening` is 1000");
    fettle_config_free(config);
}

static void structs_of_other_versions(void) {
    struct {
        fettle_address known;
        uint64_t later;
    } address;
    memset(&address, 0, sizeof address);
    BUILDER_REFUSES(fettle_build_load_at(b, FETTLE_I64, &address.known), "`address.size` is 0");

    fettle_value q[2];
    fettle_builder *newer = start("newer", q);
    address.known.size = sizeof address;
    address.known.base = q[0];
    fettle_body *body = end(newer, fettle_build_load_at(newer, FETTLE_I64, &address.known));
    CHECK(body != NULL);
    fettle_body_free(body);

    address.later = 1;
    BUILDER_REFUSES(fettle_build_load_at(b, FETTLE_I64, &address.known),
                    "`address` sets a field that this version");
}

static void a_chain_of_calls_keeps_the_first_cause(void) {
    fettle_module *module = new_module(NULL);
    fettle_value p[2];
    fettle_builder *b = start("\xc0", p);
    CHECK(!fettle_function_address(fettle_module_define(module, end(b, p[0]))));
    CHECK(strcmp(fettle_last_error(), "fettle_function_address: `function` is null, after this error: "
                                      "fettle_builder_new: `name` is not UTF-8 at byte 0") == 0);
    // The body is taken even so.
    REFUSED(fettle_module_define(NULL, binary_body("f", fettle_build_add)),
            "fettle_module_define: `module` is null");
    fettle_module_free(module);
}

int main(void) {
    handles_of_other_functions();
    wrong_types();
    damaged_handles();
    speculation();
    bad_numbers_and_text();
    structs_of_other_versions();
    a_chain_of_calls_keeps_the_first_cause();
}
