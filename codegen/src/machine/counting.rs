//! Makes fast code count its entries and the turns of its loops, and lets a hot loop leave for better code.
//!
//! Each counter counts down. When the entry's runs out, the function takes its frame down again and jumps,
//! arguments intact, to [`RelocationTarget::HotEntry`]. When a loop's does, one routine at the end of the
//! function saves the registers in use and calls [`Helper::HotLoop`]. If that has code for the rest of the function,
//! the routine calls it with the frame's address and returns its results; if not, it restores the registers
//! and goes back. The pass runs after allocation, so counting costs no register and no spill.

use super::{
    Assignment, Location, MachineConstant, MachineFunction, Operand, Placement, Reg, RegSet, SharedOp, Site,
    Target,
};
use crate::ir::{Signature, Type};
use crate::machine::Class;
use crate::{Helper, RelocationTarget, Subtarget};

/// The most loops of one function that are counted. No code has an address this low.
pub(super) const MAX_COUNTED_LOOPS: usize = 2048;
/// Each register has this much room where the routine saves them.
const SAVE_BYTES: i32 = 16;

/// What emission needs to count.
#[derive(Clone)]
pub(crate) struct Counting {
    /// The blocks that count, in ascending order. Counter 0 is the entry's, and the others follow.
    pub headers: Vec<u32>,
    /// The sites, by index, of the three ways out.
    pub hot_entry: i32,
    pub hot_loop: i32,
    pub rest: i32,
    pub profile: Operand,
    /// Where the helper and the rest of the function take their two arguments.
    pub arguments: [Reg; 2],
    /// Where the helper gives the code, or else the number of the counter.
    pub result: Reg,
    pub saved: RegSet,
    save_area: i32,
}

impl Counting {
    /// The local in which the routine saves a register.
    pub fn save_of(&self, reg: Reg) -> i32 {
        self.save_area + SAVE_BYTES * self.saved.into_iter().take_while(|&other| other != reg).count() as i32
    }
}

/// `in_use` gives the registers that hold values when a loop's header is entered.
pub(crate) fn count<T: Target>(
    subtarget: Subtarget,
    function: &mut MachineFunction,
    in_use: impl Fn(&MachineFunction, usize) -> RegSet,
) {
    let registers = T::registers(subtarget);
    let mut helper = Assignment::default();
    let assigned = T::assign(subtarget, &Signature::new(&[Type::I64; 2], &[Type::I64]), &mut helper);
    let (Ok(()), &[Placement::Scalar(Location::Reg(first)), Placement::Scalar(Location::Reg(second))]) =
        (assigned, &helper.params[..])
    else {
        unreachable!("every C convention passes two words in registers")
    };
    let counted =
        (0..).zip(&function.blocks).filter(|(_, block)| block.is_loop_header && block.landing_pad.is_none());
    let headers: Vec<_> = counted.map(|(index, _)| index).take(MAX_COUNTED_LOOPS).collect();
    let live = headers.iter().fold(RegSet::EMPTY, |live, &header| live | in_use(function, header as usize));
    let frame = &mut function.frame;
    let saved =
        if headers.is_empty() { RegSet::EMPTY } else { live | (frame.preserved - registers.callee_saved) };
    if !headers.is_empty() {
        frame.reserve_outgoing(helper.stack_bytes, 0);
    }
    let save_area = frame.add_local(SAVE_BYTES as u32 * saved.len() as u32, 16, T::LOCALS_GROW_DOWN);

    let mut site = |target| {
        function.sites.push(Site { target, ..Site::default() });
        function.sites.len() as i32 - 1
    };
    let (hot_entry, hot_loop) =
        (site(Some(RelocationTarget::HotEntry)), site(Some(RelocationTarget::Helper(Helper::HotLoop))));
    let rest = site(T::thunk_for(subtarget, SharedOp::Call).map(RelocationTarget::Thunk));
    function.constants.push(MachineConstant::Linked(RelocationTarget::Profile, 0));
    let profile = Operand::constant(function.constants.len() - 1, Class::Word);
    let (arguments, result) = ([first, second], helper.results[0]);
    function.counting =
        Some(Counting { headers, hot_entry, hot_loop, rest, profile, arguments, result, saved, save_area });
}
