//! Walks a stack, for a collector's roots and for a language's own stack traces.
//!
//! The unwinder lists the frames, so the host's may lie between and need no frame pointer. At a collecting call
//! each live `ref` is in a spill slot and in no register, so a frame's roots are offsets from its frame pointer.

mod tables;

use std::marker::PhantomData;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use fettle_codegen::{ArgumentPlace, CallKind, Compiler};
use fettle_runtime::{Frame as NativeFrame, WaitingCall};

use self::tables::Activation;
pub(crate) use self::tables::Tables;
use crate::engine::Core;
use crate::ir::{Position, Type};
use crate::sites::Sites;
use crate::tiering::{HOT_ENTRY, Profile};
use crate::version::Version;
use crate::{Error, ErrorKind, Function, Result, Thread};

/// A word that holds a `ref`. It may be null, or whatever else the program keeps in a `ref`.
#[derive(Debug)]
#[repr(transparent)]
pub struct Root(AtomicU64);

impl Root {
    /// Its bits.
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }

    /// Changes its bits.
    pub fn set(&self, bits: u64) {
        self.0.store(bits, Relaxed);
    }

    /// Its address.
    pub fn as_ptr(&self) -> *mut u64 {
        self.0.as_ptr()
    }

    pub(crate) fn of(word: &AtomicU64) -> &Self {
        // SAFETY: the type is transparent.
        unsafe { &*std::ptr::from_ref(word).cast() }
    }
}

/// A call of one of the engine's functions that is in progress.
pub struct Frame<'a> {
    function: &'a Function,
    activation: Activation<'a>,
    /// The addresses of its roots, unless it is at no safepoint.
    roots: Option<&'a [usize]>,
    /// It is lent to one callback, so `Send` and `Sync` would be needless promises.
    on_one_thread: PhantomData<*const ()>,
}

impl Frame<'_> {
    /// The function that was called.
    pub fn function(&self) -> &Function {
        self.function
    }

    /// The position that the builder gave the call or the exit that the function is at, or zeros.
    pub fn position(&self) -> Position {
        self.activation.position
    }

    /// The file that the position refers to, if the builder was given one.
    pub fn source_file(&self) -> Option<&str> {
        self.activation.source_file
    }

    /// Whether it is a copy within the next frame, which then has the roots of both. An inlined call shows only
    /// if its function has positions.
    pub fn is_inlined(&self) -> bool {
        self.activation.is_inlined
    }

    /// Its live `ref` values, the words of its root slots, and the values of the exit that it is taking. For a
    /// call that still waits for code, the arguments.
    ///
    /// It is an error if the function has `ref` values and is at no safepoint: it is in a call that was promised
    /// not to collect, or in a callback for hot code, or a signal has interrupted it.
    pub fn roots(&self) -> Result<impl Iterator<Item = &Root>> {
        let addresses = self.roots.ok_or_else(|| {
            let message =
                format!("function {:?} is at no safepoint, so its roots are unknown", self.function.name());
            Error::new(ErrorKind::Contract, message)
        })?;
        // SAFETY: each is an aligned word of a frame that stays as it is while the walk lasts.
        Ok(addresses.iter().map(|&address| unsafe { &*std::ptr::with_exposed_provenance(address) }))
    }
}

/// The stack of a thread or fiber that has stopped, for another to walk.
pub struct Parked {
    core: Arc<Core>,
    frames: Vec<NativeFrame>,
    /// The address and the contents of each generated frame's return address, to tell whether it is still there.
    fingerprint: Vec<(usize, usize)>,
}

impl Thread {
    /// Visits the frames of this engine's functions on the calling stack, the innermost first, until `visit`
    /// breaks. It must not leave by `longjmp`.
    pub fn walk(&self, visit: impl FnMut(&Frame<'_>) -> ControlFlow<()>) {
        // SAFETY: the frames are this call's callers.
        unsafe { walk(&self.engine, &fettle_runtime::frames(), visit) }
    }

    /// Visits the roots of all those frames. If any frame's are [unknown](Frame::roots), it fails and visits none.
    pub fn walk_roots(&self, visit: impl FnMut(&Root)) -> Result<()> {
        // SAFETY: the frames are this call's callers.
        unsafe { walk_roots(&self.engine, &fettle_runtime::frames(), visit) }
    }

    /// Records the calling stack, before the thread waits for a collector or switches to another fiber. The
    /// result serves until the host's function that calls this returns to generated code.
    pub fn park(&self) -> Parked {
        let (core, mut frames) = (Arc::clone(&self.engine), fettle_runtime::frames());
        frames.retain(|frame| frame.waiting_call().is_some() || core.versions.at(frame.function).is_some());
        let places = frames
            .iter()
            .filter(|frame| !frame.is_interrupted)
            .map(|frame| frame.pointer + size_of::<usize>());
        // SAFETY: only frames of generated code and of the resolver are left, which keep a frame pointer while they
        // are in a call. The return address is just above it.
        let fingerprint = places.map(|place| (place, unsafe { read_word(place) })).collect();
        Parked { core, frames, fingerprint }
    }
}

impl Parked {
    /// As [`Thread::walk`]. It is an error if the frames are seen to be gone, but that cannot always be seen.
    ///
    /// # Safety
    ///
    /// The frames must still exist as they were parked, until this returns. So their stack must not have been freed,
    /// and the thread must not have returned into them, or left them by an exception, a trap or `longjmp`.
    pub unsafe fn walk(&self, visit: impl FnMut(&Frame<'_>) -> ControlFlow<()>) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { self.frames().map(|frames| walk(&self.core, frames, visit)) }
    }

    /// As [`Thread::walk_roots`]. It is an error if the frames are seen to be gone.
    ///
    /// # Safety
    ///
    /// As for [`Self::walk`].
    pub unsafe fn walk_roots(&self, visit: impl FnMut(&Root)) -> Result<()> {
        // SAFETY: the caller's promise.
        unsafe { walk_roots(&self.core, self.frames()?, visit) }
    }

    /// # Safety
    ///
    /// The stack must still exist.
    unsafe fn frames(&self) -> Result<&[NativeFrame]> {
        // SAFETY: the caller's promise.
        if self.fingerprint.iter().any(|&(place, word)| unsafe { read_word(place) } != word) {
            return Err(Error::new(ErrorKind::Contract, "the thread has gone on since it parked"));
        }
        Ok(&self.frames)
    }
}

/// # Safety
///
/// As for [`walk`].
unsafe fn walk_roots(core: &Core, frames: &[NativeFrame], mut visit: impl FnMut(&Root)) -> Result<()> {
    let (mut all, mut outcome) = (Vec::new(), Ok(()));
    let gather = |frame: &Frame<'_>| {
        outcome = frame.roots().map(|roots| all.extend(roots.map(std::ptr::from_ref)));
        if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    };
    // SAFETY: the caller's promise, which keeps the roots in place too.
    unsafe {
        walk(core, frames, gather);
        outcome.map(|()| all.into_iter().for_each(|root| visit(&*root)))
    }
}

/// # Safety
///
/// The address must be that of a word of a stack.
unsafe fn read_word(address: usize) -> usize {
    // SAFETY: the caller's promise.
    unsafe { std::ptr::with_exposed_provenance::<usize>(address).read_volatile() }
}

/// # Safety
///
/// The frames must stay as they are until this returns.
unsafe fn walk(core: &Core, frames: &[NativeFrame], mut visit: impl FnMut(&Frame<'_>) -> ControlFlow<()>) {
    let (mut roots, no_tables) = (Vec::new(), Tables::default());
    let mut report = |activation: Activation<'_>, roots: Option<&[usize]>| {
        // SAFETY: the frame's version holds its record and those that it has copies of, and a waiting call's stub has a
        // live record. The modules are kept by whoever made the call, with a handle or a pin.
        let function = unsafe { Function::borrow(activation.function) };
        let roots = if activation.is_inlined { Some(&[][..]) } else { roots };
        visit(&Frame { function: &function, activation, roots, on_one_thread: PhantomData })
    };
    let mut frames = frames.iter().map(|frame| (frame, core.versions.at(frame.function))).peekable();
    while let Some((frame, version)) = frames.next() {
        roots.clear();
        let Some(version) = version else {
            // SAFETY: the caller's promise.
            let waiting =
                frame.waiting_call().and_then(|call| unsafe { add_arguments(core, call, &mut roots) });
            if waiting.is_some_and(|activation| report(activation, Some(&roots)).is_break()) {
                return;
            }
            continue;
        };
        let (owner, tables) = (version.record().id(), version.tables.as_deref().unwrap_or(&no_tables));
        let kind = add_roots(frame, tables, &mut roots);
        // The fast frame that a hot loop has left is part of the same call, and still has the slots.
        let is_left = |(frame, version): &(&NativeFrame, Option<Arc<Version>>)| {
            let tables = version.as_ref().and_then(|version| version.tables.as_ref());
            tables.is_some_and(|tables| tables.stack_map.at(offset_in(frame)).0 == CallKind::MovedLoop)
        };
        if let Some((left, Some(fast))) = frames.next_if(is_left) {
            add_roots(left, fast.tables.as_deref().unwrap_or(&no_tables), &mut roots);
        }
        let mut exit = None;
        if let CallKind::Exit(buffer) = kind {
            // SAFETY: the frame is in the call of the handler.
            exit = Some(unsafe {
                Sites::exit_in_progress(frame.pointer.wrapping_add_signed(buffer as isize), &mut roots)
            });
        }
        let roots = (kind != CallKind::NotCollecting || !tables.stack_map.has_refs()).then_some(&roots[..]);
        for activation in tables.activations(owner, offset_in(frame) - u32::from(!frame.is_interrupted)) {
            // A copy that has no positions does not show, and its exit says nothing of where its caller is.
            let own =
                exit.take().filter(|&(owner, position)| owner == activation.function || position.line != 0);
            let position = own.map_or(activation.position, |(_, position)| position);
            if report(Activation { position, ..activation }, roots).is_break() {
                return;
            }
        }
    }
}

fn offset_in(frame: &NativeFrame) -> u32 {
    (frame.resumes_at - frame.function) as u32
}

fn add_roots(frame: &NativeFrame, tables: &Tables, roots: &mut Vec<usize>) -> CallKind {
    if frame.is_interrupted {
        return CallKind::NotCollecting;
    }
    let (kind, offsets) = tables.stack_map.at(offset_in(frame));
    roots.extend(offsets.map(|offset| frame.pointer.wrapping_add_signed(offset as isize)));
    kind
}

/// Adds the `ref` arguments of a call that waits for one of this engine's functions.
///
/// # Safety
///
/// It must still be waiting.
unsafe fn add_arguments(
    core: &Core,
    call: WaitingCall,
    roots: &mut Vec<usize>,
) -> Option<Activation<'static>> {
    // SAFETY: the caller's promise.
    let id = match unsafe { call.context(&core.space) }? {
        // The stub into a moved loop has no function.
        0 => return None,
        word if word & HOT_ENTRY == 0 => word,
        // SAFETY: the call came through the fast code that owns the profile, which its caller keeps from being freed.
        word => unsafe { Profile::borrow(word & !HOT_ENTRY) }.owner(),
    };
    // SAFETY: whoever calls a function keeps it and its module alive.
    let function = unsafe { Function::borrow(id) };
    if function.signature().params().iter().any(|param| param.ty() == Type::Ref) {
        let places = Compiler::for_host(core.subtarget).ref_arguments(function.signature());
        roots.extend(places.into_iter().map(|place| match place {
            ArgumentPlace::Register(number) => call.register(number),
            ArgumentPlace::Stack(offset) => call.stack_arguments() + offset as usize,
        }));
    }
    Some(Activation { function: id, source_file: None, position: Position::default(), is_inlined: false })
}

impl std::fmt::Debug for Frame<'_> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Frame")
            .field("function", &self.function.name())
            .field("position", &self.position())
            .finish()
    }
}

impl std::fmt::Debug for Parked {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Parked").finish_non_exhaustive()
    }
}
