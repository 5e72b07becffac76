//! Any sequence of calls of the C interface ends well, wrong calls included.
//!
//! Nothing may crash or report an internal error. An argument that the header forbids must be refused, at once or by
//! the object that keeps the error. A null result comes with an error, no array is overrun, and once every object is
//! freed, each finalizer has run. Pointers are null or good, since the library cannot tell a wild one. What is built
//! is compiled and never run: it could do anything. One fixed program runs instead, and its callbacks make more calls.

mod arguments;
mod callbacks;
mod header;

use std::cell::{Cell, RefCell};
use std::ffi::CStr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use self::arguments::Arguments;
use self::header::{PROTOTYPES, Param, Prototype, Shape};
use crate::input::{Dice, Input};

const FUEL: u32 = 600;
/// How deep callbacks, and the making of one object for another, may nest.
const MAX_DEPTH: usize = 6;
/// A worker may be the last to let go of an engine.
const PATIENCE: Duration = Duration::from_secs(30);

thread_local! {
    static SESSION: RefCell<Option<Rc<Session>>> = const { RefCell::new(None) };
}

struct Session {
    dice: Dice,
    /// One call in so many has a wrong argument.
    odds_of_misuse: u64,
    objects: RefCell<Vec<Object>>,
    depth: Cell<usize>,
    is_in_callback: Cell<bool>,
    /// No longer so once a thunk has been set, since it is no real one.
    may_run_code: Cell<bool>,
    /// Each finalizer drops a reference.
    host_data: Arc<()>,
}

struct Object {
    ty: &'static str,
    address: u64,
    is_lent: bool,
    /// It has been given a wrong argument, and must from now on be refused.
    is_spoiled: bool,
    /// The values, blocks and so on of a builder, with their C types.
    handles: Vec<(&'static str, u64)>,
}

pub fn check(input: &[u8]) {
    let mut input = Input::new(input);
    let session = Rc::new(Session {
        odds_of_misuse: input.pick(&[8, 40, 400]),
        dice: Dice::new(input, FUEL),
        objects: RefCell::default(),
        depth: 0.into(),
        is_in_callback: false.into(),
        may_run_code: true.into(),
        host_data: Arc::default(),
    });
    SESSION.set(Some(Rc::clone(&session)));
    while session.dice.spend() {
        session.step();
    }
    while let Some((ty, address)) = session.any_object(|_| true) {
        session.free(ty, address);
    }
    let start = Instant::now();
    while Arc::strong_count(&session.host_data) > 1 {
        assert!(start.elapsed() < PATIENCE, "a finalizer has not run, so an engine has leaked");
        std::thread::sleep(Duration::from_millis(1));
    }
    SESSION.take();
}

/// Calls a function with arguments that are known to be allowed.
fn call(name: &str, args: &[u64]) -> u64 {
    // SAFETY: every pointer here is null, or is of an object that is alive or of memory that outlasts the call.
    unsafe { (Prototype::named(name).call)(args) }
}

fn string(address: u64) -> String {
    // SAFETY: the library has just given it.
    unsafe { CStr::from_ptr(std::ptr::with_exposed_provenance(address as usize)) }.to_str().unwrap().into()
}

impl Session {
    fn step(&self) {
        match self.dice.below(12) {
            0 => _ = callbacks::run_program(self),
            1 => _ = self.make("fettle_body"),
            _ => _ = self.attempt(self.any_prototype(|it| it.draft() != Some("fettle_builder")), None),
        }
    }

    /// Calls a function with any arguments, and checks the outcome. It gives nothing if it cannot be called, or fails.
    fn attempt(&self, prototype: &'static Prototype, receiver: Option<u64>) -> Option<u64> {
        self.allows(prototype).then_some(())?;
        for param in prototype.params.iter().skip(receiver.iter().len()).filter(|param| param.is_object()) {
            if self.any_object(|object| object.ty == param.ty).is_none() || self.dice.one_in(8) {
                self.make(param.ty);
            }
        }
        let args = Arguments::new(self, prototype, receiver)?;
        let taken = prototype.params.iter().zip(&args.words).filter(|(param, _)| param.is_taken);
        taken.for_each(|(_, &address)| self.forget(address));
        self.may_run_code.update(|may| may && prototype.name != "fettle_config_set_retpoline_thunk");
        if std::env::var_os("FETTLE_PRINT").is_some() {
            println!("{}{:x?}", prototype.name, args.words);
        }

        call("clear_error", &[]);
        // SAFETY: as in `call`.
        let result = unsafe { (prototype.call)(&args.words) };
        self.judge(prototype, &args, result);
        let builder = args.words.first().copied().unwrap_or(0);
        args.outputs().for_each(|(param, word)| self.adopt(param, word, builder));
        self.adopt(prototype.result, result, builder);
        (result != 0).then_some(result)
    }

    /// A callback must leave alone what the calls around it use, and the code that is running.
    fn allows(&self, prototype: &Prototype) -> bool {
        let changes = |it: &Param| it.is_object() && it.shape == Shape::Mutable;
        let disturbs = prototype
            .params
            .iter()
            .any(|it| changes(it) && !matches!(it.ty, "fettle_builder" | "fettle_body"))
            || matches!(prototype.name, "fettle_function_remove" | "fettle_function_define");
        let has_its_own_place = matches!(prototype.name, "fettle_throw" | "fettle_string_free");
        !(has_its_own_place || disturbs && self.is_in_callback.get())
    }

    fn judge(&self, prototype: &Prototype, args: &Arguments<'_>, result: u64) {
        let (name, message) = (prototype.name, string(call("last_error", &[])));
        assert!(!message.contains("internal error"), "{message}");
        if let Some(misuse) = args.misuse {
            assert_eq!(result, 0, "{name} accepts a wrong `{misuse}`");
            let keeper =
                prototype.draft().and_then(|_| self.with_object(args.words[0], |it| it.is_spoiled = true));
            assert!(keeper.is_some() || !message.is_empty(), "{name} says nothing of a wrong `{misuse}`");
        }
        let gives_object = prototype.result.shape == Shape::Mutable && prototype.result.ty != "void";
        assert!(
            result != 0 || !gives_object || prototype.may_give_null || !message.is_empty(),
            "{name} fails with no error"
        );
    }

    /// Takes over a result.
    fn adopt(&self, Param { name, ty, shape, .. }: Param, word: u64, builder: u64) {
        match ty {
            _ if word == 0 || shape == Shape::Const => {}
            "char" => {
                string(word);
                call("string_free", &[word]);
            }
            "fettle_value" | "fettle_block" | "fettle_variable" | "fettle_tag" => {
                let ty = if name == "fettle_builder_target" { name } else { ty };
                self.with_object(builder, |builder| builder.handles.push((ty, word)));
            }
            _ if Prototype::destructor(ty).is_some() => self.add_object(ty, word, false),
            _ => {}
        }
    }

    /// Tries to make an object by any function that gives one, and then changes it if it can be changed.
    fn make(&self, ty: &'static str) -> Option<u64> {
        let gives_one = |it: &Prototype| it.result.ty == ty && it.result.shape == Shape::Mutable;
        (self.depth.get() < MAX_DEPTH && PROTOTYPES.iter().any(gives_one) && self.dice.spend())
            .then_some(())?;
        self.depth.update(|depth| depth + 1);
        let made = match ty {
            "fettle_body" if !self.dice.one_in(4) => self.build(),
            // Most others need one of their own kind.
            _ if self.any_object(|object| object.ty == ty).is_none() || self.dice.one_in(2) => {
                let first =
                    PROTOTYPES.iter().find(|it| gives_one(it) && it.params.iter().all(|it| it.ty != ty));
                first.and_then(|prototype| self.attempt(prototype, None))
            }
            _ => self.attempt(self.any_prototype(gives_one), None),
        };
        made.inspect(|&object| self.change(ty, object));
        self.depth.update(|depth| depth - 1);
        made
    }

    fn change(&self, ty: &'static str, object: u64) {
        let methods: Vec<_> = PROTOTYPES.iter().filter(|it| it.draft() == Some(ty)).collect();
        for &setter in
            methods.iter().filter(|it| it.name.ends_with("_callback") || it.name.ends_with("_host_data"))
        {
            self.attempt(setter, Some(object));
        }
        for _ in 0..self.dice.pick(&[0, 1, 2, 3, 6]).min(methods.len()) {
            if ty == "fettle_builder"
                && self.has_object(object)
                && call("builder_is_terminated", &[object]) != 0
            {
                self.open_block(object);
            }
            self.attempt(self.dice.pick(&methods), Some(object));
        }
    }

    fn open_block(&self, builder: u64) {
        let blocks = self.handles(builder, "fettle_block");
        let block = self.dice.any(&blocks).unwrap_or_else(|| call("builder_block", &[builder]));
        call("builder_switch_to", &[builder, block]);
    }

    /// Makes a body of a few instructions, and compiles it.
    fn build(&self) -> Option<u64> {
        let builder = self.make("fettle_builder").filter(|&builder| self.has_object(builder))?;
        for block in [call("builder_current_block", &[builder])]
            .into_iter()
            .chain(self.handles(builder, "fettle_block"))
        {
            call("builder_switch_to", &[builder, block]);
            if call("builder_is_terminated", &[builder]) == 0 {
                call("build_trap", &[builder, 1]);
            }
        }
        let body = self.attempt(Prototype::named("builder_finish"), Some(builder))?;
        self.attempt(Prototype::named("engine_disassemble"), None);
        self.has_object(body).then_some(body)
    }

    fn add_object(&self, ty: &'static str, address: u64, is_lent: bool) {
        self.objects.borrow_mut().push(Object {
            ty,
            address,
            is_lent,
            is_spoiled: false,
            handles: Vec::new(),
        });
    }

    fn forget(&self, address: u64) {
        let mut objects = self.objects.borrow_mut();
        objects.iter().rposition(|object| object.address == address).map(|index| objects.remove(index));
    }

    fn free(&self, ty: &str, address: u64) {
        self.forget(address);
        // SAFETY: the object is the session's own, and is now forgotten.
        unsafe { (Prototype::destructor(ty).unwrap().call)(&[address]) };
    }

    fn with_object<R>(&self, address: u64, work: impl FnOnce(&mut Object) -> R) -> Option<R> {
        self.objects.borrow_mut().iter_mut().rfind(|object| object.address == address).map(work)
    }

    fn has_object(&self, address: u64) -> bool {
        self.with_object(address, |_| ()).is_some()
    }

    fn handles(&self, builder: u64, ty: &str) -> Vec<u64> {
        let of_type = |it: &mut Object| it.handles.iter().filter(|it| it.0 == ty).map(|it| it.1).collect();
        self.with_object(builder, of_type).unwrap_or_default()
    }

    /// The latest is the likeliest.
    fn any_object(&self, fits: impl Fn(&Object) -> bool) -> Option<(&'static str, u64)> {
        let fitting: Vec<_> =
            self.objects.borrow().iter().filter(|it| fits(it)).map(|it| (it.ty, it.address)).collect();
        if self.dice.one_in(3) { self.dice.any(&fitting) } else { fitting.last().copied() }
    }

    fn any_prototype(&self, fits: impl Fn(&Prototype) -> bool) -> &'static Prototype {
        self.dice.pick(&PROTOTYPES.iter().filter(|it| fits(it)).collect::<Vec<_>>())
    }
}
