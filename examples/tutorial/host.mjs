// Runs a module that `tiny --wasm` has made. It supplies what src/value.rs and src/vm.rs do natively.

import { readFileSync } from "node:fs";
import { Program, Thrown } from "../wasm/fettle.mjs";

const [INTEGER_TAG, BOOLEAN_TAG, ERROR_TAG] = [0xfff9n << 48n, 0xfffan << 48n, 0xfffbn << 48n];
const EXCEPTION_TAG = 1n;
/** Little enough that the engine's own stack, which a module cannot see, does not run out first. */
const STACK_BYTES = 1 << 16;

const bits = new BigUint64Array(1);
const floats = new Float64Array(bits.buffer);

const isInteger = (value) => value >> 32n === INTEGER_TAG >> 32n;
const float = (number) => ((floats[0] = number), bits[0]);
const integer = (number) => ((number | 0) === number ? INTEGER_TAG | BigInt(number >>> 0) : float(number));
const boolean = (truth) => BOOLEAN_TAG | BigInt(truth);

function number(value) {
    bits[0] = value;
    return isInteger(value) ? Number(BigInt.asIntN(32, value)) : value < INTEGER_TAG ? floats[0] : undefined;
}

function apply(operator, ...operands) {
    const [left, right] = operands.map((operand) => BigInt.asUintN(64, operand));
    const [a, b, symbol] = [number(left), number(right), "+-*<="[operator]];
    if (a === undefined || b === undefined) {
        return symbol === "=" ? boolean(left === right) : program.throw(EXCEPTION_TAG, ERROR_TAG);
    }
    const result = [a + b, a - b, a * b, a < b, a === b][operator];
    return (typeof result === "boolean" ? boolean : isInteger(left) && isInteger(right) ? integer : float)(result);
}

function show(signed) {
    const value = BigInt.asUintN(64, signed);
    const x = number(value);
    if (x === undefined) {
        return (value < ERROR_TAG ? ["false", "true"] : ["type error", "stack overflow"])[value & 1n];
    }
    if (isInteger(value) || !Number.isFinite(x)) {
        return `${x}`.replace("Infinity", "inf");
    }
    if (x !== 0 && (Math.abs(x) < 1e-4 || Math.abs(x) >= 1e16)) {
        return x.toExponential().replace("+", "");
    }
    return Object.is(x, -0) ? "-0.0" : Number.isInteger(x) ? `${x}.0` : `${x}`;
}

function print(value) {
    console.log(show(value));
    return value;
}

const program = new Program(readFileSync(process.argv[2]), { "tiny.apply": apply, "tiny.print": print });
const vm = program.names["tiny.vm"].value;
program.view.setBigUint64(vm, BigInt(program.names.__stack_pointer.value - STACK_BYTES), true);
try {
    program.call("main", BigInt(vm), 0n, 0n);
} catch (error) {
    console.error(`tiny: ${process.argv[2]}: ${error instanceof Thrown ? `uncaught exception: ${show(error.payload)}` : error}`);
    process.exitCode = 1;
}
