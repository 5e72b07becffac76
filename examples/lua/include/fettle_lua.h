// Controls the JIT of libfettle_lua. A host that is content with the defaults needs only Lua's own headers.
#ifndef FETTLE_LUA_H
#define FETTLE_LUA_H

#include <stdio.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef enum {
    // Only the interpreter runs.
    FETTLE_LUA_OFF,
    // Hot functions and loops are compiled. This is the default.
    FETTLE_LUA_ON,
    // Each function is compiled at its first call.
    FETTLE_LUA_ALWAYS,
} fettle_lua_mode;

// Applies to the whole process. Call it before the first state is made.
void fettle_lua_set_mode(fettle_lua_mode mode);

// Writes what the JIT has done in all states, closed ones too, as lines of `name: number`.
void fettle_lua_print_statistics(FILE *file);

#ifdef __cplusplus
}
#endif

#endif
