// Lets a test under Wine run a tool of the machine below, as it would run one on Windows: `NAME.exe`, a copy of this
// program, runs `NAME`. Wine itself can start such a tool, but can neither wait for it nor give it a pipe.

#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <windows.h>

typedef long Spawn(char *const *arguments, int wait);
typedef char *UnixName(const wchar_t *path);

enum { STREAMS = 3, FAILED = 127, PATH_LIMIT = 4096 };

static void *wine_function(const char *library, const char *name) {
    return (void *)GetProcAddress(GetModuleHandleA(library), name);
}

/// An argument with its path, such as that of `-IZ:\include`, as the tool must spell it.
static char *translated(const char *argument) {
    char *result = calloc(strlen(argument) + PATH_LIMIT, 1);
    const char *colon = strstr(argument, ":\\");
    if (colon == NULL || colon == argument) {
        sprintf(result, "%s", argument);
    } else {
        const wchar_t drive[] = {(wchar_t)colon[-1], L':', L'\\', 0};
        const char *root = ((UnixName *)wine_function("kernel32", "wine_get_unix_file_name"))(drive);
        sprintf(result, "%.*s%s%s", (int)(colon - 1 - argument), argument, root, colon + 1);
    }
    for (char *slash = result; (slash = strchr(slash, '\\')) != NULL;) {
        *slash = '/';
    }
    return result;
}

static void copy(FILE *from, FILE *to) {
    if (from == NULL || to == NULL) {
        exit(FAILED);
    }
    _setmode(_fileno(from), _O_BINARY);
    _setmode(_fileno(to), _O_BINARY);
    for (int byte; (byte = getc(from)) != EOF && putc(byte, to) != EOF;) {
    }
    fclose(from);
    fclose(to);
}

int main(int argc, char **argv) {
    char own[MAX_PATH], folder[MAX_PATH], files[STREAMS][MAX_PATH];
    GetModuleFileNameA(NULL, own, MAX_PATH);
    *strrchr(own, '.') = 0;
    GetTempPathA(MAX_PATH, folder);

    char **command = (char **)calloc((size_t)argc + STREAMS + 4, sizeof *command), **next = command;
    *next++ = "/bin/sh";
    *next++ = "-c";
    *next++ = "exec <\"$0\" >\"$1\" 2>\"$2\"; shift 2; exec \"$@\"";
    for (int stream = 0; stream < STREAMS; stream++) {
        GetTempFileNameA(folder, "io", 0, files[stream]);
        *next++ = translated(files[stream]);
    }
    *next++ = strrchr(own, '\\') + 1;
    int reads_input = 0;
    for (int index = 1; index < argc; index++) {
        reads_input |= strcmp(argv[index], "-") == 0;
        *next++ = translated(argv[index]);
    }
    if (reads_input) {
        copy(stdin, fopen(files[0], "wb"));
    }

    const long status = ((Spawn *)wine_function("ntdll", "__wine_unix_spawnvp"))(command, 1);
    copy(fopen(files[1], "rb"), stdout);
    copy(fopen(files[2], "rb"), stderr);
    for (int stream = 0; stream < STREAMS; stream++) {
        remove(files[stream]);
    }
    return status < 0 ? FAILED : (int)status;
}
