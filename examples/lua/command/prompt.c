// The interactive prompt.
#include <stdio.h>
#include <string.h>

#include "command.h"
#include "lauxlib.h"

enum { END_OF_INPUT = -1 };

// Shows the global `variable`, or else `fallback`, and pushes a line without its newline.
static bool read_line(lua_State *L, const char *variable, const char *fallback) {
    int top = lua_gettop(L);
    fputs(lua_getglobal(L, variable) == LUA_TNIL ? fallback : luaL_tolstring(L, -1, NULL), stdout);
    fflush(stdout);
    lua_settop(L, top);

    int c = getchar();
    if (c == EOF) return false;
    luaL_Buffer line;
    luaL_buffinit(L, &line);
    for (; c != EOF && c != '\n'; c = getchar()) luaL_addchar(&line, (char)c);
    luaL_pushresult(&line);
    return true;
}

// Compiles the string on top of the stack, and pushes the function or the error.
static int load_top(lua_State *L) {
    size_t length;
    const char *text = lua_tolstring(L, -1, &length);
    return luaL_loadbuffer(L, text, length, "=stdin");
}

// Whether the syntax error on top of the stack is one that more lines could mend.
static bool ended_early(lua_State *L) {
    static const char ending[] = "<eof>";
    size_t length, ending_length = strlen(ending);
    const char *message = lua_tolstring(L, -1, &length);
    return length >= ending_length && strcmp(message + length - ending_length, ending) == 0;
}

// Reads an expression of one line, or a statement of any number. The function or the error ends on top.
static int read_chunk(lua_State *L) {
    if (!read_line(L, "_PROMPT", "> ")) return END_OF_INPUT;
    if (lua_tostring(L, 1)[0] == '=') {
        lua_pushfstring(L, "return %s", lua_tostring(L, 1) + 1);
        lua_replace(L, 1);
    }
    lua_pushfstring(L, "return %s;", lua_tostring(L, 1));
    if (load_top(L) == LUA_OK) return LUA_OK;
    lua_settop(L, 1);
    for (;;) {
        int status = load_top(L);
        if (status != LUA_ERRSYNTAX || !ended_early(L) || !read_line(L, "_PROMPT2", ">> ")) return status;
        lua_pushliteral(L, "\n");
        lua_replace(L, 2);
        lua_concat(L, 3);
    }
}

static void print_stack(lua_State *L) {
    int count = lua_gettop(L);
    if (count == 0) return;
    luaL_checkstack(L, LUA_MINSTACK, "too many results to print");
    lua_getglobal(L, "print");
    lua_insert(L, 1);
    if (lua_pcall(L, count, 0, 0) != LUA_OK) fprintf(stderr, "error calling 'print' (%s)\n", lua_tostring(L, -1));
}

void run_prompt(lua_State *L) {
    for (;;) {
        lua_settop(L, 0);
        int status = read_chunk(L);
        if (status == END_OF_INPUT) break;
        lua_insert(L, 1);
        lua_settop(L, 1);
        if (status == LUA_OK) status = call_interruptibly(L, 0, LUA_MULTRET);
        if (succeeded(L, status, NULL)) print_stack(L);
    }
    putchar('\n');
    fflush(stdout);
}
