// Finds the registers whose values matter at each instruction, so that compiled code need not store the others.
//
// A variable matters throughout its scope, read or not: the debug library and the collector can see it.
#include "jit.h"

#define TO_THE_END MAX_REGISTERS

static void mark(Registers *set, int first, int count, bool is_live) {
    for (int index = first; index < first + count && index < MAX_REGISTERS; index++) {
        const uint64_t bit = (uint64_t)1 << index % 64;
        set->words[index / 64] = is_live ? set->words[index / 64] | bit : set->words[index / 64] & ~bit;
    }
}

// A field that is 0 for an open list, and otherwise `count + bias`.
static int list_length(int field, int bias) {
    return field == 0 ? TO_THE_END : field - bias;
}

// Only those that it is sure to write.
static void remove_written(Registers *set, Instruction i) {
    const int a = GETARG_A(i);
    switch (GET_OPCODE(i)) {
    case OP_LOADNIL: mark(set, a, GETARG_B(i) + 1, false); break;
    case OP_SELF: mark(set, a, 2, false); break;
    case OP_CALL: mark(set, a, TO_THE_END, false); break;
    case OP_VARARG: mark(set, a, list_length(GETARG_C(i), 1), false); break;
    case OP_TFORCALL: mark(set, a + 4, TO_THE_END, false); break;
    case OP_FORPREP: mark(set, a + 3, 1, false); break;
    case OP_TESTSET:
    case OP_FORLOOP:
    case OP_TFORLOOP:
    case OP_VARARGPREP: break;
    default: mark(set, a, testAMode(GET_OPCODE(i)) != 0, false); break;
    }
}

// How many it reads from register A on.
static int reads_from_a(Instruction i) {
    const OpCode op = GET_OPCODE(i);
    switch (op) {
    case OP_SETUPVAL:
    case OP_SETTABLE:
    case OP_SETI:
    case OP_SETFIELD:
    case OP_TBC:
    case OP_RETURN1: return 1;
    case OP_CONCAT:
    case OP_CALL:
    case OP_TAILCALL: return list_length(GETARG_B(i), 0);
    case OP_RETURN: return list_length(GETARG_B(i), 1);
    case OP_SETLIST: return list_length(GETARG_B(i), -1);
    case OP_FORPREP:
    case OP_FORLOOP: return 3;
    case OP_TFORPREP:
    case OP_TFORCALL: return 4;
    case OP_TFORLOOP: return 5;
    // The variables that it closes are out of scope already.
    case OP_CLOSE: return TO_THE_END;
    default: return testTMode(op) && op != OP_TESTSET;
    }
}

static void add_read(Registers *set, Instruction i) {
    const OpCode op = GET_OPCODE(i);
    const bool reads_b = op == OP_MOVE || (op >= OP_GETTABLE && op <= OP_GETFIELD) || op == OP_SETTABLE ||
                         op == OP_SELF || luaJ_is_binary(op) || (op >= OP_UNM && op <= OP_LEN) ||
                         (op >= OP_EQ && op <= OP_LE) || op == OP_TESTSET;
    const bool has_rk = (op >= OP_SETTABUP && op <= OP_SETFIELD) || op == OP_SELF;
    const bool reads_c = op == OP_GETTABLE || (op >= OP_ADD && op <= OP_SHR) || (has_rk && !GETARG_k(i));
    mark(set, GETARG_A(i), reads_from_a(i), true);
    if (reads_b) mark(set, GETARG_B(i), 1, true);
    if (reads_c) mark(set, GETARG_C(i), 1, true);
}

// Gives whether that added any.
static bool add_all(Registers *set, const Registers *more) {
    uint64_t added = 0;
    for (int n = 0; n < MAX_REGISTERS / 64; n++) {
        added |= more->words[n] & ~set->words[n];
        set->words[n] |= more->words[n];
    }
    return added != 0;
}

void luaJ_find_live_registers(const Proto *p, Site *sites) {
    for (bool has_changed = true; has_changed;) {
        has_changed = false;
        for (int pc = p->sizecode - 1; pc >= 0; pc--) {
            const OpCode op = GET_OPCODE(p->code[pc]);
            const int next = luaJ_next_pc(p, pc), target = luaJ_jump_target(p, pc);
            Registers live = {0};
            if (op != OP_JMP && !(op >= OP_RETURN && op <= OP_RETURN1) && next < p->sizecode) live = sites[next].live;
            if (target >= 0) {
                Registers at_target = sites[target].live;
                // Going round again sets the loop's variable.
                if (op == OP_FORLOOP) mark(&at_target, GETARG_A(p->code[pc]) + 3, 1, false);
                add_all(&live, &at_target);
            }
            remove_written(&live, p->code[pc]);
            add_read(&live, p->code[pc]);
            mark(&live, 0, sites[pc].local_count, true);
            has_changed |= add_all(&sites[pc].live, &live) && sites[pc].loop;
        }
    }
}
