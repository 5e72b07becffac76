//! `ref` values that point to objects, and the safepoints at which those move.
//!
//! A `ref` is kept only where a collector sees it: in values, root slots, objects and the context. Its bits are
//! used only before the next safepoint. It is observed by its object's serial number.

use super::CONTEXT;
use super::function::Generator;
use super::vm::{self, DATA_FIELD, GLOBAL_COUNT, GLOBALS, OBJECTS, POLL_FLAGS, REF_FIELDS};
use crate::ir::Type::{I32, I64, Ref};
use crate::ir::{Address, IntCondition, Ordering, Signature, Type, Value};

/// The address of a root slot whose words have all been written, and their number.
pub(super) type RootSlot = (Value, u32);

impl Generator<'_> {
    /// Whether the program may have values of type `ref` at all.
    pub(super) fn has_refs(&self) -> bool {
        self.types.contains(&Ref)
    }

    /// Whether values of a type may point into the heap.
    pub(super) fn is_managed(&self, ty: Type) -> bool {
        ty == Ref && self.options.speculation
    }

    /// The type, or another of its size if any bits must be able to stand for it.
    pub(super) fn unmanaged(&self, ty: Type) -> Type {
        if self.is_managed(ty) { I64 } else { ty }
    }

    pub(super) fn constant_ref(&mut self) -> Value {
        if self.sites.has_tags && self.choices.one_in(2) {
            return self.b.bits(Ref, self.choices.bits() >> self.choices.up_to(63) | 1);
        }
        self.embedded()
    }

    fn embedded(&mut self) -> Value {
        self.b.embedded(1 + self.choices.up_to(OBJECTS - 1))
    }

    /// The `ref`, or an object in its place if it is a number.
    fn object(&mut self, reference: Value) -> Value {
        if !self.sites.has_tags {
            return reference;
        }
        let (bits, one, substitute) = (self.b.ref_to_int(reference), self.b.int(I64, 1), self.embedded());
        let is_number = self.b.and(bits, one);
        self.b.select(is_number, substitute, reference)
    }

    fn any_object(&mut self) -> Value {
        let reference = self.variable_value(Ref);
        self.object(reference)
    }

    /// What tells a `ref` from others, wherever its object is.
    pub(super) fn identity(&mut self, reference: Value) -> Value {
        let object = self.object(reference);
        let base = if self.choices.one_in(3) { self.b.ref_to_int(object) } else { object };
        let serial = self.b.load(I64, base);
        if !self.sites.has_tags {
            return serial;
        }
        let (is_object, bits) =
            (self.b.icmp(IntCondition::Eq, object, reference), self.b.ref_to_int(reference));
        self.b.select(is_object, serial, bits)
    }

    /// A place that holds a `ref`. No `i64` in it lasts beyond a safepoint.
    fn ref_place(&mut self) -> Address {
        let has_object = self.scope.values.iter().any(|&value| self.ty(value) == Ref);
        let (first, count) = match self.choices.up_to(2) {
            1 if has_object => (Address::new(self.any_object(), REF_FIELDS), 2),
            2 if !self.root_slots.is_empty() => {
                let (slot, words) = self.choices.pick(&self.root_slots);
                (slot.into(), words)
            }
            _ => (Address::new(self.b.address_of(CONTEXT), GLOBALS), GLOBAL_COUNT as u32),
        };
        if self.scope.values.len() >= 4 && self.choices.one_in(6) {
            return first.with_index(self.bounded(count - 1), 3);
        }
        Address { offset: first.offset + 8 * self.choices.count(count as usize - 1) as i32, ..first }
    }

    pub(super) fn load_ref(&mut self) -> Value {
        let place = self.ref_place();
        self.b.load(Ref, place)
    }

    pub(super) fn add_root_slots(&mut self) {
        for _ in 0..self.choices.skewed(&[0, 1, 3]) {
            let words = 1 + self.choices.skewed(if self.is_small { &[1] } else { &[1, 3, 3, 40] }) as u32;
            let slot = self.b.root_slot(words);
            // A collector may look before anything is stored.
            if self.choices.one_in(4) {
                self.safepoint();
            }
            for word in 0..words {
                let reference = self.value(Ref);
                self.copy_or_store(reference, Address::new(slot, 8 * word as i32));
            }
            self.root_slots.push((slot, words));
        }
    }

    fn copy_or_store(&mut self, reference: Value, to: Address) {
        if !self.choices.one_in(3) {
            return self.b.store(reference, to);
        }
        let from = self.ref_place();
        self.copy_ref(from, to);
    }

    /// Copies a `ref` as bytes, as a front end that copies a struct would.
    fn copy_ref(&mut self, from: Address, to: Address) {
        if from.index.is_some() || to.index.is_some() || self.choices.one_in(2) {
            let bits = self.b.load(I64, from);
            return self.b.store(bits, to);
        }
        let [to, from] = [to, from].map(|Address { base, offset, .. }| {
            let base = if self.ty(base) == Ref { self.b.ref_to_int(base) } else { base };
            self.displace(base, offset.into())
        });
        let length = self.b.int(I64, 8);
        self.b.memmove(to, from, length);
    }

    pub(super) fn heap_operation(&mut self) {
        let result = match self.choices.up_to(10) {
            0 | 1 => self.load_ref(),
            2 | 3 => {
                let (reference, place) = (self.value(Ref), self.ref_place());
                return self.copy_or_store(reference, place);
            }
            4 => {
                let (object, number) = (self.any_object(), self.value(I64));
                let data = Address::new(object, DATA_FIELD);
                let old = self.b.load(I64, data);
                if self.choices.one_in(2) {
                    self.safepoint();
                }
                let new = self.b.add(old, number);
                self.b.store(new, data);
                new
            }
            5 => {
                let (object, expected, new) = (self.any_object(), self.value(Ref), self.value(Ref));
                match self.choices.up_to(2) {
                    0 => self.b.atomic_load(Ref, object, REF_FIELDS, Ordering::Acquire),
                    1 => return self.b.atomic_store(new, object, REF_FIELDS, Ordering::Release),
                    _ => self.b.atomic_cas(expected, new, object, REF_FIELDS, Ordering::SeqCst),
                }
            }
            6 => self.round_trip(),
            7 => {
                let (a, b) = (self.value(Ref), self.value(Ref));
                let is_same = self.b.icmp(IntCondition::Eq, a, b);
                self.safepoint();
                is_same
            }
            8 => self.park_as_bytes(),
            _ => return self.repeat_across_safepoint(),
        };
        self.define(result);
    }

    /// A `ref` that has passed a safepoint in a root slot, which only ever is copied to and from.
    fn park_as_bytes(&mut self) -> Value {
        let (slot, place) = (Address::from(self.b.root_slot(1)), self.ref_place());
        self.copy_ref(place, slot);
        self.safepoint();
        self.copy_ref(slot, place);
        self.b.load(Ref, place)
    }

    /// A `ref` that has been a number, perhaps across a call that does not collect.
    fn round_trip(&mut self) -> Value {
        let reference = self.value(Ref);
        let bits = self.b.ref_to_int(reference);
        if self.choices.one_in(2) {
            let (peek, seen) = (self.b.address_of(vm::PEEK), self.b.int_to_ref(bits));
            let identity = self.b.call_without_collection(peek, &Signature::new(&[Ref], &[I64]), &[seen])[0];
            self.define(identity);
        }
        let again = self.b.int_to_ref(bits);
        if self.choices.one_in(2) {
            self.safepoint();
        }
        again
    }

    /// The same load and the same cast on both sides of a safepoint.
    fn repeat_across_safepoint(&mut self) {
        let (place, kept) = (self.ref_place(), self.variable_value(Ref));
        for is_first in [true, false] {
            let loaded = self.b.load(Ref, place);
            self.observe(loaded);
            self.observe(kept);
            if is_first {
                self.safepoint();
            }
        }
    }

    pub(super) fn safepoint(&mut self) {
        if self.interface.signature.context().is_some() && !self.choices.one_in(3) {
            if self.choices.one_in(2) {
                let may_throw = self.options.exceptions && self.choices.one_in(4);
                let flag =
                    self.b.bits(I32, if may_throw { vm::THROWING_POLL } else { self.choices.up_to(1) });
                let context = self.b.address_of(CONTEXT);
                self.b.store(flag, Address::new(context, POLL_FLAGS[1]));
            }
            return self.b.poll(self.choices.pick(&POLL_FLAGS));
        }
        let (collect, args) = (self.b.address_of(vm::COLLECT), self.values(&[I64, Ref]));
        let object = self.b.call(collect, &Signature::new(&[I64, Ref], &[Ref]), &args)[0];
        self.define(object);
    }

    /// A call during which the host is told not to collect.
    pub(super) fn call_pinned(&mut self, callee: Value, signature: &Signature, args: &[Value]) -> Vec<Value> {
        let pinned = Address::new(self.b.address_of(CONTEXT), vm::PINNED);
        let (before, one) = (self.b.load(I64, pinned), self.b.int(I64, 1));
        self.b.store(one, pinned);
        let results = self.b.call_without_collection(callee, signature, args).to_vec();
        self.b.store(before, pinned);
        results
    }
}
