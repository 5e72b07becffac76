// Hosts the modules that Fettle makes, in Node or in a browser. docs/wasm.md describes what they import and export.

const PAGE_BYTES = 65536;

/** A `trap` instruction, or a division by zero. */
export class Trap extends Error {
    constructor(code, line, column) {
        super(`trap ${code} at ${line}:${column}`);
        Object.assign(this, { code, line, column });
    }
}

/** An exception that no landing pad caught. */
export class Thrown extends Error {
    constructor(tag, payload) {
        super(`uncaught exception with tag ${tag} and payload ${payload}`);
        Object.assign(this, { tag, payload });
    }
}

/** A module that has its own memory and table, and those that have joined it. */
export class Program {
    #instances = [];
    #free;

    /** `host` has what the modules leave undefined. */
    constructor(bytes, host = {}) {
        /** By name, all that the host and the modules define. */
        this.names = { __proto__: null, ...host };
        this.#instantiate(new WebAssembly.Module(bytes), {});
        this.names.__fettle_exception ??= new WebAssembly.Tag({ parameters: ["i64", "i64"] });
        this.#free = this.names.__heap_base.value;
    }

    /** Adds a module that was compiled to import its memory. It can use every name so far. */
    add(bytes) {
        const module = new WebAssembly.Module(bytes);
        const [size, alignment, functions] = needs(module);
        this.#instantiate(module, {
            __memory_base: this.allocate(size, 2 ** alignment),
            __table_base: this.names.__indirect_function_table.grow(functions),
        });
    }

    /** The address of new memory, which is never freed. */
    allocate(size, align = 16) {
        const address = Math.ceil(this.#free / align) * align;
        this.#free = address + size;
        const { memory } = this.names;
        memory.grow(Math.max(0, Math.ceil((this.#free - memory.buffer.byteLength) / PAGE_BYTES)));
        return address;
    }

    /** A view of the memory, which lasts until that grows. */
    get view() {
        return new DataView(this.names.memory.buffer);
    }

    /** Calls a function, and leaves the program fit for another call even if this one does not return. */
    call(name, ...args) {
        const stackPointer = this.names.__stack_pointer.value;
        try {
            return this.names[name](...args);
        } catch (error) {
            this.names.__stack_pointer.value = stackPointer;
            throw this.#explain(error);
        }
    }

    /** Throws into the program, from a function of the host's. */
    throw(tag, payload) {
        throw new WebAssembly.Exception(this.names.__fettle_exception, [tag, payload]);
    }

    #instantiate(module, bases) {
        const env = { __proto__: this.names, ...bases };
        for (const { name, kind } of WebAssembly.Module.imports(module)) {
            // A function that a module never calls by name is imported as an address.
            if (kind === "global" && typeof env[name] === "function") {
                env[name] = this.names.__indirect_function_table.grow(1, env[name]);
            }
        }
        const { exports } = new WebAssembly.Instance(module, { env });
        this.#instances.push(exports);
        Object.assign(this.names, exports);
    }

    #explain(error) {
        const tag = this.names.__fettle_exception;
        if (error instanceof WebAssembly.Exception && error.is(tag)) {
            return new Thrown(error.getArg(tag, 0), error.getArg(tag, 1));
        }
        const trapped = this.#instances.find((exports) => exports.__fettle_trap_code.value !== 0);
        if (!trapped) {
            return error;
        }
        const [code, position] = [trapped.__fettle_trap_code.value, trapped.__fettle_trap_position.value];
        trapped.__fettle_trap_code.value = 0;
        return new Trap(code, Number(position & 0xffffffffn), Number(BigInt.asUintN(32, position >> 32n)));
    }
}

/** The bytes of memory that a module needs, the logarithm of their alignment, and its entries in the table. */
function needs(module) {
    const [section] = WebAssembly.Module.customSections(module, "dylink.0");
    if (!section) {
        throw new Error("the module has its own memory; compile it with --import-memory");
    }
    const numbers = [];
    let [number, weight] = [0, 1];
    for (const byte of new Uint8Array(section)) {
        number += (byte & 0x7f) * weight;
        weight *= 0x80;
        if (byte < 0x80) {
            numbers.push(number);
            [number, weight] = [0, 1];
        }
    }
    // The first two are the subsection's kind and size.
    return numbers.slice(2);
}
