// Runs a driver that was built with FREESTANDING, by either compiler. Only clang's addresses are not BigInts.

import { readFileSync } from "node:fs";

function text(address) {
    const bytes = new Uint8Array(exports.memory.buffer, Number(address));
    return new TextDecoder().decode(bytes.subarray(0, bytes.indexOf(0)));
}

function cpu_nanoseconds() {
    const { user, system } = process.threadCpuUsage();
    return BigInt(user + system) * 1000n;
}

function report(name, sum, started) {
    console.error(`{"run_ns": ${cpu_nanoseconds() - started}}`);
    console.log(`${text(name)} ${BigInt.asUintN(64, sum).toString(16).padStart(16, "0")}`);
}

function fail(what) {
    throw new Error(`failed: ${text(what)}`);
}

const module = new WebAssembly.Module(readFileSync(process.argv[2]));
const { exports } = new WebAssembly.Instance(module, { env: { cpu_nanoseconds, report, fail } });
process.exitCode = exports.__main_argc_argv ? exports.__main_argc_argv(0, 0) : exports.main(0, 0n);
