// What the parts of the `fettle-lua` command share.
#ifndef FETTLE_LUA_COMMAND_H
#define FETTLE_LUA_COMMAND_H

#include <stdbool.h>

#include "fettle_lua.h"
#include "lua.h"

// An option that acts on the state: 'e', 'l' or 'W'.
typedef struct {
    char letter;
    const char *argument;
} Action;

typedef struct {
    int argc;
    char **argv;
    const char *program;
    // In the order in which they were given.
    Action *actions;
    int action_count;
    // The script's index in `argv`, or 0.
    int script;
    bool script_is_stdin;
    bool has_statement;
    bool is_interactive;
    bool shows_version;
    bool ignores_environment;
    bool shows_statistics;
    fettle_lua_mode mode;
} Options;

// Fails, having said why, if the command line is wrong. The caller frees `actions` either way.
bool parse_options(Options *options, int argc, char **argv);

// As `lua_pcall`, but an error gets a traceback, and Ctrl-C raises one.
int call_interruptibly(lua_State *L, int arguments, int results);

// Unless `status` is `LUA_OK`, pops the error and prints it, after `program` if there is one.
bool succeeded(lua_State *L, int status, const char *program);

// Reads statements from standard input and runs them, until it ends.
void run_prompt(lua_State *L);

#endif
