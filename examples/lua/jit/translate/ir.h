// Short forms of the builder's calls.
#ifndef FETTLE_LUA_IR_H
#define FETTLE_LUA_IR_H

#include <stddef.h>

#include "translator.h"

// An instruction by its name in fettle.h: `EMIT(add, a, b)`. Like the next few, it expects a `t`.
#define EMIT(name, ...) fettle_build_##name(t->builder, __VA_ARGS__)
#define COMPARE(condition, a, b) EMIT(icmp, FETTLE_ICMP_##condition, a, b)

#define I8(number) EMIT(int, FETTLE_I8, number)
#define I32(number) EMIT(int, FETTLE_I32, number)
#define I64(number) EMIT(int, FETTLE_I64, (int64_t)(number))
#define ADDRESS(pointer) I64((intptr_t)(pointer))

// A field of one of Lua's structs, as an integer of the field's size.
#define FIELD_TYPE(Struct, field) integer_type(sizeof(((Struct *)0)->field)) // NOLINT(bugprone-sizeof-expression)
#define LOAD(memory, base, Struct, field) load(t, memory, FIELD_TYPE(Struct, field), base, offsetof(Struct, field))
#define STORE(memory, base, Struct, field, value) store(t, memory, value, base, offsetof(Struct, field))

// Calls an address. The result's type is 0 for none.
#define CALL(result, callee, ...)                                                                                      \
    call_address(t, result, callee, (fettle_value[]){__VA_ARGS__},                                                     \
                 sizeof((fettle_value[]){__VA_ARGS__}) / sizeof(fettle_value))

static inline fettle_type integer_type(size_t size) {
    return size == 1 ? FETTLE_I8 : size == 2 ? FETTLE_I16 : size == 4 ? FETTLE_I32 : FETTLE_I64;
}

static inline fettle_address address(Memory memory, fettle_value base, size_t offset) {
    return (fettle_address){
        .size = sizeof(fettle_address), .base = base, .offset = (int32_t)offset, .alias_class = memory};
}

static inline fettle_value load(Translator *t, Memory memory, fettle_type type, fettle_value base, size_t offset) {
    const fettle_address from = address(memory, base, offset);
    return EMIT(load_at, type, &from);
}

static inline void store(Translator *t, Memory memory, fettle_value value, fettle_value base, size_t offset) {
    const fettle_address to = address(memory, base, offset);
    EMIT(store_at, value, &to);
}

static inline fettle_value widen(Translator *t, fettle_value narrow) {
    return EMIT(zext, FETTLE_I64, narrow);
}

// `base + index * size`.
static inline fettle_value element(Translator *t, fettle_value base, fettle_value index, size_t size) {
    return EMIT(add, base, EMIT(mul, index, I64(size)));
}

static inline fettle_value call_address(Translator *t, fettle_type result, fettle_value callee,
                                        const fettle_value *arguments, size_t count) {
    fettle_type types[4];
    for (size_t n = 0; n < count; n++) types[n] = fettle_builder_type_of(t->builder, arguments[n]);
    fettle_signature *signature = fettle_signature_new(types, count, &result, result != 0);
    const fettle_value value = EMIT(call, callee, signature, arguments, count);
    fettle_signature_free(signature);
    return value;
}

static inline fettle_block new_block(Translator *t) {
    return fettle_builder_block(t->builder);
}

static inline fettle_block cold_block(Translator *t) {
    const fettle_block block = new_block(t);
    fettle_builder_set_cold(t->builder, block);
    return block;
}

static inline fettle_value parameter(Translator *t, fettle_block block, fettle_type type) {
    return fettle_builder_block_param(t->builder, block, type);
}

static inline fettle_block passing(Translator *t, fettle_block block, fettle_value argument) {
    return fettle_builder_target(t->builder, block, &argument, 1);
}

static inline void switch_to(Translator *t, fettle_block block) {
    fettle_builder_switch_to(t->builder, block);
}

static inline void continue_in(Translator *t, fettle_block block) {
    EMIT(jump, block);
    switch_to(t, block);
}

static inline bool is_reachable(Translator *t) {
    return !fettle_builder_is_terminated(t->builder);
}

// Each goes on in a new block if it does not leave for `target`.
static inline void leave_if(Translator *t, fettle_value condition, fettle_block target) {
    const fettle_block next = new_block(t);
    EMIT(branch, condition, target, next);
    switch_to(t, next);
}

static inline void leave_unless(Translator *t, fettle_value condition, fettle_block target) {
    const fettle_block next = new_block(t);
    EMIT(branch, condition, next, target);
    switch_to(t, next);
}

// What is built between this and `continue_in` of its result runs only if `condition` holds, which is seldom.
static inline fettle_block if_rarely(Translator *t, fettle_value condition) {
    const fettle_block rare = cold_block(t), after = new_block(t);
    EMIT(branch, condition, rare, after);
    switch_to(t, rare);
    return after;
}

static inline void end_with(Translator *t, fettle_value outcome) {
    EMIT(ret, &outcome, 1);
}

// A signal handler may set a hook at any time.
static inline fettle_value load_hook_mask(Translator *t) {
    fettle_address mask = address(THREAD, t->L, offsetof(lua_State, hookmask));
    mask.is_volatile = true;
    return EMIT(load_at, FETTLE_I32, &mask);
}

#endif
