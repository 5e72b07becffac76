// Lets the command link with stock Lua, which has no JIT to control.
#include "fettle_lua.h"

void fettle_lua_set_mode(fettle_lua_mode mode) {
    (void)mode;
}

void fettle_lua_print_statistics(FILE *file) {
    (void)file;
}
