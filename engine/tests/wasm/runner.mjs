// Serves oracle.rs. A request is a line of JSON with modules in hexadecimal and names to call. Its answer is a line
// of outcomes, with tabs between.

import { createInterface } from "node:readline";
import { Program, Thrown, Trap } from "../../../examples/wasm/fettle.mjs";

const unsigned = (number) => BigInt.asUintN(64, number);

function outcome(program, name) {
    try {
        const result = program.call(name);
        return result === undefined ? "nothing" : `${unsigned(result)}`;
    } catch (error) {
        if (error instanceof Trap) {
            return error.message;
        }
        return error instanceof Thrown ? `exception ${unsigned(error.tag)} with ${unsigned(error.payload)}` : `${error}`;
    }
}

function serve([modules, names]) {
    const [first, ...others] = modules.map((digits) => Buffer.from(digits, "hex"));
    const program = new Program(first, {
        host_sum: (a, b) => a + b,
        host_throw: (tag, payload) => program.throw(tag, payload),
        host_address: 0x1234,
    });
    for (const bytes of others) {
        // Whatever comes next in the memory is neither aligned nor zero.
        const start = program.allocate(4097);
        new Uint8Array(program.view.buffer, start).fill(0xa5);
        program.add(bytes);
    }
    const stackPointer = program.names.__stack_pointer.value;
    const isBalanced = () => program.names.__stack_pointer.value === stackPointer;
    return names.map((name) => outcome(program, name) + (isBalanced() ? "" : ", and the stack pointer has moved"));
}

for await (const request of createInterface({ input: process.stdin })) {
    try {
        console.log(serve(JSON.parse(request)).join("\t"));
    } catch (error) {
        console.log(`${error}`);
    }
}
