// Makes a WebAssembly module, and prints it in hexadecimal for Node to run.
#include "check.h"

static void load(fettle_wasm_module *module, const char *text) {
    fettle_wasm_module_load(module, "text.fet", text, strlen(text));
}

static void refusals(void) {
    fettle_wasm_module *module = fettle_wasm_module_new();
    load(module, "fettle 1\nfunction @walk() {\nreturn_address\nreturn\n}\n");
    FAILS(fettle_wasm_module_compile(module), FETTLE_ERROR_INVALID, "text.fet:2:");
    fettle_wasm_module_free(module);

    module = fettle_wasm_module_new();
    fettle_wasm_module_define(module, binary_body("twice", fettle_build_add));
    fettle_wasm_module_define(module, binary_body("twice", fettle_build_add));
    FAILS(fettle_wasm_module_compile(module), FETTLE_ERROR_DUPLICATE, "\"twice\" is already defined");
    fettle_wasm_module_free(module);
}

static void print(fettle_wasm_module *module) {
    fettle_buffer *buffer = fettle_wasm_module_compile(module);
    fettle_wasm_module_free(module);
    CHECK(buffer != NULL);
    const unsigned char *bytes = fettle_buffer_data(buffer);
    for (size_t i = 0; i < fettle_buffer_size(buffer); i++) {
        printf("%02x", bytes[i]);
    }
    printf("\n");
    fettle_buffer_free(buffer);
}

int main(void) {
    refusals();

    fettle_wasm_module *module = fettle_wasm_module_new();
    fettle_wasm_module_set_stack_bytes(module, 4096);
    fettle_wasm_module_define(module, binary_body("product", fettle_build_mul));
    const unsigned char six[8] = {6};
    fettle_data *data = fettle_data_new(six, sizeof six);
    fettle_wasm_module_define_data(module, "six", data);
    fettle_data_free(data);
    print(module);

    module = fettle_wasm_module_new();
    fettle_wasm_module_set_tier(module, FETTLE_TIER_FAST);
    fettle_wasm_module_set_imported_memory(module, true);
    load(module, "fettle 1\nimport @six\nimport @product(i64, i64) -> i64\n"
                 "function @answer() -> i64 {\n%a: i64 = load [@six]\ntail_call @product(%a, 7)\n}\n");
    print(module);
    return 0;
}
