//! Finds how a function uses its stack slots.

use super::memory::is_plain_access;
use crate::entity::EntityVec;
use crate::ir::{Function, Node, Opcode, Slot, SlotData, SlotKind, Type, Value};

/// The slot, offset and type of a plain access that lies within a slot.
pub(super) type SlotAccess = (Slot, u32, Type);

pub(super) struct SlotUses {
    /// By slot, whether its address is ever anything but the base of a [`SlotAccess`].
    pub escapes: EntityVec<Slot, bool>,
    pub accesses: Vec<SlotAccess>,
}

impl SlotUses {
    /// Of the instructions and edge arguments whose nodes are in `tables`.
    pub fn new<'a>(
        tables: &Function,
        insts: impl Iterator<Item = &'a Value>,
        args: impl Iterator<Item = &'a Value>,
    ) -> Self {
        let (mut escapes, mut accesses) = (EntityVec::filled(tables.slots.len(), false), Vec::new());
        let mut escape =
            |&value: &Value| slot_of(tables, value).into_iter().for_each(|slot| escapes[slot] = true);
        insts.for_each(|&inst| {
            let node = tables.node(inst);
            match slot_access(tables, node) {
                Some(access) => {
                    accesses.push(access);
                    node.args[..usize::from(node.opcode == Opcode::Store)].iter().for_each(&mut escape);
                }
                None => tables.operands(inst).iter().for_each(&mut escape),
            }
        });
        args.for_each(escape);
        Self { escapes, accesses }
    }
}

#[inline]
pub(super) fn slot_access(tables: &Function, node: &Node) -> Option<SlotAccess> {
    let address = Some(node).filter(|node| is_plain_access(node))?.address();
    let slot = slot_of(tables, address.base).filter(|_| address.index.is_none())?;
    let (offset, ty) =
        (u32::try_from(address.offset).ok()?, node.ty.unwrap_or_else(|| tables.ty(node.args[0])));
    let SlotData { size, kind, .. } = tables.slots[slot];
    // A root slot keeps an object alive until it is overwritten, and a value only until its last use.
    (offset + ty.bytes() <= size && kind != SlotKind::Roots).then_some((slot, offset, ty))
}

#[inline]
fn slot_of(tables: &Function, value: Value) -> Option<Slot> {
    let node = tables.node(value);
    (node.opcode == Opcode::SlotAddress).then_some(Slot(node.immediate))
}
