// Runs the `main` of a module, with a small `printf`. Any further modules join the first, and their `main` runs instead.
//
//     fettle compile examples/hello.fet --target wasm32 --emit wasm -o hello.wasm
//     node examples/wasm/run.mjs hello.wasm

import { readFileSync } from "node:fs";
import { Program } from "./fettle.mjs";

const [first, ...others] = process.argv.slice(2);
if (!first) {
    console.error("usage: node run.mjs MODULE.wasm...");
    process.exit(2);
}

/** An address is an i64, and so arrives as a BigInt. */
function text(address) {
    const bytes = new Uint8Array(program.view.buffer, Number(address));
    return new TextDecoder().decode(bytes.subarray(0, bytes.indexOf(0)));
}

/** A variadic function gets the address of its other arguments, which take eight bytes each. */
function printf(format, rest) {
    const next = () => Number((rest += 8n) - 8n);
    const conversions = {
        d: () => program.view.getInt32(next(), true),
        ld: () => program.view.getBigInt64(next(), true),
        f: (digits = 6) => program.view.getFloat64(next(), true).toFixed(digits),
        s: () => text(program.view.getBigUint64(next(), true)),
        "%": () => "%",
    };
    const convert = (_, width, digits, kind) => `${conversions[kind](digits)}`.padStart(width);
    const output = text(format).replace(/%(\d*)(?:\.(\d+))?l?(ld|[dfs%])/g, convert);
    process.stdout.write(output);
    return Buffer.byteLength(output);
}

const program = new Program(readFileSync(first), { printf });
program.names.__wasm_call_ctors?.();
for (const file of others) {
    delete program.names.__wasm_call_ctors;
    program.add(readFileSync(file));
    program.names.__wasm_call_ctors?.();
}
process.exitCode = program.call("main", 0, 0n);
