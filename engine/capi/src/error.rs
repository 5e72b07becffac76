//! Failures, and the two places that keep them: the thread, and an object that is being described.

use std::any::Any;
use std::cell::RefCell;
use std::ffi::CString;
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use fettle::{Error, ErrorKind, Function, SourceError};

use crate::convert::{Char, Nothing, Number, Out, Text, c_string};

pub(crate) type Result<T> = std::result::Result<T, Failure>;

/// Why a call failed.
#[derive(Clone)]
pub(crate) struct Failure(Arc<Details>);

#[derive(Clone)]
struct Details {
    kind: Kind,
    message: String,
    /// What the message has yet to be told.
    lacks: Lacks,
    /// The engine's own error, if it is one.
    error: Option<Error>,
    /// A null argument is most often the result of an earlier failure.
    is_null: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Lacks {
    Argument,
    Call,
    Nothing,
}

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Argument,
    Invalid,
    Undefined,
    Duplicate,
    NoBody,
    Removed,
    Cycle,
    System,
    Host,
    Trap,
    Exception,
    Internal,
    Contract,
    Limit,
}

enums! {
    /// The class of an error, or 0 for none. Later versions may have more.
    fettle_error_kind = Kind {
        /// An argument is null, out of range, of the wrong type or of another function.
        FETTLE_ERROR_ARGUMENT = 1 => Argument,
        /// Text, IR, data or a configuration is malformed, or is more than the target can compile.
        FETTLE_ERROR_INVALID = 2 => Invalid,
        /// Nothing defines a name that is used.
        FETTLE_ERROR_UNDEFINED = 3 => Undefined,
        /// A name or a body is defined twice.
        FETTLE_ERROR_DUPLICATE = 4 => Duplicate,
        /// A function has no body, and the host supplied none.
        FETTLE_ERROR_NO_BODY = 5 => NoBody,
        /// The function was removed.
        FETTLE_ERROR_REMOVED = 6 => Removed,
        /// The build of a cached module asked for that module.
        FETTLE_ERROR_CYCLE = 7 => Cycle,
        /// The system refused memory or executable pages, or is not one that Fettle runs on.
        FETTLE_ERROR_SYSTEM = 8 => System,
        /// A callback failed.
        FETTLE_ERROR_HOST = 9 => Host,
        /// A trap ended a checked call.
        FETTLE_ERROR_TRAP = 10 => Trap,
        /// An exception ended a checked call.
        FETTLE_ERROR_EXCEPTION = 11 => Exception,
        /// A bug in Fettle.
        FETTLE_ERROR_INTERNAL = 12 => Internal,
        /// The host broke a rule, as by replacing a function that is not replaceable, or ending a pin that it lacks.
        FETTLE_ERROR_CONTRACT = 13 => Contract,
        /// More is needed than a limit of the engine's allows.
        FETTLE_ERROR_LIMIT = 14 => Limit,
    }
}

impl Failure {
    #[cold]
    #[inline(never)]
    pub fn new(kind: Kind, message: impl Display) -> Self {
        let message = message.to_string();
        Self(Arc::new(Details { kind, message, lacks: Lacks::Nothing, error: None, is_null: false }))
    }

    /// `complaint` starts with a verb, whose subject [`Self::about`] supplies.
    #[cold]
    #[inline(never)]
    pub fn argument(complaint: impl Display) -> Self {
        Self::new(Kind::Argument, format_args!("` {complaint}")).edit(|new| new.lacks = Lacks::Argument)
    }

    #[cold]
    #[inline(never)]
    pub fn null() -> Self {
        Self::argument("is null").edit(|new| new.is_null = true)
    }

    #[cold]
    #[inline(never)]
    pub fn not_one_of(number: u32, enumeration: &str) -> Self {
        Self::argument(format_args!("is {number}, which is no {enumeration}"))
    }

    #[cold]
    #[inline(never)]
    pub fn absent(what: &str, name: &str) -> Self {
        Self::new(Kind::Undefined, format_args!("the module has no {what} {name:?}"))
    }

    #[cold]
    #[inline(never)]
    pub fn no_site(function: &Function, what: &str, id: u32) -> Self {
        Self::new(Kind::Undefined, format_args!("function {:?} has no {what} {id}", function.name()))
    }

    /// For a struct that the host has made itself, in place of one that a callback got.
    #[cold]
    #[inline(never)]
    pub fn not_lent(argument: &str) -> Self {
        Self::argument("was not given to a callback").about(argument)
    }

    /// Narrows a complaint to an element of an array.
    #[cold]
    #[inline(never)]
    pub fn at(self, index: usize) -> Self {
        self.prefix(Lacks::Argument, format_args!("[{index}]"), Lacks::Argument)
    }

    /// Narrows a complaint to a field of a struct.
    #[cold]
    #[inline(never)]
    pub fn in_field(self, field: &str) -> Self {
        self.prefix(Lacks::Argument, format_args!(".{field}"), Lacks::Argument)
    }

    #[cold]
    #[inline(never)]
    pub fn about(self, argument: &str) -> Self {
        self.prefix(Lacks::Argument, format_args!("`{}", argument.trim_start_matches("r#")), Lacks::Call)
    }

    #[cold]
    #[inline(never)]
    fn in_call(self, call: &str) -> Self {
        self.prefix(Lacks::Call, format_args!("{call}: "), Lacks::Nothing)
    }

    fn prefix(self, before: Lacks, text: impl Display, after: Lacks) -> Self {
        if self.0.lacks != before {
            return self;
        }
        self.edit(|new| (new.message, new.lacks) = (format!("{text}{}", new.message), after))
    }

    fn edit(mut self, change: impl FnOnce(&mut Details)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    #[cold]
    #[inline(never)]
    fn panic(call: &str, payload: &(dyn Any + Send)) -> Self {
        let owned = payload.downcast_ref::<String>().map(String::as_str);
        let message = owned.or_else(|| payload.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Self::new(Kind::Internal, format_args!("{call}: internal error: {message}"))
    }

    /// Makes this the thread's last error.
    #[cold]
    #[inline(never)]
    pub fn report(self) {
        with_last(|last| {
            let earlier = last.take().and_then(|last| last.origin).filter(|_| self.0.is_null);
            let message = match &earlier {
                Some(origin) => {
                    c_string(&format!("{}, after this error: {}", self.0.message, origin.0.message))
                }
                None => c_string(&self.0.message),
            };
            let origin = earlier.or_else(|| (!self.0.is_null).then(|| self.clone()));
            *last = Some(Reported { failure: self, message, origin });
        });
    }
}

impl From<Error> for Failure {
    #[cold]
    #[inline(never)]
    fn from(error: Error) -> Self {
        let kind = match error.kind() {
            ErrorKind::Invalid => Kind::Invalid,
            ErrorKind::Undefined => Kind::Undefined,
            ErrorKind::Duplicate => Kind::Duplicate,
            ErrorKind::NoBody => Kind::NoBody,
            ErrorKind::Removed => Kind::Removed,
            ErrorKind::Cycle => Kind::Cycle,
            ErrorKind::System => Kind::System,
            ErrorKind::Host => Kind::Host,
            ErrorKind::Contract => Kind::Contract,
            ErrorKind::Limit => Kind::Limit,
            _ => Kind::Internal,
        };
        Self::new(kind, &error).edit(|new| new.error = Some(error))
    }
}

impl From<fettle::ir::IrError> for Failure {
    fn from(error: fettle::ir::IrError) -> Self {
        Error::from(error).into()
    }
}

struct Reported {
    failure: Failure,
    message: CString,
    /// The latest failure that was not about a null argument.
    origin: Option<Failure>,
}

thread_local! {
    static LAST: RefCell<Option<Reported>> = const { RefCell::new(None) };
}

/// Gives `None` on a thread that is ending, and has lost its thread-locals.
fn with_last<R>(work: impl FnOnce(&mut Option<Reported>) -> R) -> Option<R> {
    LAST.try_with(|last| work(&mut last.borrow_mut())).ok()
}

fn read_last<R>(read: impl FnOnce(&Reported) -> Option<R>) -> Option<R> {
    with_last(|last| read(last.as_ref()?)).flatten()
}

fn read_place<R: Nothing>(read: impl FnOnce(&SourceError) -> R) -> R {
    read_last(|last| last.failure.0.error.as_ref()?.in_text().map(read)).unwrap_or(R::NOTHING)
}

pub(crate) fn clear_last() {
    with_last(Option::take);
}

/// Why a callback failed: the last error that it left, or else `fallback`.
pub(crate) fn from_callback(fallback: impl Display) -> Error {
    let last = with_last(Option::take).flatten();
    match last.map(|last| last.origin.unwrap_or(last.failure)) {
        Some(Failure(details)) => details.error.clone().unwrap_or_else(|| Error::host(&details.message)),
        None => Error::host(fallback),
    }
}

/// Something that the host describes call by call, with the first failure among them.
pub(crate) struct Draft<T> {
    value: T,
    failure: Option<Failure>,
}

impl<T> Draft<T> {
    pub fn new(value: T) -> Box<Self> {
        Box::new(Self { value, failure: None })
    }

    #[inline]
    pub fn get(&self) -> Result<&T> {
        self.failure.clone().map_or(Ok(&self.value), Err)
    }

    pub fn finish(self) -> Result<T> {
        self.failure.map_or(Ok(self.value), Err)
    }
}

#[inline(always)]
pub(crate) fn catching<R>(call: &str, work: impl FnOnce() -> Result<R>) -> Result<R> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| Err(Failure::panic(call, &*payload)))
}

#[inline(always)]
fn reporting<R: Nothing>(call: &str, result: Result<R>) -> R {
    result.unwrap_or_else(|failure| {
        report_in(call, failure);
        R::NOTHING
    })
}

#[cold]
#[inline(never)]
fn report_in(call: &str, failure: Failure) {
    failure.in_call(call).report();
}

/// Runs an export, and makes its failure or panic the thread's last error.
#[inline(always)]
pub(crate) fn guarded<R: Nothing>(call: &str, work: impl FnOnce() -> Result<R>) -> R {
    reporting(call, catching(call, work))
}

/// Runs an export through which the host's exceptions pass. `catch_unwind` would abort on those, so here
/// it is a panic that ends the process.
#[inline(always)]
pub(crate) fn passable<R: Nothing>(call: &str, work: impl FnOnce() -> Result<R>) -> R {
    /// It holds nothing, so a `longjmp` over it loses nothing.
    struct StopPanic;

    impl Drop for StopPanic {
        fn drop(&mut self) {
            if std::thread::panicking() {
                std::process::abort();
            }
        }
    }

    let _stop = StopPanic;
    reporting(call, work())
}

/// Runs an export on a draft, which keeps its failure or panic.
#[inline(always)]
pub(crate) fn keeping<T, R: Nothing>(
    call: &str,
    name: &str,
    draft: Option<&mut Draft<T>>,
    work: impl FnOnce(&mut T) -> Result<R>,
) -> R {
    let Some(Draft { value, failure: kept }) = draft else {
        refuse_null(call, name);
        return R::NOTHING;
    };
    catching(call, || work(value)).unwrap_or_else(|failure| {
        keep(kept, call, failure);
        R::NOTHING
    })
}

#[cold]
#[inline(never)]
fn refuse_null(call: &str, name: &str) {
    Failure::null().about(name).in_call(call).report();
}

#[cold]
#[inline(never)]
fn keep(kept: &mut Option<Failure>, call: &str, failure: Failure) {
    kept.get_or_insert_with(|| failure.in_call(call));
}

functions! {
    /// The message of this thread's last error, or "" if it has had none. A call that succeeds may leave an
    /// older error in place. This and the texts below last until the thread's next call that can fail.
    fn fettle_last_error() -> *const Char {
        read_last(|last| Some(last.message.as_ptr())).unwrap_or(c"".as_ptr()).cast()
    }

    /// The class of this thread's last error, or 0.
    fn fettle_last_error_kind() -> Number<Kind> {
        read_last(|last| Some(last.failure.0.kind.into())).unwrap_or(Number::NOTHING)
    }

    /// If the last error lies in `.fet` or LLVM text, its line, from 1. Otherwise 0.
    fn fettle_last_error_line() -> usize { read_place(SourceError::line) }

    /// If the last error lies in text, its column in characters, from 1. Otherwise 0.
    fn fettle_last_error_column() -> usize { read_place(SourceError::column) }

    /// If the last error lies in text, the name of the file. Otherwise empty.
    fn fettle_last_error_file() -> Text { read_place(|place| place.file().into()) }

    /// If the last error lies in text, its message without the place. Otherwise empty.
    fn fettle_last_error_cause() -> Text { read_place(|place| place.message().into()) }

    /// If the last error lies in text, that line, shortened if long. Otherwise empty. `offset`, unless null,
    /// receives the byte at which the fault lies in it.
    fn fettle_last_error_excerpt(offset: Out<usize>) -> Text {
        if let Some(offset) = offset {
            *offset = read_place(|place| place.excerpt().1);
        }
        read_place(|place| place.excerpt().0.into())
    }

    /// Makes a `FETTLE_ERROR_HOST` this thread's last error. A callback says so why it fails.
    fn fettle_set_error(message: &str) { Failure::new(Kind::Host, message).report() }

    /// Forgets this thread's last error.
    fn fettle_clear_error() { clear_last() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_an_error_that_names_the_call() {
        assert_eq!(guarded::<u32>("fettle_a", || panic!("lost {}", std::hint::black_box(0))), 0);
        let message = read_last(|last| Some(last.message.clone()));
        assert_eq!(message.as_deref(), Some(c"fettle_a: internal error: lost 0"));

        let mut draft = Draft::new(());
        keeping::<_, ()>("fettle_b", "draft", Some(&mut draft), |()| panic!("lost"));
        let Err(Failure(kept)) = draft.finish() else { panic!("the draft kept no failure") };
        assert_eq!(kept.message, "fettle_b: internal error: lost");
    }
}
