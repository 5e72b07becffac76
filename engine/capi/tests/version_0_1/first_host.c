// A host as it was written for version 0.1, whose header lies beside it. Neither file may change: that this runs
// with today's library shows that programs which were compiled then still do.
#include "fettle.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define EXPECT(condition) expect((condition), __LINE__)

typedef int64_t (*lookup)(const int64_t *table, int64_t index);

static struct {
    fettle_thread *thread;
    int compiled, frames, released;
} seen;

static void expect(bool holds, int line) {
    if (!holds) {
        fprintf(stderr, "line %d: %s\n", line, fettle_last_error());
        abort();
    }
}

// Gives table[index + 1] times the cache's value for 5, leaves if the index is negative, and traps on overflow.
static fettle_body *on_body(void *data, const fettle_function *function) {
    EXPECT(data == &seen);
    fettle_signature *signature = fettle_function_signature(function);
    fettle_builder *b = fettle_builder_new("lookup", signature);
    fettle_signature_free(signature);
    const fettle_value table = fettle_builder_param(b, 0), index = fettle_builder_param(b, 1);
    fettle_builder_set_source_file(b, "old.toy");
    fettle_builder_set_position(b, 3, 9);
    const fettle_value is_inside =
        fettle_build_icmp(b, FETTLE_ICMP_SGE, index, fettle_build_int(b, FETTLE_I64, 0));
    fettle_build_guard(b, is_inside, 7, &index, 1);
    const fettle_address address = {sizeof address, table, index, .offset = 8, .shift = 3};
    const fettle_value item = fettle_build_load_at(b, FETTLE_I64, &address);
    const fettle_value factor = fettle_build_inline_cache(b, 1, fettle_build_int(b, FETTLE_I64, 5));
    const fettle_value product = fettle_build_checked(b, FETTLE_CHECKED_SMUL, item, factor);
    fettle_build_ret(b, &product, 1);
    return fettle_builder_finish(b);
}

static bool on_frame(void *data, const fettle_frame *frame) {
    EXPECT(data == &seen && frame->size >= sizeof *frame && frame->line == 3 && !frame->is_inlined);
    EXPECT(frame->source_file.size == 7 && memcmp(frame->source_file.data, "old.toy", 7) == 0);
    seen.frames++;
    return true;
}

static bool on_side_exit(void *data, const fettle_function *function, const fettle_taken_exit *taken) {
    EXPECT(function && taken->size >= sizeof *taken && taken->id == 7 && taken->value_count == 1);
    taken->results[0] = 100 * taken->values[0];
    return fettle_thread_walk(seen.thread, on_frame, data);
}

static fettle_cache_answer on_miss(void *data, const fettle_function *function, const fettle_cache_miss *miss,
                                   uint64_t *value) {
    EXPECT(data && function && miss->size >= sizeof *miss && miss->id == 1);
    *value = 2 * miss->key;
    return FETTLE_ANSWER_KEEP;
}

static void on_event(void *data, const fettle_function *function, const fettle_event *event) {
    EXPECT(data && function && event->size >= sizeof *event);
    seen.compiled += event->kind == FETTLE_EVENT_COMPILED && event->tier == FETTLE_TIER_FAST;
}

static void on_release(void *data, void *user_data) {
    seen.released += data == user_data;
}

static void overflow(void *function) {
    const int64_t table[] = {0, INT64_MAX};
    ((lookup)fettle_function_address(function))(table, 0);
}

static void throw_five(void *unused) {
    EXPECT(!unused);
    fettle_throw(5, 6);
}

static void read_text(const fettle_engine *engine, const fettle_module *module) {
    const char text[] = "fettle 1\nimport @lookup(i64, i64) -> i64\ndata @table { i64 0, 4 }\n"
                        "function @first() -> i64 {\n tail_call @lookup(@table, 0)\n}\n";
    const fettle_source source = {"old.fet", text, sizeof text - 1};
    fettle_program *program = fettle_program_read(engine, &source, 1);
    EXPECT(fettle_module_link(module, program, NULL));
    fettle_program_free(program);
    fettle_function *first = fettle_module_function(module, "first");
    EXPECT(((int64_t(*)(void))fettle_function_address(first))() == 40);
    fettle_function_free(first);

    EXPECT(!fettle_module_load(module, "bad.fet", "fettle 1\n?", 10, NULL));
    EXPECT(fettle_last_error_kind() == FETTLE_ERROR_INVALID && fettle_last_error_line() == 2);
}

int main(void) {
    EXPECT(fettle_version() >= FETTLE_VERSION);
    fettle_config *config = fettle_config_new();
    fettle_config_set_tiering(config, FETTLE_TIERING_FAST);
    fettle_config_set_host_data(config, &seen, NULL);
    fettle_config_set_body_callback(config, on_body);
    fettle_config_set_exit_callback(config, on_side_exit);
    fettle_config_set_cache_miss_callback(config, on_miss);
    fettle_config_set_event_callback(config, on_event);
    fettle_config_set_release_callback(config, on_release);
    fettle_engine *engine = fettle_engine_new(config);
    fettle_module *module = fettle_module_new(engine, NULL);
    seen.thread = fettle_thread_new(engine);

    const fettle_type types[] = {FETTLE_I64, FETTLE_I64};
    fettle_signature *signature = fettle_signature_new(types, 2, types, 1);
    fettle_function *function = fettle_module_declare(module, "lookup", signature);
    fettle_function_set_user_data(function, &seen);
    const lookup call = (lookup)fettle_function_address(function);
    const int64_t table[] = {1, 2, 3};
    EXPECT(call(table, 1) == 30 && call(table, -2) == -200);
    EXPECT(seen.compiled == 1 && seen.frames == 1 && fettle_engine_statistic(engine, "compiled_fast") == 1);

    EXPECT(!fettle_thread_enter(seen.thread, overflow, function));
    const fettle_trap *trap = fettle_thread_trap(seen.thread);
    EXPECT(trap->code == FETTLE_TRAP_OVERFLOW && trap->line == 3 && trap->column == 9);
    EXPECT(!fettle_thread_enter(seen.thread, throw_five, NULL));
    const fettle_exception *exception = fettle_thread_exception(seen.thread);
    EXPECT(exception->tag == 5 && exception->payload == 6);
    read_text(engine, module);

    fettle_thread_free(seen.thread);
    fettle_function_free(function);
    fettle_signature_free(signature);
    fettle_module_free(module);
    fettle_engine_free(engine);
    fettle_config_free(config);
    return seen.released == 1 ? 0 : 1;
}
