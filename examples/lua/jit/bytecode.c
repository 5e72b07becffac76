// Decodes the instructions that span several words or come in several forms.
#include "jit.h"

bool luaJ_is_binary(OpCode op) {
    return op >= OP_ADDI && op <= OP_SHR;
}

static Operand integer_operand(lua_Integer integer) {
    Operand operand = {.index = -1};
    setivalue(&operand.constant, integer);
    return operand;
}

// The `OP_MMBIN` that follows each operator tells all about it, in three forms and not twenty-six.
Arithmetic luaJ_decode_binary(const Proto *p, int pc) {
    const Instruction i = p->code[pc], fallback = p->code[pc + 1];
    const Operand first = {.index = GETARG_A(fallback)};
    // `x - 0` is coded as `x + 0`, which is not the same for -0.0.
    if (GET_OPCODE(i) == OP_ADDI) return (Arithmetic){LUA_OPADD, first, integer_operand(GETARG_sC(i))};

    const int operation = GETARG_C(fallback) - TM_ADD + LUA_OPADD;
    if (GET_OPCODE(fallback) == OP_MMBIN) return (Arithmetic){operation, first, {.index = GETARG_B(fallback)}};
    const Operand constant = GET_OPCODE(fallback) == OP_MMBINI ? integer_operand(GETARG_sB(fallback))
                                                               : (Operand){-1, p->k[GETARG_B(fallback)]};
    return GETARG_k(fallback) ? (Arithmetic){operation, constant, first} : (Arithmetic){operation, first, constant};
}

int luaJ_next_pc(const Proto *p, int pc) {
    const Instruction i = p->code[pc];
    const OpCode op = GET_OPCODE(i);
    if (op == OP_TFORPREP) return pc + 1 + GETARG_Bx(i);
    const bool skips_one = luaJ_is_binary(op) || testTMode(op) || op == OP_LOADKX || op == OP_LFALSESKIP ||
                           op == OP_NEWTABLE || (op == OP_SETLIST && GETARG_k(i));
    return pc + 1 + skips_one;
}

int luaJ_jump_target(const Proto *p, int pc) {
    const Instruction i = p->code[pc];
    switch (GET_OPCODE(i)) {
    case OP_JMP: return pc + 1 + GETARG_sJ(i);
    case OP_FORPREP: return pc + 2 + GETARG_Bx(i);
    case OP_FORLOOP:
    case OP_TFORLOOP: return pc + 1 - GETARG_Bx(i);
    default: return testTMode(GET_OPCODE(i)) ? pc + 2 + GETARG_sJ(p->code[pc + 1]) : -1;
    }
}
