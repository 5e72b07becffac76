// Reads and writes Lua values, and tracks where each slot's value is.
#include "ir.h"

int luaJ_only_tag(Kinds kinds) {
    if (kinds == 0 || (kinds & (kinds - 1))) return UNKNOWN;
    const int tag = __builtin_ctzll(kinds);
    return novariant(tag) >= LUA_TSTRING && tag != LUA_VLCF ? ctb(tag) : tag;
}

static bool has_bits(int tag) {
    return novariant(tag) > LUA_TBOOLEAN;
}

LuaValue luaJ_typed(int tag, fettle_value bits) {
    return (LuaValue){.tag = tag, .bits = bits, .expected = KIND(tag)};
}

LuaValue luaJ_constant(Translator *t, const TValue *constant) {
    const int tag = rawtt(constant);
    if (!has_bits(tag)) return luaJ_typed(tag, I64(0));
    return luaJ_typed(tag, tag == FLOAT ? EMIT(f64, fltvalue(constant)) : I64(val_(constant).i));
}

static Memory tag_memory(const LuaValue *value) {
    return value->is_in_table ? TABLE_TAGS : STACK;
}

static Memory bits_memory(const LuaValue *value) {
    return value->is_in_table ? TABLE_BITS : STACK;
}

static fettle_value load_bits(Translator *t, const LuaValue *value, int tag) {
    if (!has_bits(tag)) return I64(0);
    return load(t, bits_memory(value), tag == FLOAT ? FETTLE_F64 : FETTLE_I64, value->base, value->offset);
}

// --- Slots ------------------------------------------------------------------------------------------------------

static LuaValue in_slot(Translator *t, int slot) {
    return (LuaValue){
        .tag = UNKNOWN, .base = EMIT(get, t->func), .offset = slot * (int)sizeof(StackValue), .slot = slot};
}

fettle_value luaJ_slot_address(Translator *t, int slot) {
    return element(t, EMIT(get, t->func), I64(slot), sizeof(StackValue));
}

static fettle_variable variable_of(Translator *t, int slot, int tag) {
    fettle_variable *variable = tag == FLOAT ? &t->floats[slot] : &t->integers[slot];
    if (!variable->id) *variable = fettle_builder_variable(t->builder, tag == FLOAT ? FETTLE_F64 : FETTLE_I64);
    return *variable;
}

fettle_value luaJ_variable(Translator *t, int slot, int tag) {
    return has_bits(tag) ? EMIT(get, variable_of(t, slot, tag)) : I64(0);
}

static void remember(Translator *t, int slot, const LuaValue *value, int place) {
    if (has_bits(value->tag)) EMIT(set, variable_of(t, slot, value->tag), value->bits);
    t->state.slots[slot] = (Slot){value->tag, place};
}

void luaJ_load_slot(Translator *t, int slot, int tag) {
    const LuaValue memory = in_slot(t, slot), value = luaJ_typed(tag, load_bits(t, &memory, tag));
    remember(t, slot, &value, IN_BOTH);
}

void luaJ_flush_slot(Translator *t, int slot) {
    Slot *state = &t->state.slots[slot];
    if (state->place != IN_VARIABLE) return;
    const LuaValue memory = in_slot(t, slot), value = luaJ_typed(state->tag, luaJ_variable(t, slot, state->tag));
    luaJ_store(t, &memory, &value);
    state->place = IN_BOTH;
}

// What stays in memory is stale, but no more so than the interpreter's dead temporaries.
void luaJ_forget_from(Translator *t, int slot) {
    for (; slot < MAX_SLOTS; slot++) t->state.slots[slot] = (Slot){UNKNOWN, IN_MEMORY};
}

LuaValue luaJ_read_slot(Translator *t, int slot, Kinds expected) {
    const Slot state = t->state.slots[slot];
    if (state.tag == UNKNOWN) {
        LuaValue value = in_slot(t, slot);
        value.expected = expected;
        return value;
    }
    if (state.place == IN_MEMORY) luaJ_load_slot(t, slot, state.tag);
    return luaJ_typed(state.tag, luaJ_variable(t, slot, state.tag));
}

LuaValue luaJ_read(Translator *t, Instruction i, Field field) {
    const int index = field == A ? GETARG_A(i) : field == B ? GETARG_B(i) : GETARG_C(i);
    return luaJ_read_slot(t, slot_of(t, index), feedback(t)->operands[field]);
}

LuaValue luaJ_read_after_a(Translator *t, Instruction i, int distance) {
    return luaJ_read_slot(t, slot_of(t, GETARG_A(i) + distance), feedback(t)->operands[distance]);
}

void luaJ_write_slot(Translator *t, int slot, LuaValue value) {
    if (value.tag != UNKNOWN) {
        remember(t, slot, &value, IN_VARIABLE);
        return;
    }
    const LuaValue memory = in_slot(t, slot);
    luaJ_store(t, &memory, &value);
    t->state.slots[slot] = (Slot){UNKNOWN, IN_MEMORY};
}

void luaJ_set_result(Translator *t, Instruction i, LuaValue value) {
    luaJ_write_slot(t, slot_of(t, GETARG_A(i)), value);
}

// --- Upvalues ---------------------------------------------------------------------------------------------------

fettle_value luaJ_upvalue_object(Translator *t, int index) {
    const LuaValue closure = luaJ_read_slot(t, t->frame->func, 0);
    return load(t, OBJECTS, FETTLE_I64, closure.bits, offsetof(LClosure, upvals) + index * sizeof(UpVal *));
}

LuaValue luaJ_upvalue(Translator *t, int index, Kinds expected) {
    return (LuaValue){
        .tag = UNKNOWN, .base = LOAD(OBJECTS, luaJ_upvalue_object(t, index), UpVal, v.p), .expected = expected};
}

// --- Tags -------------------------------------------------------------------------------------------------------

fettle_value luaJ_tag(Translator *t, const LuaValue *value) {
    if (value->tag != UNKNOWN) return I8(value->tag);
    return load(t, tag_memory(value), FETTLE_I8, value->base, value->offset + offsetof(TValue, tt_));
}

fettle_value luaJ_bits(Translator *t, const LuaValue *value) {
    if (value->tag == UNKNOWN) return load_bits(t, value, INTEGER);
    return value->tag == FLOAT ? EMIT(bitcast, FETTLE_I64, value->bits) : value->bits;
}

fettle_value luaJ_has_tag(Translator *t, const LuaValue *value, int tag) {
    // Tables have several tags for nil.
    return tag == NIL ? luaJ_has_type(t, value, LUA_TNIL) : COMPARE(EQ, luaJ_tag(t, value), I8(tag));
}

fettle_value luaJ_has_type(Translator *t, const LuaValue *value, int type) {
    return COMPARE(EQ, EMIT(and, luaJ_tag(t, value), I8(novariant(0xff))), I8(type));
}

void luaJ_handle_only(Translator *t, const LuaValue *value, Kinds kinds) {
    if (value->expected & ~kinds) t->bailout.is_slow_path = true;
}

fettle_value luaJ_narrow(Translator *t, LuaValue *value, int tag) {
    if (value->tag == tag) return value->bits;
    luaJ_handle_only(t, value, KIND(tag));
    luaJ_require(t, luaJ_has_tag(t, value, tag));
    // A known tag that differs has failed the requirement, and what follows never runs.
    const fettle_value never = tag == FLOAT ? EMIT(f64, 0) : I64(0);
    const LuaValue narrowed = luaJ_typed(tag, value->tag == UNKNOWN ? load_bits(t, value, tag) : never);
    if (value->slot) remember(t, value->slot, &narrowed, IN_BOTH);
    *value = narrowed;
    return value->bits;
}

void luaJ_speculate(Translator *t, LuaValue *value) {
    const int tag = luaJ_only_tag(value->expected);
    if (tag != UNKNOWN) luaJ_narrow(t, value, tag);
}

void luaJ_store(Translator *t, const LuaValue *target, const LuaValue *value) {
    const fettle_value tag = luaJ_tag(t, value);
    if (has_bits(value->tag)) {
        const fettle_value bits = value->tag == UNKNOWN ? luaJ_bits(t, value) : value->bits;
        store(t, bits_memory(target), bits, target->base, target->offset);
    }
    store(t, tag_memory(target), tag, target->base, target->offset + offsetof(TValue, tt_));
}
