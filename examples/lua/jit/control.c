// The controls of fettle_lua.h. Nothing is compiled yet.
#include "fettle_lua.h"

void fettle_lua_set_mode(fettle_lua_mode mode) {
    (void)mode;
}

void fettle_lua_print_statistics(FILE *file) {
    (void)file;
}
