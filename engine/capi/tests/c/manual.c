// The manual's C listings that no example has, each with what it takes for granted.
#include "check.h"

#include <setjmp.h>

static uint64_t interpret(void *context, uint32_t offset, const uint64_t *values, uint32_t count) {
    CHECK(context == NULL && count == 1);
    return offset + values[0];
}

#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
// NOLINTNEXTLINE(misc-unused-parameters)
static bool on_side_exit(void *data, const fettle_function *function, const fettle_taken_exit *exit) {
    exit->results[0] = interpret(exit->context, exit->id, exit->values, exit->value_count);
    return true;
}
#pragma GCC diagnostic pop

static void a_guard(void) {
    fettle_value p[2];
    fettle_builder *b = start("f", p);
    const fettle_value is_integer = p[0], *live_values = &p[1];
    const uint32_t bytecode_offset = 40, live_count = 1;

    fettle_build_guard(b, is_integer, bytecode_offset, live_values, live_count);

    fettle_config *config = fettle_config_new();
    fettle_config_set_exit_callback(config, on_side_exit);
    fettle_module *module = new_module(config);
    const binary f = define(module, end(b, p[1]));
    CHECK(f(1, 2) == 2 && f(0, 2) == 42);
    fettle_module_free(module);
}

static void pins_after_a_jump(fettle_thread *thread) {
    static jmp_buf buffer;
    static bool has_jumped;

    const size_t mark = fettle_thread_pin_mark(thread);
    if (setjmp(buffer) != 0) {
        fettle_thread_restore_pins(thread, mark);
    }

    CHECK(fettle_thread_pin_mark(thread) == mark);
    if (!has_jumped) {
        has_jumped = true;
        fettle_thread_pin(thread);
        longjmp(buffer, 1);
    }
}

static void webassembly(FILE *file) {
    fettle_value p[2];
    fettle_builder *b = start("f", p);
    fettle_build_ret(b, p, 1);

    fettle_wasm_module *module = fettle_wasm_module_new();
    fettle_wasm_module_define(module, fettle_builder_finish(b));
    fettle_buffer *bytes = fettle_wasm_module_compile(module);
    if (bytes) {
        fwrite(fettle_buffer_data(bytes), 1, fettle_buffer_size(bytes), file);
    }
    fettle_buffer_free(bytes);
    fettle_wasm_module_free(module);

    char magic[4];
    CHECK(fseek(file, 0, SEEK_SET) == 0 && fread(magic, 4, 1, file) == 1 && memcmp(magic, "\0asm", 4) == 0);
}

int main(void) {
    a_guard();

    fettle_engine *engine = fettle_engine_new(NULL);
    fettle_thread *thread = fettle_thread_new(engine);
    pins_after_a_jump(thread);
    fettle_thread_free(thread);
    fettle_engine_free(engine);

    FILE *file = tmpfile();
    CHECK(file != NULL);
    webassembly(file);
    return fclose(file);
}
