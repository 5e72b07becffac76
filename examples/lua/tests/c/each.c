// A C module: `each(n, f)` calls `f(1)` to `f(n)`, and lets it yield.
#include <lauxlib.h>

static int go_on(lua_State *L, int status, lua_KContext done) {
    (void)status;
    while (done < luaL_checkinteger(L, 1)) {
        lua_pushvalue(L, 2);
        lua_pushinteger(L, ++done);
        lua_callk(L, 1, 0, done, go_on);
    }
    return 0;
}

static int each(lua_State *L) {
    return go_on(L, LUA_OK, 0);
}

int luaopen_each(lua_State *L) {
    lua_pushcfunction(L, each);
    return 1;
}
