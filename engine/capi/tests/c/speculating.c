// Guards, assumptions, inline caches, extra entries and polls.
#include "sites.h"

static vm the_vm;

typedef struct attempt {
    const fettle_function *function;
    int64_t argument;
} attempt;

static void try_call(void *data) {
    const attempt *call = data;
    run(call->function, &the_vm, call->argument);
}

static void check_unhandled(const fettle_function *function, int64_t argument) {
    fettle_thread *thread = new_thread(fettle_function_module(function));
    attempt call = {function, argument};
    CHECK(!fettle_thread_enter(thread, try_call, &call));
    const fettle_trap *trap = fettle_thread_trap(thread);
    CHECK(trap && trap->code == FETTLE_TRAP_NO_HANDLER && trap->context == &the_vm);
    CHECK(fettle_function_equals(trap->function, function));
    fettle_thread_free(thread);
}

// --- Exits ------------------------------------------------------------------------------------------------

enum { NEGATIVE = 40, ZERO = 7, DECLINED = -99 };

typedef struct exit_log {
    uint64_t count;
    fettle_exit *latest;
} exit_log;

// Gives x + 1 if x is positive.
static fettle_body *guarded(void) {
    fettle_value p[2];
    fettle_builder *b = start_in_vm("guarded", FETTLE_I64, p);
    const fettle_value values[] = {p[1], fettle_build_trunc(b, FETTLE_I8, p[1]), fettle_build_f64(b, 1.5)};
    fettle_builder_set_position(b, 3, 4);
    fettle_build_guard(b, fettle_build_icmp(b, FETTLE_ICMP_SGE, p[1], i64(b, 0)), NEGATIVE, values, 3);
    fettle_build_guard_linkable(b, p[1], ZERO, p, 2);
    return end(b, fettle_build_add(b, p[1], i64(b, 1)));
}

static bool on_exit_taken(void *data, const fettle_function *function, const fettle_taken_exit *exit) {
    exit_log *log = data;
    CHECK(says(fettle_function_name(function), "guarded") && exit->size == sizeof *exit);
    CHECK(exit->context == &the_vm && exit->line == 3 && exit->column == 4);
    CHECK(exit->result_count == 1 && exit->results[0] == 0);
    log->count = exit->count;
    fettle_exit_free(log->latest);
    log->latest = fettle_taken_exit_handle(exit);
    if (exit->id == ZERO) {
        CHECK(exit->value_count == 2 && exit->values[0] == (uintptr_t)&the_vm && exit->values[1] == 0);
        exit->results[0] = 1000;
        return true;
    }
    CHECK(exit->id == NEGATIVE && exit->value_count == 3);
    CHECK(exit->values[1] == (uint8_t)exit->values[0] && exit->values[2] == 0x3ff8000000000000);
    exit->results[0] = exit->values[0] * 2;
    return (int64_t)exit->values[0] != DECLINED;
}

static void guards(fettle_config *config) {
    exit_log log = {0, NULL};
    fettle_config_set_host_data(config, &log, NULL);
    fettle_config_set_exit_callback(config, on_exit_taken);
    fettle_module *module = new_module(config);
    fettle_function *f = defined(module, guarded());
    CHECK(run(f, &the_vm, 5) == 6 && log.count == 0);
    for (int i = 1; i <= 5; i++) {
        CHECK(run(f, &the_vm, -i) == (int64_t)i * -2 && log.count == (uint64_t)i);
    }
    CHECK(fettle_exit_id(log.latest) == NEGATIVE && fettle_exit_count(log.latest) == 5);
    CHECK(run(f, &the_vm, 0) == 1000 && log.count == 1);
    check_unhandled(f, DECLINED);

    fettle_exit *exits[2] = {NULL, NULL};
    CHECK(fettle_function_exits(f, NULL, 0) == 2 && fettle_function_exits(f, exits, 1) == 2);
    CHECK(fettle_exit_id(exits[0]) == ZERO && exits[1] == NULL);
    fettle_exit_free(exits[0]);
    fettle_type types[3] = {0};
    CHECK(fettle_exit_types(log.latest, types, 2) == 3);
    CHECK(types[0] == FETTLE_I64 && types[1] == FETTLE_I8 && types[2] == 0);
    FAILS(fettle_function_exit(f, 8), FETTLE_ERROR_UNDEFINED, "function \"guarded\" has no exit 8");
    const fettle_taken_exit forged = {0};
    FAILS(fettle_taken_exit_handle(&forged), FETTLE_ERROR_ARGUMENT, "`exit` was not given to a callback");
    FAILS(fettle_taken_exit_handle(NULL), FETTLE_ERROR_ARGUMENT, "`exit` is null");

    fettle_function_free(f);
    fettle_module_free(module);
    CHECK(fettle_exit_count(log.latest) == 6);
    fettle_exit_free(log.latest);
}

static void links(fettle_config *config) {
    fettle_module *module = new_module(config), *stranger = new_module(NULL);
    fettle_function *f = defined(module, guarded());
    fettle_exit *zero = fettle_function_exit(f, ZERO), *negative = fettle_function_exit(f, NEGATIVE);
    fettle_exit *same = fettle_exit_clone(zero);
    fettle_signature *signature = fettle_exit_link_signature(zero);
    fettle_builder *b = fettle_builder_new("side", signature);
    fettle_function *side =
        defined(module, end(b, fettle_build_sub(b, fettle_builder_param(b, 1), i64(b, 3))));
    check_unhandled(f, 0);
    fettle_clear_error();
    CHECK(!fettle_exit_target(zero) && !fettle_last_error_kind());

    CHECK(fettle_exit_link(zero, side));
    for (int i = 0; i < 5; i++) {
        CHECK(run(f, &the_vm, 0) == -3);
    }
    fettle_function *target = fettle_exit_target(same);
    CHECK(fettle_function_equals(target, side) && fettle_exit_count(zero) == 1);

    fettle_signature *other_signature = fettle_exit_link_signature(negative);
    fettle_function *misfit = fettle_module_declare(module, "misfit", other_signature);
    fettle_function *foreign = fettle_module_declare(stranger, "foreign", signature);
    FAILS(fettle_exit_link(negative, misfit), FETTLE_ERROR_CONTRACT, "it was not built as linkable");
    FAILS(fettle_exit_link(zero, misfit), FETTLE_ERROR_CONTRACT, "it needs the signature");
    FAILS(fettle_exit_link(zero, foreign), FETTLE_ERROR_CONTRACT, "neither in its module");
    FAILS(fettle_exit_link(zero, NULL), FETTLE_ERROR_ARGUMENT, "`target` is null");
    CHECK(run(f, &the_vm, 0) == -3);
    fettle_exit_unlink(same);
    check_unhandled(f, 0);

    // An exit with no guard, which is still linked, to its own function, when the module goes.
    fettle_value p[2];
    b = start_in_vm("always", FETTLE_I64, p);
    fettle_build_exit_linkable(b, 0, p, 2);
    fettle_function *always = defined(module, fettle_builder_finish(b));
    fettle_exit *only = fettle_function_exit(always, 0);
    CHECK(fettle_exit_link(only, f) && run(always, &the_vm, 8) == 9 && fettle_exit_link(only, always));

    fettle_function *functions[] = {f, side, target, misfit, foreign, always};
    for (size_t i = 0; i < sizeof functions / sizeof functions[0]; i++) {
        fettle_function_free(functions[i]);
    }
    fettle_signature_free(signature);
    fettle_signature_free(other_signature);
    fettle_module_free(stranger);
    fettle_module_free(module);
    CHECK(!fettle_exit_target(only));
    fettle_exit_unlink(only);
    fettle_exit_free(only);
    fettle_exit_free(same);
    fettle_exit_free(zero);
    fettle_exit_free(negative);
}

// --- Assumptions and polls --------------------------------------------------------------------------------

// Polls and counts its turns, up to x, while "calm" holds. Gives x, or else minus the turns.
static fettle_body *assuming(const char *name) {
    fettle_value p[2];
    fettle_builder *b = start_in_vm(name, FETTLE_I64, p);
    const fettle_block loop = fettle_builder_block(b), done = fettle_builder_block(b);
    const fettle_block invalid = fettle_builder_block(b);
    const fettle_value turns = fettle_builder_block_param(b, loop, FETTLE_I64), zero = i64(b, 0);
    const fettle_value made = fettle_builder_block_param(b, invalid, FETTLE_I64);
    fettle_build_jump(b, fettle_builder_target(b, loop, &zero, 1));
    fettle_builder_switch_to(b, loop);
    fettle_build_poll(b, offsetof(vm, flag));
    const fettle_value next = fettle_build_add(b, turns, i64(b, 1));
    fettle_build_assume(b, "calm", fettle_builder_target(b, invalid, &next, 1));
    const fettle_value goes_on = fettle_build_icmp(b, FETTLE_ICMP_SLT, next, p[1]);
    fettle_build_branch(b, goes_on, fettle_builder_target(b, loop, &next, 1), done);
    fettle_builder_switch_to(b, invalid);
    const fettle_value negated = fettle_build_neg(b, made);
    fettle_build_ret(b, &negated, 1);
    fettle_builder_switch_to(b, done);
    return end(b, next);
}

// The flag counts down the polls until the assumption fails.
static void on_poll(void *assumption, const fettle_function *function, void *context) {
    CHECK(says(fettle_function_name(function), "first") && context == &the_vm);
    if (--the_vm.flag == 0) {
        CHECK(fettle_assumption_invalidate(*(fettle_assumption **)assumption));
    }
}

static void assumptions(fettle_config *config) {
    fettle_assumption *calm = NULL;
    fettle_config_set_host_data(config, (void *)&calm, NULL);
    fettle_config_set_poll_callback(config, on_poll);
    fettle_module *module = new_module(config);
    calm = fettle_module_assumption(module, "calm");
    fettle_assumption *same = fettle_module_assumption(module, "calm"),
                      *clone = fettle_assumption_clone(calm);
    CHECK(fettle_assumption_equals(calm, same) && says(fettle_assumption_name(clone), "calm"));
    fettle_function *first = defined(module, assuming("first"));
    for (int i = 0; i < 5; i++) {
        CHECK(run(first, &the_vm, 10) == 10 && fettle_assumption_is_valid(clone));
    }
    the_vm.flag = 4;
    CHECK(run(first, &the_vm, 10) == -4 && !fettle_assumption_is_valid(clone));
    CHECK(fettle_assumption_invalidate(calm) && run(first, &the_vm, 10) == -1);
    CHECK(((unary)(fettle_code)entry(defined(module, assuming("later"))))(&the_vm, 10) == -1);

    fettle_assumption_remove(calm);
    fettle_function *fresh = defined(module, assuming("fresh"));
    FAILS(fettle_function_compile(fresh, FETTLE_TIER_FAST), FETTLE_ERROR_UNDEFINED, "calm");
    fettle_assumption *renewed = fettle_module_assumption(module, "calm");
    fettle_assumption_remove(same); // The name is no longer its own.
    CHECK(!fettle_assumption_equals(renewed, calm) && fettle_function_compile(fresh, FETTLE_TIER_FAST));
    CHECK(run(fresh, &the_vm, 10) == 10 && run(first, &the_vm, 10) == -1);
    FAILS(fettle_module_assumption(module, "first"), FETTLE_ERROR_DUPLICATE, "first");
    FAILS(fettle_module_assumption(module, NULL), FETTLE_ERROR_ARGUMENT, "`name` is null");

    fettle_function_free(first);
    fettle_function_free(fresh);
    fettle_module_free(module);
    CHECK(fettle_assumption_invalidate(renewed));
    fettle_assumption_remove(renewed);
    fettle_assumption_free(renewed);
    fettle_assumption_free(clone);
    fettle_assumption_free(same);
    fettle_assumption_free(calm);
}

static void a_poll_with_no_callback_goes_on(fettle_config *config) {
    fettle_module *module = new_module(config);
    fettle_assumption_free(fettle_module_assumption(module, "calm"));
    vm flagged = {0, 1};
    CHECK(((unary)(fettle_code)entry(defined(module, assuming("f"))))(&flagged, 10) == 10);
    fettle_module_free(module);
}

// --- Inline caches ----------------------------------------------------------------------------------------

enum { FIELD = 9, METHOD = 2, FLEETING = 100, UNANSWERED = 101, GARBLED = 102 };

static int64_t negate(vm *context, int64_t x) { return context == &the_vm ? -x : 0; }
static int64_t square(vm *context, int64_t x) { return context == &the_vm ? x * x : 0; }

static fettle_cache_answer on_miss(void *latest, const fettle_function *function,
                                   const fettle_cache_miss *miss, uint64_t *value) {
    CHECK(says(fettle_function_name(function), "caching"));
    CHECK(miss->size == sizeof *miss && miss->context == &the_vm);
    fettle_inline_cache_free(*(fettle_inline_cache **)latest);
    *(fettle_inline_cache **)latest = fettle_cache_miss_inline_cache(miss);
    *value = miss->id == FIELD ? miss->key * 10 : (uintptr_t)(miss->key ? negate : square);
    switch (miss->key) {
    case FLEETING:
        return FETTLE_ANSWER_ONCE;
    case UNANSWERED:
        return 0;
    case GARBLED:
        return 77;
    default:
        return FETTLE_ANSWER_KEEP;
    }
}

// Gives 10x, negated if x is odd and otherwise squared.
static fettle_body *caching(void) {
    fettle_value p[2];
    fettle_builder *b = start_in_vm("caching", FETTLE_I64, p);
    const fettle_value args[] = {p[0], fettle_build_inline_cache(b, FIELD, p[1])};
    fettle_signature *signature = vm_signature(FETTLE_I64);
    fettle_build_cached_call(b, METHOD, fettle_build_and(b, p[1], i64(b, 1)), signature, args, 2);
    fettle_signature_free(signature);
    return end(b, fettle_builder_call_result(b, 0));
}

static void inline_caches(fettle_config *config) {
    fettle_inline_cache *latest = NULL;
    fettle_config_set_host_data(config, (void *)&latest, NULL);
    fettle_config_set_cache_miss_callback(config, on_miss);
    fettle_module *module = new_module(config);
    fettle_function *f = defined(module, caching());
    fettle_inline_cache *field = fettle_function_inline_cache(f, FIELD),
                        *same = fettle_inline_cache_clone(field);
    CHECK(run(f, &the_vm, FLEETING) == 1000000 && fettle_inline_cache_id(latest) == METHOD);
    CHECK(fettle_inline_cache_state(field) == FETTLE_CACHE_EMPTY);
    CHECK(run(f, &the_vm, 1) == -10 && run(f, &the_vm, 1) == -10);
    CHECK(fettle_inline_cache_state(field) == FETTLE_CACHE_MONOMORPHIC &&
          fettle_inline_cache_misses(field) == 2);
    CHECK(run(f, &the_vm, 2) == 400 && run(f, &the_vm, 3) == -30 && run(f, &the_vm, 4) == 1600);
    const uint64_t hits = fettle_inline_cache_hits(field);
    CHECK(run(f, &the_vm, 3) == -30 && fettle_inline_cache_hits(field) == hits + 1);
    CHECK(fettle_inline_cache_state(field) == FETTLE_CACHE_POLYMORPHIC);
    CHECK(run(f, &the_vm, 5) == -50 && run(f, &the_vm, 5) == -50);
    CHECK(fettle_inline_cache_state(field) == FETTLE_CACHE_GENERIC && fettle_inline_cache_misses(field) == 7);

    fettle_cache_entry entries[3] = {{0, 0}};
    CHECK(fettle_inline_cache_entries(same, entries, 2) == 4);
    CHECK(entries[0].key == 1 && entries[1].key == 2 && entries[1].value == 20 && entries[2].key == 0);
    fettle_inline_cache_reset(latest);
    CHECK(fettle_inline_cache_state(field) == FETTLE_CACHE_EMPTY &&
          !fettle_inline_cache_entries(same, NULL, 0));
    CHECK(run(f, &the_vm, 1) == -10 && fettle_inline_cache_misses(field) == 8);
    check_unhandled(f, UNANSWERED);
    check_unhandled(f, GARBLED);

    fettle_inline_cache *all[2];
    CHECK(fettle_function_inline_caches(f, all, 2) == 2);
    CHECK(fettle_inline_cache_id(all[0]) == METHOD && fettle_inline_cache_id(all[1]) == FIELD);
    FAILS(fettle_function_inline_cache(f, 3), FETTLE_ERROR_UNDEFINED, "\"caching\" has no inline cache 3");
    const fettle_cache_miss forged = {0};
    FAILS(fettle_cache_miss_inline_cache(&forged), FETTLE_ERROR_ARGUMENT,
          "`miss` was not given to a callback");
    FAILS(fettle_cache_miss_inline_cache(NULL), FETTLE_ERROR_ARGUMENT, "`miss` is null");

    fettle_function_free(f);
    fettle_module_free(module);
    fettle_inline_cache_reset(field);
    fettle_inline_cache *handles[] = {all[0], all[1], field, same, latest};
    for (size_t i = 0; i < sizeof handles / sizeof handles[0]; i++) {
        fettle_inline_cache_free(handles[i]);
    }
}

static void a_miss_with_no_callback_traps(fettle_config *config) {
    fettle_module *module = new_module(config);
    fettle_function *f = defined(module, caching());
    check_unhandled(f, 1);
    fettle_function_free(f);
    fettle_module_free(module);
}

// --- Extra entries ----------------------------------------------------------------------------------------

// Sums the numbers from 1 to x. Entry 5 takes the next number and the sum so far.
static fettle_body *summing(void) {
    fettle_value p[2];
    fettle_builder *b = start_in_vm("sum", FETTLE_I64, p);
    const fettle_block loop = fettle_builder_block(b), done = fettle_builder_block(b);
    const fettle_value i = fettle_builder_block_param(b, loop, FETTLE_I64);
    const fettle_value sum = fettle_builder_block_param(b, loop, FETTLE_I64);
    const fettle_type types[] = {FETTLE_I64, FETTLE_I64};
    const fettle_block entered = fettle_build_entry(b, 5, types, 2);
    const fettle_value initial[] = {i64(b, 1), i64(b, 0)};
    fettle_build_jump(b, fettle_builder_target(b, loop, initial, 2));
    fettle_builder_switch_to(b, entered);
    const fettle_value given[] = {fettle_builder_entry_value(b, 0), fettle_builder_entry_value(b, 1)};
    fettle_build_jump(b, fettle_builder_target(b, loop, given, 2));
    fettle_builder_switch_to(b, loop);
    const fettle_value next[] = {fettle_build_add(b, i, i64(b, 1)), fettle_build_add(b, sum, i)};
    const fettle_value goes_on = fettle_build_icmp(b, FETTLE_ICMP_SLT, i, p[1]);
    fettle_build_branch(b, goes_on, fettle_builder_target(b, loop, next, 2), done);
    fettle_builder_switch_to(b, done);
    return end(b, next[1]);
}

static void entries(fettle_config *config) {
    typedef int64_t (*midway)(vm *, int64_t, int64_t, int64_t);
    fettle_module *module = new_module(config);
    fettle_function *f = defined(module, summing());
    const midway before = (midway)(fettle_code)entry(fettle_function_define_entry(f, 5, "before"));
    for (int i = 0; i < 5; i++) {
        CHECK(run(f, &the_vm, 10) == 55 && before(&the_vm, 10, 9, 1000) == 1019);
    }
    const midway after = (midway)(fettle_code)entry(fettle_function_define_entry(f, 5, "after"));
    CHECK(after(&the_vm, 10, 8, 0) == 27);
    FAILS(fettle_function_define_entry(f, 6, "e"), FETTLE_ERROR_UNDEFINED, "function \"sum\" has no entry 6");
    FAILS(fettle_function_define_entry(f, 5, "before"), FETTLE_ERROR_DUPLICATE, "before");
    fettle_function_free(f);
    fettle_module_free(module);
}

int main(void) {
    in_each_mode(guards);
    in_each_mode(links);
    in_each_mode(assumptions);
    in_each_mode(a_poll_with_no_callback_goes_on);
    in_each_mode(inline_caches);
    in_each_mode(a_miss_with_no_callback_traps);
    in_each_mode(entries);
}
