//! A collector that moves every object at every chance, and poisons the old copy.

use std::ops::ControlFlow;
use std::ptr::with_exposed_provenance_mut;

use fettle::{Engine, Root};
use fettle_codegen::ir::interpret::Stop;
use fettle_codegen::ir::random::vm::{HEAP_ADDRESS, OBJECT_BYTES, OBJECTS, PINNED, Vm, World};

const HEAP_BYTES: u64 = OBJECTS * OBJECT_BYTES;
/// So many collections pass before an address is used again.
const SPACES: u64 = 4099;
/// No address, and no number that a `ref` may be.
const POISON: u64 = 0xdead_dead_dead_de00;

/// This process's memory. The interpreter has found that the program gives its host only good addresses.
pub struct Process<'a>(pub &'a dyn Fn());

impl World for Process<'_> {
    fn word(&self, address: u64) -> Result<u64, Stop> {
        Ok(read(address))
    }

    fn set_word(&mut self, address: u64, bits: u64) -> Result<(), Stop> {
        write(address, bits);
        Ok(())
    }

    fn collect(&mut self) {
        self.0();
    }
}

fn read(address: u64) -> u64 {
    // SAFETY: see `Process`.
    unsafe { with_exposed_provenance_mut::<u64>(address as usize).read() }
}

fn write(address: u64, bits: u64) {
    // SAFETY: see `Process`.
    unsafe { with_exposed_provenance_mut::<u64>(address as usize).write(bits) }
}

pub struct Heap {
    /// The address of `_memory`.
    spaces: u64,
    _memory: Vec<u64>,
}

impl Heap {
    pub fn new() -> Self {
        let mut memory = vec![0; (SPACES * HEAP_BYTES / 8) as usize];
        Self { spaces: memory.as_mut_ptr().expose_provenance() as u64, _memory: memory }
    }

    /// Makes addresses of the embedded references of new bodies, which are places in the heap counted from 1.
    pub fn adopt_embedded(&self, engine: &Engine, vm: &Vm) {
        let heap = read(vm.field(HEAP_ADDRESS));
        engine.walk_embedded(|root| {
            if root.get() <= OBJECTS {
                root.set(heap + (root.get() - 1) * OBJECT_BYTES);
            }
        });
    }

    /// Gives the number of roots on the stack. It is an error if a frame is at no safepoint, and nothing has then
    /// moved.
    pub fn collect(&self, engine: &Engine, vm: &Vm) -> fettle::Result<usize> {
        if read(vm.field(PINNED)) != 0 {
            return Ok(0);
        }
        let roots = stack_roots(engine)?;
        self.adopt_embedded(engine, vm);
        let old = read(vm.field(HEAP_ADDRESS));
        let space = Some(old.wrapping_sub(self.spaces) / HEAP_BYTES + 1).filter(|&next| next < SPACES);
        let new = self.spaces + space.unwrap_or(0) * HEAP_BYTES;
        for offset in (0..HEAP_BYTES).step_by(8) {
            write(new + offset, read(old + offset));
            write(old + offset, POISON);
        }
        write(vm.field(HEAP_ADDRESS), new);
        let forward = |place: u64, holder: &str| match read(place) {
            bits if bits == 0 || bits % 2 == 1 => {}
            bits if (old..old + HEAP_BYTES).contains(&bits) => write(place, bits - old + new),
            bits => panic!("stale reference: {holder} has {bits:#x}, and the heap was at {old:#x}"),
        };
        vm.fields(new).for_each(|field| forward(field, "the heap"));
        engine.walk_embedded(|root| forward(address(root), "a body"));
        roots.iter().for_each(|(root, function)| forward(*root, function.name()));
        Ok(roots.len())
    }
}

fn address(root: &Root) -> u64 {
    root.as_ptr().expose_provenance() as u64
}

/// A root that is reported twice stays so, and is then found to be in the new space.
fn stack_roots(engine: &Engine) -> fettle::Result<Vec<(u64, fettle::Function)>> {
    let (mut found, mut outcome) = (Vec::new(), Ok(()));
    engine.thread().walk(|frame| {
        outcome = frame
            .roots()
            .map(|roots| found.extend(roots.map(|root| (address(root), frame.function().clone()))));
        if outcome.is_ok() { ControlFlow::Continue(()) } else { ControlFlow::Break(()) }
    });
    outcome.map(|()| found)
}
