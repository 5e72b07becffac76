// Calls into Lua: tracebacks, Ctrl-C, and the reporting of errors.
#include <signal.h>
#include <stdio.h>

#include "command.h"
#include "lauxlib.h"

static lua_State *volatile interruptible;

static void raise_interruption(lua_State *L, lua_Debug *event) {
    (void)event;
    lua_sethook(L, NULL, 0, 0);
    luaL_error(L, "interrupted!");
}

// Setting a hook is the one thing that Lua allows in a signal handler.
static void on_interrupt(int signal_number) {
    (void)signal_number;
    lua_sethook(interruptible, raise_interruption, LUA_MASKCALL | LUA_MASKRET | LUA_MASKLINE | LUA_MASKCOUNT, 1);
}

// A handler serves once, so a second Ctrl-C ends a program that is stuck in C.
static void handle_interrupt(void (*handler)(int)) {
#ifdef _WIN32
    signal(SIGINT, handler);
#else
    struct sigaction action = {.sa_handler = handler, .sa_flags = SA_RESETHAND};
    sigemptyset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
#endif
}

static int describe_error(lua_State *L) {
    if (!lua_isstring(L, 1)) {
        // An object that describes itself gets no traceback.
        if (luaL_callmeta(L, 1, "__tostring") && lua_type(L, -1) == LUA_TSTRING) return 1;
        lua_pushfstring(L, "(error object is a %s value)", luaL_typename(L, 1));
        lua_replace(L, 1);
    }
    luaL_traceback(L, L, lua_tostring(L, 1), 1);
    return 1;
}

int call_interruptibly(lua_State *L, int arguments, int results) {
    int handler = lua_absindex(L, -arguments - 1);
    lua_pushcfunction(L, describe_error);
    lua_insert(L, handler);
    interruptible = L;
    handle_interrupt(on_interrupt);
    int status = lua_pcall(L, arguments, results, handler);
    handle_interrupt(SIG_DFL);
    lua_remove(L, handler);
    return status;
}

bool succeeded(lua_State *L, int status, const char *program) {
    if (status == LUA_OK) return true;
    const char *message = lua_isstring(L, -1) ? lua_tostring(L, -1) : "(error message not a string)";
    fprintf(stderr, "%s%s%s\n", program ? program : "", program ? ": " : "", message);
    lua_pop(L, 1);
    return false;
}
