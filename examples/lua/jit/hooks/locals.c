// Takes the place of ldebug.c, so that compiled code hears when a debugger assigns one of its variables.
#define LUA_CORE

#include "../jit.h"

#ifdef __ELF__
__attribute__((visibility("hidden"))) const char *luaJ_setlocal(lua_State *L, const lua_Debug *ar, int n);
#endif

#define lua_setlocal luaJ_setlocal
#include <ldebug.c> // NOLINT(bugprone-suspicious-include)
#undef lua_setlocal

LUA_API const char *lua_setlocal(lua_State *L, const lua_Debug *ar, int n) {
    if (isLua(ar->i_ci)) {
        ar->i_ci->callstatus |= CIST_LOCALS_EDITED;
        ar->i_ci->u.l.trap = 1;
    }
    return luaJ_setlocal(L, ar, n);
}
