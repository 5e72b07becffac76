// What the parts of the JIT share.
//
// A function starts in stock Lua's interpreter, which only counts (hooks/). Once it is warm, the interpreter
// also records what each instruction meets (observe.c). Then its bytecode is translated on the guess that it
// will meet the same again (translate/), and the engine compiles that (version.c). A wrong guess exits to the
// interpreter, which records the surprise, and a function that keeps exiting gets a new version.
//
// Compiled code keeps Lua's own stack and call frames, and brings them up to date before anything else can look.
// So an error or a yield may drop native frames at any time: the interpreter carries on from the Lua stack.
#ifndef FETTLE_LUA_JIT_H
#define FETTLE_LUA_JIT_H

#include <assert.h>
#include <fettle.h>
#include <fettle_lua.h>
#include <stdatomic.h>

#include <lprefix.h>
#include <lua.h>

#include <ldebug.h>
#include <ldo.h>
#include <lfunc.h>
#include <lgc.h>
#include <lopcodes.h>
#include <lstate.h>
#include <lstring.h>
#include <ltable.h>
#include <lvm.h>

#pragma GCC visibility push(hidden)

// --- Functions and frames ---------------------------------------------------------------------------------------

// How compiled code ended. Unless the function has returned, `L->ci` is the frame with which to go on.
typedef enum {
    RETURNED,
    // The frame is now another function's, which has yet to start.
    TAIL_CALLED,
    // A function has yet to start, and compiled code cannot start it.
    CALLED,
    // The interpreter must execute at least the next instruction.
    EXITED,
} Outcome;

typedef Outcome (*Code)(lua_State *L, CallInfo *ci);

typedef struct Profile Profile;
typedef struct Version Version;

// Every prototype is allocated as one of these.
typedef struct {
    Proto proto;
    // Calls, returns and turns of loops use it up. Once it is negative, the interpreter calls `luaJ_attend`.
    int64_t fuel;
    Code code;
    // There is none until the function is warm.
    Profile *profile;
    bool has_run;
} Routine;

#define routine_of(proto) ((Routine *)(proto))
#define running_routine(ci) routine_of(clLvalue(s2v((ci)->func.p))->p)

// Bits of `callstatus` that Lua leaves free.
#define CIST_RECORDING (1 << 14)
#define CIST_LOCALS_EDITED (1 << 15)

// The lowest address for the native frames of Lua calls. Only frames of C functions use this word otherwise.
#define NATIVE_LIMIT u.c.ctx

// --- Profiles ---------------------------------------------------------------------------------------------------

// A set of value tags.
typedef uint64_t Kinds;

#define KIND(tag) ((Kinds)1 << withvariant(tag))
#define NUMBER_KINDS (KIND(LUA_VNUMINT) | KIND(LUA_VNUMFLT))
#define STRING_KINDS (KIND(LUA_VSHRSTR) | KIND(LUA_VLNGSTR))

// The inline cache of a constant key: where it lies among a table's nodes.
typedef struct {
    enum { POSITION_UNSEEN, POSITION_FIXED, POSITION_VARIES } state;
    int index;
    int log_size;
} Position;

// Longer chains of `__index` tables, and so cycles, are left to Lua.
#define MAX_INHERITANCE 16

typedef struct {
    Position key;
    // That of `__index` in the first metatable.
    Position index;
    // Bit n is set if the key has been found after following `__index` n times.
    uint32_t depths;
    bool was_absent;
    bool was_outside_array;
} Access;

#define MAX_CALLEES 3

typedef struct {
    Profile *callees[MAX_CALLEES];
    lua_CFunction c_function;
    bool had_others;
} Targets;

// What one instruction has met.
typedef struct {
    // Those of registers A, B and C; for calls and `for` loops, of A and the two after it.
    Kinds operands[3];
    // What it loaded, or overwrote in a table.
    Kinds value;
    Access access;
    Targets targets;
    bool has_run;
    // Whether it does things that only Lua's own routines can, so that an exit would not be rare.
    bool needs_slow_path;
} Feedback;

// The target of a backward jump.
typedef struct {
    // The current version that can be entered here, and once that is compiled, its code from here on.
    Version *version;
    Code entry;
    // By the interpreter, since the function's last version was retired.
    int visits;
    Kinds locals[];
} Loop;

#define MAX_REGISTERS 256

typedef struct {
    uint64_t words[MAX_REGISTERS / 64];
} Registers;

typedef struct {
    Feedback feedback;
    // Counts the changes to `feedback`.
    uint32_t revision;
    // How many registers hold local variables. Those above are temporaries.
    int local_count;
    Registers live;
    Loop *loop;
} Site;

// The instructions during which a closure may share a register.
typedef struct {
    int first, last;
} Capture;

// Its address identifies the function in its callers' code, so it lasts as long as their profiles do.
struct Profile {
    // Null once the function has been collected, and then nothing but `references` means anything.
    Proto *proto;
    int references;
    global_State *global;
    Site *sites;
    int site_count;
    Capture *captures;
    // The calls and turns to record before the next version is made.
    int warmup;
    Version *current;
    // All that it has had, the newest first. Any of them may still be running.
    Version *versions;
    int generation;
    bool has_run_compiled;
};

// profile.c

// Null if the function is too large to compile, or memory is short.
Profile *luaJ_profile(lua_State *L, Routine *routine);
void luaJ_release_profile(Profile *profile);

// liveness.c

void luaJ_find_live_registers(const Proto *p, Site *sites);

// observe.c

// Records what the instruction at `pc` is about to meet.
void luaJ_observe(lua_State *L, CallInfo *ci, int pc);

// --- Bytecode (bytecode.c) --------------------------------------------------------------------------------------

// A register if `index` is not negative, and otherwise `constant`.
typedef struct {
    int index;
    TValue constant;
} Operand;

typedef struct {
    // As for `lua_arith`.
    int operation;
    Operand left, right;
} Arithmetic;

bool luaJ_is_binary(OpCode op);
Arithmetic luaJ_decode_binary(const Proto *p, int pc);
// The instruction that follows, unless this one jumps.
int luaJ_next_pc(const Proto *p, int pc);
// Where it may jump, or -1. A test jumps together with the `OP_JMP` after it.
int luaJ_jump_target(const Proto *p, int pc);

// --- Versions (version.c) ---------------------------------------------------------------------------------------

// A call that a version executes: its own, or one that it has inlined.
typedef struct Frame {
    Profile *profile;
    struct Frame *caller;
    int call_pc;
    // The function's slot, counted from that of the version's own function.
    int func;
    int wanted;
    // The rest means something only while the version is translated.
    struct Frame *next;
    struct Label **labels;
    // The last instruction that this pass has come to.
    int progress;
    bool is_refused;
} Frame;

// A stack slot that an exit must write.
typedef struct {
    uint16_t slot;
    uint8_t tag;
} Saved;

// The exit's values are the `lua_State`, and then the bits of each saved slot.
typedef struct {
    const Frame *frame;
    int pc;
    // The site's revision that the code was made from.
    uint32_t revision;
    // Whether the instruction's own guess has failed, and not that of a loop about its variables.
    bool is_instructions_own;
    int saved_count;
    Saved *saved;
} Exit;

// A list of allocations that are freed together.
typedef struct Arena {
    struct Arena *next;
    max_align_t contents[];
} Arena;

struct Version {
    Profile *profile;
    Version *older;
    char chunk[LUA_IDSIZE];
    char name[LUA_IDSIZE + 40];
    fettle_function *function;
    int generation;
    // It is only for loops that had not run when the function's current version was made.
    bool is_supplement;
    bool has_body;
    fettle_function **entries;
    int entry_count;
    Exit *exits;
    int64_t exits_left;
    Arena *frames, *exit_slots;
};

// Each gives null if the engine cannot compile. The function is then interpreted for good.
Code luaJ_compile_function(Profile *profile);
Code luaJ_compile_loop(Profile *profile, int pc);

// Sends later calls to the interpreter, to record for a while.
void luaJ_retire_version(Profile *profile);
void luaJ_free_versions(Profile *profile);
void luaJ_free_arena(Arena *arena);

// exit.c
bool luaJ_take_exit(void *unused, const fettle_function *function, const fettle_taken_exit *taken);

// translate/
fettle_signature *luaJ_code_signature(void);
fettle_body *luaJ_translate(Version *version);
void luaJ_find_library_functions(void);

// --- Running (dispatch.c) ---------------------------------------------------------------------------------------

// Called by the interpreter before the instruction at `savedpc`. After `EXITED`, it reloads `trap` from the frame.
Outcome luaJ_attend(lua_State *L, CallInfo *ci);
Outcome luaJ_not_compiled(lua_State *L, CallInfo *ci);
Outcome luaJ_call(lua_State *L, StkId func, int wanted);
Outcome luaJ_finish_call(lua_State *L, Outcome outcome);
bool luaJ_must_exit(lua_State *L, CallInfo *ci, const Instruction *pc);

// slow.c

// Executes all of the instruction before `savedpc`. Gives whether it jumps, or if it ends the call an `Outcome`.
typedef int (*SlowPath)(lua_State *L, CallInfo *ci, Instruction i);
// Null for `OP_CALL`, and for instructions that need none.
SlowPath luaJ_slow_path(OpCode op);

// hooks/interpreter.c lends these, which lvm.c keeps to itself.
int luaJ_forprep(lua_State *L, StkId ra);
int luaJ_floatforloop(StkId ra);
void luaJ_pushclosure(lua_State *L, Proto *p, UpVal **enclosing, StkId base, StkId ra);

// --- Settings and statistics (control.c) ------------------------------------------------------------------------

typedef struct {
    fettle_lua_mode mode;
    // The fuel of a new function.
    int hot;
    // The calls and turns that are recorded, and the exits that end a first version.
    int warm;
} Settings;

const Settings *luaJ_settings(void);

typedef enum {
    FUNCTIONS_RUN,
    FUNCTIONS_RUN_COMPILED,
    VERSIONS,
    LOOP_ENTRIES,
    OPTIMISED,
    EXITS,
    FUNCTIONS_FREED,
    FAILURES,
    COUNTER_COUNT,
} Counter;

void luaJ_count(Counter counter);

#pragma GCC visibility pop

#endif
