// Translates a function's bytecode to Fettle's IR.
//
// The translator walks the bytecode in order with a `State`: for each stack slot, its tag if that is known, and
// whether its value is in memory, in an IR variable, or in both. Numbers thus stay unboxed until something else may
// read the stack. Where paths meet, a `Label` holds the state that all of them must arrive in. An edge that cannot
// conform widens the label, which makes the pass void, and the next pass starts from the wider labels.
//
// An instruction is written as one fast path, with `luaJ_require` for each of its conditions, and with no effect
// before the last. What happens when one fails is decided afterwards, from the feedback: if that should be rare, an
// exit to the interpreter; otherwise a call of the instruction's slow path.
#ifndef FETTLE_LUA_TRANSLATOR_H
#define FETTLE_LUA_TRANSLATOR_H

#include <setjmp.h>

#include "../jit.h"

#pragma GCC visibility push(hidden)

// Slot 0 is the function, and its registers follow. Inlined frames lie where Lua would put them.
#define MAX_SLOTS 320

#define UNKNOWN 0xff

// Tags as they are in a value.
enum {
    NIL = LUA_VNIL,
    FALSE = LUA_VFALSE,
    TRUE = LUA_VTRUE,
    INTEGER = LUA_VNUMINT,
    FLOAT = LUA_VNUMFLT,
    SHORT_STRING = ctb(LUA_VSHRSTR),
    TABLE = ctb(LUA_VTABLE),
    LUA_FUNCTION = ctb(LUA_VLCL),
    C_FUNCTION = LUA_VLCF,
};

// A value of unknown tag is always in memory.
enum { IN_MEMORY, IN_BOTH, IN_VARIABLE };

typedef struct {
    uint8_t tag, place;
} Slot;

typedef struct {
    // After an instruction that leaves an open list of values, the slot past its end if that is known. Else -1.
    int top;
    // Whether Lua's routines have run since the frame's trap was last tested.
    bool must_test_trap;
    Slot slots[MAX_SLOTS];
} State;

typedef struct Label {
    // The pass that `block` belongs to.
    int pass;
    fettle_block block;
    int top;
    Slot slots[];
} Label;

// Memory of one class is never accessed as another.
typedef enum {
    // Stack slots, and so upvalues.
    STACK = 1,
    TABLE_TAGS,
    TABLE_BITS,
    // The headers and keys of tables, and all other objects.
    OBJECTS,
    // `lua_State` and `CallInfo`.
    THREAD,
} Memory;

// A value of known tag has `bits`, an `f64` for a float. Any other is the `TValue` at `base + offset`.
typedef struct {
    fettle_value bits, base;
    int tag;
    int offset;
    bool is_in_table;
    // The slot that it was read from, or 0.
    int slot;
    // The kinds that it has had. There are none if the instruction has not run.
    Kinds expected;
} LuaValue;

// Where the current instruction goes when a requirement fails.
typedef struct {
    fettle_block block;
    bool is_slow_path;
} Bailout;

typedef struct {
    Version *version;
    // Whether instructions that have never run get code, and not an exit.
    bool compiles_everything;
    Arena *scratch;
    jmp_buf out_of_memory;
    Frame *frames;
    int inlined_size;
    int exit_count, exit_capacity;

    int pass, widening_passes;
    bool is_void, has_widened;
    fettle_builder *builder;
    fettle_value L, ci;
    // The address of slot 0.
    fettle_variable func;
    fettle_variable integers[MAX_SLOTS], floats[MAX_SLOTS];

    Frame *frame;
    int pc;
    State state;
    Bailout bailout;
} Translator;

static inline const Proto *proto(const Translator *t) {
    return t->frame->profile->proto;
}

static inline const Feedback *feedback(const Translator *t) {
    return &t->frame->profile->sites[t->pc].feedback;
}

static inline int slot_of(const Translator *t, int index) {
    return t->frame->func + 1 + index;
}

static inline int slot_count(const Frame *frame) {
    return frame->func + 1 + frame->profile->proto->maxstacksize;
}

// translate.c

void *luaJ_allocate(Translator *t, Arena **arena, size_t size);
Frame *luaJ_new_frame(Translator *t, Frame frame);
void luaJ_translate_frame(Translator *t, Frame *frame);

// values.c

// The one tag of `kinds`, or `UNKNOWN`.
int luaJ_only_tag(Kinds kinds);
LuaValue luaJ_typed(int tag, fettle_value bits);
LuaValue luaJ_constant(Translator *t, const TValue *constant);
LuaValue luaJ_read_slot(Translator *t, int slot, Kinds expected);
// The register in field A, B or C, or for calls and loops that many after A. It gets that field's feedback.
typedef enum { A, B, C } Field;
LuaValue luaJ_read(Translator *t, Instruction i, Field field);
LuaValue luaJ_read_after_a(Translator *t, Instruction i, int distance);
LuaValue luaJ_upvalue(Translator *t, int index, Kinds expected);
fettle_value luaJ_upvalue_object(Translator *t, int index);

fettle_value luaJ_tag(Translator *t, const LuaValue *value);
// As an `i64`, whatever the tag.
fettle_value luaJ_bits(Translator *t, const LuaValue *value);
fettle_value luaJ_has_tag(Translator *t, const LuaValue *value, int tag);
// Whether it has this basic type, such as `LUA_TSTRING`.
fettle_value luaJ_has_type(Translator *t, const LuaValue *value, int type);
// Says that the fast path handles only these kinds.
void luaJ_handle_only(Translator *t, const LuaValue *value, Kinds kinds);
// Requires the tag, and gives the bits.
fettle_value luaJ_narrow(Translator *t, LuaValue *value, int tag);
// Narrows a value that has only ever had one tag.
void luaJ_speculate(Translator *t, LuaValue *value);

// Writes `value` to where the unknown `target` lies.
void luaJ_store(Translator *t, const LuaValue *target, const LuaValue *value);
void luaJ_write_slot(Translator *t, int slot, LuaValue value);
// Writes register A.
void luaJ_set_result(Translator *t, Instruction i, LuaValue value);
fettle_value luaJ_slot_address(Translator *t, int slot);
fettle_value luaJ_variable(Translator *t, int slot, int tag);
void luaJ_load_slot(Translator *t, int slot, int tag);
void luaJ_flush_slot(Translator *t, int slot);
void luaJ_forget_from(Translator *t, int slot);

// flow.c

fettle_block luaJ_bailout(Translator *t);
void luaJ_require(Translator *t, fettle_value condition);
// Ends an instruction that has no fast path.
void luaJ_take_slow_path(Translator *t);
// Fills the bailout, if it was used. `before` is the state in which the instruction began.
void luaJ_finish_instruction(Translator *t, const State *before);
void luaJ_exit(Translator *t, int pc, bool is_instructions_own);

// Makes the stack and `savedpc` right for Lua's routines, and afterwards notes what they may have changed.
void luaJ_before_lua(Translator *t);
void luaJ_after_lua(Translator *t, int first_changed_slot);
// Readies the state for the instruction at `pc`: dead registers are dropped, and captured ones are in memory.
void luaJ_arrive(Translator *t, int pc);

void luaJ_jump(Translator *t, int pc);
// Goes to the instruction's jump target if `condition` holds, and otherwise to the next.
void luaJ_branch(Translator *t, fettle_value condition);
// Goes on at the label of `t->pc`.
void luaJ_open_label(Translator *t);

// One for each family of instructions.

void luaJ_translate_binary(Translator *t, Instruction i);
void luaJ_translate_unary(Translator *t, Instruction i);
void luaJ_translate_order(Translator *t, Instruction i);
void luaJ_translate_equality(Translator *t, Instruction i);
void luaJ_translate_truth(Translator *t, Instruction i);
void luaJ_translate_get(Translator *t, Instruction i);
void luaJ_translate_set(Translator *t, Instruction i);
void luaJ_translate_set_upvalue(Translator *t, Instruction i);
void luaJ_translate_length(Translator *t, Instruction i);
void luaJ_translate_loop(Translator *t, Instruction i);
void luaJ_translate_call(Translator *t, Instruction i);
void luaJ_translate_return(Translator *t, Instruction i);
void luaJ_require_nothing_to_close(Translator *t, int slot);

// arithmetic.c

static inline bool may_be(const LuaValue *value, Kinds kinds) {
    return value->expected == 0 || (value->expected & kinds);
}

static inline bool is_only(const LuaValue *value, Kinds kinds) {
    return value->expected && !(value->expected & ~kinds);
}

// Requires a number. With `is_exact`, also that the conversion does not round it.
fettle_value luaJ_as_float(Translator *t, LuaValue *value, bool is_exact);
void luaJ_compare_numbers(Translator *t, Instruction i, LuaValue *left, LuaValue *right);

// conditions.c

// Jumps or goes on, as the test `i` does when its condition has this value.
void luaJ_finish_test(Translator *t, Instruction i, fettle_value holds);

// tables.c

// Requires that a table has no metamethod for `event`, as far as Lua's cache of absent ones knows.
void luaJ_require_no_metamethod(Translator *t, fettle_value table, TMS event);

// calls.c and library.c

typedef struct {
    // The callee's slot, where its results go too.
    int func;
    // -1 if only `L->top` tells.
    int argument_count;
    int wanted;
    // The function and its first two arguments.
    LuaValue values[3];
    // Whether those have yet to be put in their slots, as for an iterator.
    bool copies_values;
} Call;

// The slow path of `OP_CALL`.
void luaJ_call_any(Translator *t);
// Ends a call that needed no frame.
void luaJ_deliver(Translator *t, int func, int wanted, const LuaValue *results, int count);
// Does in line what the standard function does, if it is one of those that can be.
bool luaJ_translate_library_call(Translator *t, Call *call);
// Requires a string.
fettle_value luaJ_string_length(Translator *t, const LuaValue *value);

#pragma GCC visibility pop

#endif
