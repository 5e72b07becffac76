//! Code: where it lives, how it is linked, and how it changes under running threads.

mod blocks;
mod free_list;
mod heap;
mod region;
mod sites;
mod stub;
mod tripwire;

use std::fmt;
use std::sync::Arc;

pub(crate) use stub::resolve;
pub use stub::{Resolver, Stub};
pub use tripwire::Tripwire;

use crate::os::{BackEnd, GRANULE, Guard, Lock, Records, cores};
use crate::{Description, Error, Options, arch};
use heap::{Heap, Installed};
use region::Region;

/// A function, ready to be loaded.
#[derive(Clone, Copy, Default)]
pub struct Image<'a> {
    /// Position-independent code, entered at offset 0, and its constants.
    pub bytes: &'a [u8],
    /// DWARF call-frame instructions, for code alignment 1, data alignment -8 and the state at a
    /// function's entry. On Windows, an `UNWIND_INFO` that names no handler, or nothing for a leaf.
    pub cfi: &'a [u8],
    /// What decides whether an exception stops here.
    pub handler: Option<Handler>,
    /// The fields to fill in.
    pub links: &'a [Link<'a>],
}

/// A function's part in exception handling.
#[derive(Clone, Copy, Debug)]
pub struct Handler {
    /// The address of the personality routine.
    pub personality: usize,
    /// Where in the image's bytes its language-specific data area is.
    pub lsda_offset: u32,
}

/// A field in an image that refers to something outside it.
#[derive(Clone, Copy, Debug)]
pub struct Link<'a> {
    /// Where the field is: for a call, the `rel32` on x86-64 and the `bl` or `b` on AArch64.
    pub offset: u32,
    /// What goes there.
    pub target: Target<'a>,
}

/// What a [`Link`] refers to.
#[derive(Clone, Copy, Debug)]
pub enum Target<'a> {
    /// Eight bytes with this value.
    Word(u64),
    /// A call or tail jump to a fixed address, through a veneer if that is out of reach.
    Call(usize),
    /// A call or tail jump that follows a stub of the same space wherever it is redirected. On x86-64
    /// the field must lie within eight aligned bytes.
    Stub(&'a Stub),
    /// Four bytes of a no-op that become this word, a jump, when the tripwire is pulled. They lie as a stub's
    /// field does, and the space [can divert](CodeSpace::can_divert).
    CheckPoint(&'a Tripwire, u32),
}

/// What a code space holds and has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// The times that a call site was patched to reach its callee directly.
    pub patched_call_sites: u64,
    /// The bytes in use, for functions, stubs, veneers and their unwind data.
    pub code_bytes: usize,
    /// The bytes of executable pages.
    pub mapped_bytes: usize,
    /// The stubs that are alive.
    pub stubs: usize,
    /// The veneers that are alive.
    pub veneers: usize,
}

/// Executable memory that many functions share. It lives as long as any clone, [`Code`] or [`Stub`].
#[derive(Clone)]
pub struct CodeSpace(Arc<Shared>);

struct Shared {
    heap: Lock<Heap>,
    options: Options,
    resolver: Resolver,
}

impl CodeSpace {
    /// Creates a space whose stubs ask `resolver` where to go.
    pub fn new(options: Options, resolver: Resolver) -> Result<Self, Error> {
        arch::check_hardening(options.hardening).map_err(Error::BadHardening)?;
        cores::initialise();
        let back_ends =
            if options.debugger { &[BackEnd::Private][..] } else { &[BackEnd::Aliased, BackEnd::Private] };
        let heap = Lock::new(Heap::new(options, Region::new(&options, back_ends, 0, 0)?));
        heap.lock().create_files()?;
        Ok(Self(Arc::new(Shared { heap, options, resolver })))
    }

    /// Copies a function into the space, links it, and makes it known to unwinders.
    ///
    /// The calling thread may run it at once. Other threads should reach it through a [`Stub`], or
    /// after [`Self::sync_cores`].
    pub fn install(&self, image: &Image<'_>) -> Result<Code, Error> {
        self.check(image)?;
        let mut bytes = Vec::with_capacity(image.bytes.len() + image.cfi.len() + 2 * GRANULE);
        bytes.extend_from_slice(image.bytes);
        let records = Records::append(&mut bytes, image.cfi, image.handler);
        let room = Heap::room_for(bytes.len(), image.links);
        let installed = self.lock_with_room(room)?.install(&mut bytes, records, image.links)?;
        Ok(Code { space: self.clone(), installed, size: image.bytes.len() })
    }

    /// Makes every thread see all code installed so far, and tells whether the system could.
    pub fn sync_cores(&self) -> bool {
        self.0.options.core_sync && cores::sync_all()
    }

    /// Whether any tool listens to [`Code::describe`].
    pub fn wants_descriptions(&self) -> bool {
        let options = &self.0.options;
        options.debugger || options.debug_symbols || options.perf_map || options.jitdump
    }

    /// The current figures.
    pub fn statistics(&self) -> Statistics {
        self.0.heap.lock().statistics()
    }

    fn check(&self, image: &Image<'_>) -> Result<(), Error> {
        let check = |offset: u32, width: usize, problem: Option<&'static str>| {
            let outside = (offset as usize + width > image.bytes.len()).then_some("lies outside the code");
            outside.or(problem).map_or(Ok(()), |problem| Err(Error::BadField { offset, problem }))
        };
        image.handler.map_or(Ok(()), |handler| check(handler.lsda_offset, 1, None))?;
        image.links.iter().try_for_each(|&Link { offset, target }| match target {
            Target::Word(_) => check(offset, 8, None),
            Target::Stub(stub) if !stub.belongs_to(self) => {
                check(offset, 4, Some("names a stub of another space"))
            }
            Target::CheckPoint(wire, _) if !wire.belongs_to(self) => {
                check(offset, 4, Some("names a tripwire of another space"))
            }
            Target::Stub(_) | Target::CheckPoint(..) if !arch::is_patchable(offset) => {
                check(offset, 4, Some("cannot be patched atomically"))
            }
            Target::Call(_) | Target::Stub(_) | Target::CheckPoint(..) => check(offset, 4, None),
        })
    }

    /// Locks the heap once it has a free range of `room` bytes.
    fn lock_with_room(&self, room: usize) -> Result<Guard<'_, Heap>, Error> {
        let mut heap = self.0.heap.lock();
        if !heap.select_region(room) {
            let (back_end, reserved) = (heap.back_end(), heap.reserved_bytes());
            // Making a region enters the dynamic loader, whose lock a thread that wants ours may hold.
            drop(heap);
            let region = Region::new(&self.0.options, &[back_end], room, reserved)?;
            heap = self.0.heap.lock();
            heap.add_region(region);
        }
        Ok(heap)
    }
}

impl fmt::Debug for CodeSpace {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.debug_struct("CodeSpace").field("options", &self.0.options).finish_non_exhaustive()
    }
}

/// An installed function. Dropping it frees its memory for reuse, so by then no thread may be running
/// it, and no stub that is still called may lead to it.
pub struct Code {
    space: CodeSpace,
    installed: Installed,
    size: usize,
}

impl Code {
    /// The address of its entry, a multiple of 64.
    pub fn address(&self) -> usize {
        self.installed.address()
    }

    /// Tells the debuggers and profilers that the options name what this function is. For them to see
    /// its first call, this comes before any stub leads to it.
    pub fn describe(&self, description: &Description<'_>) {
        self.space.0.heap.lock().describe(&self.installed, description);
    }

    /// The length of its image's bytes.
    pub fn size(&self) -> usize {
        self.size
    }
}

impl Drop for Code {
    fn drop(&mut self) {
        self.space.0.heap.lock().uninstall(&self.installed);
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Code({:#x}, {} bytes)", self.address(), self.size)
    }
}
