//! Checked calls, and the traps and exceptions that end them.

use std::cell::RefCell;
use std::ffi::c_void;
use std::ptr;

use fettle::ir::{Position, TrapCode};
use fettle::{Engine, Escape, Function, Thread, Trap};

use crate::convert::{Number, arg};
use crate::error::{Failure, Kind};

/// A [`Thread`], and how its latest checked call ended.
pub(crate) struct Token {
    pub thread: Thread,
    ending: RefCell<Ending>,
}

enum Ending {
    Returned,
    /// The box is what the trap points to.
    Trap(RawTrap, #[expect(dead_code)] Box<Function>),
    Exception(RawException),
}

spelled!(Number<TrapCode>, "fettle_trap_code");
declare!(crate::header::Item::enumeration(
    &[" Why a function trapped."],
    "fettle_trap_code",
    &[
        (
            &[" An integer was divided by zero."],
            "FETTLE_TRAP_DIVISION_BY_ZERO",
            TrapCode::DIVISION_BY_ZERO.number()
        ),
        (&[" Checked arithmetic overflowed."], "FETTLE_TRAP_OVERFLOW", TrapCode::OVERFLOW.number()),
        (
            &[" The stack-limit check failed."],
            "FETTLE_TRAP_STACK_OVERFLOW",
            TrapCode::STACK_OVERFLOW.number()
        ),
        (
            &[" The function cannot be compiled, and has no fallback."],
            "FETTLE_TRAP_NO_CODE",
            TrapCode::NO_CODE.number()
        ),
        (
            &[" The function was called with no pin, in an engine that reclaims code."],
            "FETTLE_TRAP_NOT_PINNED",
            TrapCode::NOT_PINNED.number()
        ),
        (
            &[" The host's callback did not handle a side exit, or the miss of an inline cache."],
            "FETTLE_TRAP_NO_HANDLER",
            TrapCode::NO_HANDLER.number()
        ),
        (
            &[" The first of the 65,536 codes that are the host's to define."],
            "FETTLE_TRAP_USER",
            TrapCode::FIRST_USER
        ),
    ]
));

arg! {
    impl for TrapCode: |raw: Number<TrapCode>, _, _| -> TrapCode {
        let code = TrapCode::from_number(raw.get());
        let own = [
            TrapCode::DIVISION_BY_ZERO,
            TrapCode::OVERFLOW,
            TrapCode::STACK_OVERFLOW,
            TrapCode::NO_CODE,
            TrapCode::NOT_PINNED,
            TrapCode::NO_HANDLER,
        ];
        if own.contains(&code) || code.as_user().is_some() {
            return Ok(code);
        }
        Err(Failure::not_one_of(raw.get(), "fettle_trap_code"))
    }
}

objects! {
    /// The token by which one thread or fiber enters generated code. It may move between threads.
    fettle_thread = Token, fettle_thread_free(thread);
}

structs! {
    /// Why and where a function trapped.
    fettle_trap = RawTrap {
        /// The bytes that this version of the library fills.
        size: usize,
        function: *const Function,
        /// The function's context argument. It is null if the function has none, or has no code.
        context: *mut c_void,
        code: Number<TrapCode>,
        /// The position that the builder gave the instruction, or 0.
        line: u32,
        column: u32,
        /// Zero. It keeps later fields out of the padding.
        reserved: u32,
    }

    /// An exception that no landing pad caught.
    fettle_exception = RawException {
        /// The bytes that this version of the library fills.
        size: usize,
        tag: u64,
        payload: u64,
    }
}

impl RawTrap {
    pub fn new(function: &Function, trap: Trap) -> Self {
        let Position { line, column } = trap.position();
        let (context, code) = (trap.context().cast(), Number::new(trap.code().number()));
        Self { size: size_of::<Self>(), function, context, code, line, column, reserved: 0 }
    }
}

impl Token {
    fn end_with(&self, escape: Escape) -> Failure {
        let message = escape.to_string();
        let (kind, ending) = match escape {
            Escape::Trap(function, trap) => {
                let function = Box::new(function);
                (Kind::Trap, Ending::Trap(RawTrap::new(&function, trap), function))
            }
            Escape::Exception { tag, payload } => {
                let size = size_of::<RawException>();
                (Kind::Exception, Ending::Exception(RawException { size, tag, payload }))
            }
            _ => (Kind::Internal, Ending::Returned),
        };
        self.ending.replace(ending);
        Failure::new(kind, message)
    }
}

callbacks! {
    /// What a checked call runs.
    fettle_call_callback = CallCallback(data: *mut c_void);
}

functions! {
    /// A new token.
    fn fettle_thread_new(engine: &Engine) -> Box<Token> {
        Token { thread: engine.thread(), ending: RefCell::new(Ending::Returned) }.into()
    }

    /// The trap that ended the latest checked call, or null. It lasts, and keeps its function's module alive,
    /// until the token's next checked call ends, or the token is freed.
    fn fettle_thread_trap(thread: &Token) -> *const RawTrap {
        if let Ending::Trap(trap, _) = &*thread.ending.borrow() { trap } else { ptr::null() }
    }

    /// The exception that ended the latest checked call, or null. It lasts as a trap does.
    fn fettle_thread_exception(thread: &Token) -> *const RawException {
        if let Ending::Exception(exception) = &*thread.ending.borrow() { exception } else { ptr::null() }
    }
}

reentrant_functions! {
    /// Makes a checked call: runs `call`, and takes any trap or Fettle exception that nothing inside it
    /// handles. Gives true if `call` returned. Checked calls nest, and C++ exceptions pass through them.
    /// The call holds a pin, and ends with it any that are made inside and left over.
    ///
    /// A trap discards the frames between, as `longjmp` does. Under `FETTLE_EXCEPTIONS_SJLJ` so does an
    /// exception, and the host may neither leave this call by `longjmp` nor switch fibers within it. No
    /// `longjmp` may then leave a function that has landing pads, and a C++ exception that leaves one must also
    /// leave this call.
    fn fettle_thread_enter(thread: &Token, call: CallCallback, data: *mut c_void) -> bool {
        let call = call.0.ok_or_else(|| Failure::null().about("call"))?;
        // SAFETY: the header passes the terms on to the host.
        unsafe { thread.thread.enter(|| call(data)) }.map_err(|escape| thread.end_with(escape))?;
        thread.ending.replace(Ending::Returned);
        true
    }

    /// Raises an exception from a host function, and does not return. A landing pad that catches `tag`, or a
    /// checked call, must be there to take it. C frames between need unwind tables, which are the default.
    fn fettle_throw(tag: u64, payload: u64) {
        // SAFETY: the header passes the terms on to the host.
        unsafe { fettle::throw(tag, payload) }
    }
}
