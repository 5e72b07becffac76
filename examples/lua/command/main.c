// The `fettle-lua` command: the standalone interpreter of section 7 of Lua's manual, with a JIT.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "command.h"
#include "lauxlib.h"
#include "lualib.h"

// Calls the chunk that was loaded with this status, or reports why there is none.
static bool run_chunk(lua_State *L, const Options *options, int status) {
    return succeeded(L, status == LUA_OK ? call_interruptibly(L, 0, 0) : status, options->program);
}

static bool run_text(lua_State *L, const Options *options, const char *text, const char *name) {
    return run_chunk(L, options, luaL_loadbuffer(L, text, strlen(text), name));
}

static bool run_initializer(lua_State *L, const Options *options) {
    // Each is also its chunk's name.
    static const char *const variables[] = {"=LUA_INIT" LUA_VERSUFFIX, "=LUA_INIT"};
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const char *value = getenv(variables[i] + 1);
        if (!value) continue;
        if (value[0] == '@') return run_chunk(L, options, luaL_loadfile(L, value + 1));
        return run_text(L, options, value, variables[i]);
    }
    return true;
}

// The request is `global=module`, or a module whose name up to any hyphen is the global's.
static bool require_module(lua_State *L, const Options *options, const char *request) {
    const char *equals = strchr(request, '=');
    const char *global = lua_pushlstring(L, request, strcspn(request, equals ? "=" : "-"));
    lua_getglobal(L, "require");
    lua_pushstring(L, equals ? equals + 1 : request);
    if (!succeeded(L, call_interruptibly(L, 1, 1), options->program)) return false;
    lua_setglobal(L, global);
    lua_pop(L, 1);
    return true;
}

static bool run_action(lua_State *L, const Options *options, Action action) {
    if (action.letter == 'e') return run_text(L, options, action.argument, "=(command line)");
    if (action.letter == 'l') return require_module(L, options, action.argument);
    lua_warning(L, "@on", 0);
    return true;
}

// The script, or with none the program, is at index 0.
static void define_arg(lua_State *L, const Options *options) {
    lua_createtable(L, options->argc - options->script - 1, options->script + 1);
    for (int i = 0; i < options->argc; i++) {
        lua_pushstring(L, options->argv[i]);
        lua_rawseti(L, -2, i - options->script);
    }
    lua_setglobal(L, "arg");
}

// Its arguments come from `arg`, which earlier options may have changed.
static bool run_script(lua_State *L, const Options *options) {
    int status = luaL_loadfile(L, options->script_is_stdin ? NULL : options->argv[options->script]);
    if (status != LUA_OK) return succeeded(L, status, options->program);
    if (lua_getglobal(L, "arg") != LUA_TTABLE) luaL_error(L, "'arg' is not a table");
    int table = lua_gettop(L), count = (int)luaL_len(L, table);
    luaL_checkstack(L, count + 3, "too many arguments to script");
    for (int i = 1; i <= count; i++) lua_rawgeti(L, table, i);
    lua_remove(L, table);
    return succeeded(L, call_interruptibly(L, count, 0), options->program);
}

static void show_version(void) {
    puts(LUA_COPYRIGHT);
    fflush(stdout);
}

static bool run_all(lua_State *L, const Options *options) {
    if (options->shows_version) show_version();
    if (options->ignores_environment) {
        lua_pushboolean(L, true);
        lua_setfield(L, LUA_REGISTRYINDEX, "LUA_NOENV");
    }
    luaL_openlibs(L);
    define_arg(L, options);
    lua_gc(L, LUA_GCRESTART);
    lua_gc(L, LUA_GCGEN, 0, 0);

    if (!options->ignores_environment && !run_initializer(L, options)) return false;
    for (int i = 0; i < options->action_count; i++) {
        if (!run_action(L, options, options->actions[i])) return false;
    }
    if (options->script && !run_script(L, options)) return false;

    bool had_work = options->script || options->has_statement || options->shows_version;
    if (options->is_interactive) {
        run_prompt(L);
    } else if (!had_work && isatty(STDIN_FILENO)) {
        show_version();
        run_prompt(L);
    } else if (!had_work) {
        // As in stock Lua, an error here is reported and leaves the exit status alone.
        run_chunk(L, options, luaL_loadfile(L, NULL));
    }
    return true;
}

static int run_protected(lua_State *L) {
    lua_pushboolean(L, run_all(L, lua_touserdata(L, 1)));
    return 1;
}

static bool run_in_new_state(Options *options) {
    lua_State *L = luaL_newstate();
    if (!L) {
        fprintf(stderr, "%s: cannot create state: not enough memory\n", options->program);
        return false;
    }
    // Opening the libraries makes no garbage.
    lua_gc(L, LUA_GCSTOP);
    lua_pushcfunction(L, run_protected);
    lua_pushlightuserdata(L, options);
    bool is_success = succeeded(L, lua_pcall(L, 1, 1, 0), options->program) && lua_toboolean(L, -1);
    lua_close(L);
    return is_success;
}

static void show_statistics(void) {
    fettle_lua_print_statistics(stderr);
}

int main(int argc, char **argv) {
    Options options;
    bool is_success = parse_options(&options, argc, argv);
    if (is_success) {
        fettle_lua_set_mode(options.mode);
        // A script may end by `os.exit`.
        if (options.shows_statistics) atexit(show_statistics);
        is_success = run_in_new_state(&options);
    }
    free(options.actions);
    return is_success ? EXIT_SUCCESS : EXIT_FAILURE;
}
