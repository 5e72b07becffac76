// Takes the place of lvm.c. The build copies that file to where it finds our ljumptab.h before its own.
#define LUA_CORE
#define LUA_USE_JUMPTABLE 1

#include "../jit.h"

#include <lvm.c> // NOLINT(bugprone-suspicious-include)

int luaJ_forprep(lua_State *L, StkId ra) {
    return forprep(L, ra);
}

int luaJ_floatforloop(StkId ra) {
    return floatforloop(ra);
}

void luaJ_pushclosure(lua_State *L, Proto *p, UpVal **enclosing, StkId base, StkId ra) {
    pushclosure(L, p, enclosing, base, ra);
}
