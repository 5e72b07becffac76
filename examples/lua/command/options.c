// The command line.
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"

static const char OPTIONS[] = "Available options are:\n"
                              "  -e stat      run the statement 'stat'\n"
                              "  -i           give a prompt after running 'script'\n"
                              "  -l mod       require 'mod' into the global 'mod'\n"
                              "  -l g=mod     require 'mod' into the global 'g'\n"
                              "  -v           show the version\n"
                              "  -E           ignore Lua's environment variables\n"
                              "  -W           turn warnings on\n"
                              "  --jit mode   compile hot code (on), nothing (off) or every function (always)\n"
                              "  --jit-stats  report what was compiled, at exit\n"
                              "  --           end the options\n"
                              "  -            end the options, and run standard input\n";

static bool refuse(const Options *options, const char *before, const char *word, const char *after) {
    fprintf(stderr, "%s: %s'%s'%s\n", options->program, before, word, after);
    fprintf(stderr, "usage: %s [options] [script [args]]\n%s", options->program, OPTIONS);
    return false;
}

// The value that is attached to the option at `*index`, or else the next word, unless that is an option.
static const char *take_value(const Options *options, int *index, const char *attached) {
    if (attached) return attached;
    const char *next = options->argv[*index + 1];
    if (!next || next[0] == '-') return NULL;
    ++*index;
    return next;
}

static bool choose_mode(Options *options, const char *name) {
    if (strcmp(name, "on") == 0) options->mode = FETTLE_LUA_ON;
    else if (strcmp(name, "off") == 0) options->mode = FETTLE_LUA_OFF;
    else if (strcmp(name, "always") == 0) options->mode = FETTLE_LUA_ALWAYS;
    else return refuse(options, "'--jit' takes on, off or always, not ", name, "");
    return true;
}

static bool parse_option(Options *options, int *index) {
    const char *word = options->argv[*index];
    if (word[1] == 'e' || word[1] == 'l') {
        const char *value = take_value(options, index, word[2] ? word + 2 : NULL);
        if (!value) return refuse(options, "", word, " needs argument");
        options->actions[options->action_count++] = (Action){word[1], value};
        options->has_statement |= word[1] == 'e';
    } else if (strcmp(word, "--jit") == 0 || strncmp(word, "--jit=", 6) == 0) {
        const char *value = take_value(options, index, word[5] ? word + 6 : NULL);
        return value ? choose_mode(options, value) : refuse(options, "", word, " needs argument");
    } else if (strcmp(word, "--jit-stats") == 0) {
        options->shows_statistics = true;
    } else if (strcmp(word, "-W") == 0) {
        options->actions[options->action_count++] = (Action){'W', NULL};
    } else if (strcmp(word, "-i") == 0) {
        options->is_interactive = options->shows_version = true;
    } else if (strcmp(word, "-v") == 0) {
        options->shows_version = true;
    } else if (strcmp(word, "-E") == 0) {
        options->ignores_environment = true;
    } else {
        return refuse(options, "unrecognized option ", word, "");
    }
    return true;
}

bool parse_options(Options *options, int argc, char **argv) {
    *options = (Options){.argc = argc, .argv = argv, .mode = FETTLE_LUA_ON};
    options->program = argc > 0 && argv[0][0] ? argv[0] : "fettle-lua";
    options->actions = calloc((size_t)argc + 1, sizeof(Action));
    if (!options->actions) {
        perror(options->program);
        return false;
    }
    for (int index = 1; index < argc; index++) {
        const char *word = argv[index];
        if (strcmp(word, "--") == 0) {
            options->script = index + 1 < argc ? index + 1 : 0;
            break;
        }
        if (word[0] != '-' || word[1] == '\0') {
            options->script = index;
            options->script_is_stdin = word[0] == '-';
            break;
        }
        if (!parse_option(options, &index)) return false;
    }
    return true;
}
