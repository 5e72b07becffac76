//! Statements that use memory, in every form of address.

use super::function::Generator;
use super::{CONSTANTS, DATA_ALIGN, DATA_BYTES, MEMORY, THREAD_MEMORY};
use crate::ir::Type::{I8, I16, I32, I64, Ref};
use crate::ir::{Address, AtomicOp, Constant, IntCondition, Opcode, Ordering, Type, Value};

/// Bytes that have all been written. There are at least 16 of them.
#[derive(Clone, Copy)]
pub(super) struct Region {
    pub base: Value,
    size: u32,
    align: u32,
    writable: bool,
    alias_class: u8,
}

impl Generator<'_> {
    pub(super) fn add_data_regions(&mut self) {
        for (name, writable, alias_class) in [(MEMORY, true, 1), (CONSTANTS, false, 2)] {
            let base = self.b.address_of(name);
            self.scope.regions.push(Region {
                base,
                size: DATA_BYTES,
                align: DATA_ALIGN,
                writable,
                alias_class,
            });
        }
    }

    fn region(&mut self, writing: bool) -> Region {
        let region = self.choices.pick(&self.scope.regions);
        if writing && !region.writable { self.scope.regions[0] } else { region }
    }

    /// An offset at which `bytes` fit. Most are low, so that accesses meet.
    fn offset(&mut self, region: Region, bytes: u32) -> u32 {
        let room = region.size - bytes;
        let offset = self.choices.skewed(&[16, 16, room as usize]).min(room as usize) as u32;
        if self.choices.one_in(4) { offset } else { offset - offset % bytes.clamp(1, 16) }
    }

    /// `base + offset` as a value.
    pub(super) fn displace(&mut self, base: Value, offset: i64) -> Value {
        match self.b.node(base).constant() {
            _ if offset == 0 => base,
            Some(Constant::Symbol(symbol, old)) if self.choices.one_in(2) => {
                self.b.constant(I64, Constant::Symbol(symbol, old + offset))
            }
            _ => {
                let (opcode, sign) = self.choices.pick(&[(Opcode::Add, 1), (Opcode::Sub, -1)]);
                let offset = self.b.int(I64, sign * offset);
                self.b.arithmetic(opcode, &[base, offset])
            }
        }
    }

    /// An `i64` from 0 to `max`.
    pub(super) fn bounded(&mut self, max: u32) -> Value {
        let ty = self.integer_type();
        let mask = ((1u64 << (max + 1).ilog2()) - 1).min(127);
        let (value, mask) = (self.variable_value(ty), self.b.bits(ty, mask));
        let masked = self.b.and(value, mask);
        if ty == I64 {
            masked
        } else {
            self.b.operation(self.choices.pick(&[Opcode::ZExt, Opcode::SExt]), Some(I64), &[masked])
        }
    }

    /// A base and an offset that add up to `region.base + target`, often from far apart.
    fn split(&mut self, region: Region, target: i64) -> (Value, i32) {
        let offset = match self.choices.up_to(5) {
            0..=2 => target as i32,
            3 => 0,
            _ => self.choices.pick(&[
                i32::MAX,
                i32::MIN,
                127,
                128,
                -128,
                -129,
                256,
                -257,
                4095,
                4096,
                32768,
                1 << 24,
            ]),
        };
        (self.displace(region.base, target - i64::from(offset)), offset)
    }

    fn as_base(&mut self, base: Value) -> Value {
        if self.has_refs() && !self.is_managed(Ref) && self.choices.one_in(8) {
            self.b.int_to_ref(base)
        } else {
            base
        }
    }

    pub(super) fn address(&mut self, bytes: u32, writing: bool) -> Address {
        let region = self.region(writing);
        let start = self.offset(region, bytes);
        let (mut base, mut offset) = self.split(region, start.into());
        let mut index = None;
        if self.choices.one_in(2) {
            let shift = self.choices.up_to(3) as u8;
            let mut value = self.bounded((region.size - bytes - start) >> shift);
            match self.choices.up_to(7) {
                0 => {
                    let constant = self.choices.pick(&[1, -1, 1 << 28, -1 << 40]);
                    value = self.b.int(I64, constant);
                    (base, offset) = (self.displace(base, i64::from(offset) - (constant << shift)), 0);
                }
                1 => (value, base) = (self.displace(value, -200), self.displace(base, 200 << shift)),
                _ => {}
            }
            match self.choices.up_to(5) {
                // The same address as arithmetic, for the selector to fold.
                0 | 1 => {
                    let (opcode, operand) =
                        self.choices.pick(&[(Opcode::Shl, shift.into()), (Opcode::Mul, 1 << shift)]);
                    let operand = self.b.int(I64, operand);
                    let scaled = self.b.arithmetic(opcode, &[value, operand]);
                    base = if self.choices.one_in(2) {
                        self.b.add(scaled, base)
                    } else {
                        self.b.add(base, scaled)
                    };
                }
                2 if shift == 0 => (base, index) = (value, Some((base, 0))),
                _ => index = Some((value, shift)),
            }
        }
        let alias_class = self.choices.pick(&[0, region.alias_class]);
        Address { base: self.as_base(base), index, offset, alias_class, volatile: self.choices.one_in(10) }
    }

    pub(super) fn load(&mut self, ty: Type) -> Value {
        if self.is_managed(ty) {
            return self.load_ref();
        }
        // An index needs an integer, which may need a load in turn.
        if self.scope.values.len() < 4 || self.choices.one_in(2) {
            let region = self.region(false);
            let offset = self.offset(region, ty.bytes());
            return self.b.load(ty, Address::new(region.base, offset as i32));
        }
        let address = self.address(ty.bytes(), false);
        self.b.load(ty, address)
    }

    pub(super) fn load_any(&mut self) {
        let ty = self.any_type();
        let value = self.load(ty);
        self.define(value);
    }

    pub(super) fn load_or_store(&mut self) {
        match self.choices.up_to(5) {
            0 | 1 => self.load_any(),
            2 | 3 => {
                let ty = self.plain_type();
                let (address, value) = (self.address(ty.bytes(), true), self.exact_value(ty));
                self.b.store(value, address);
            }
            _ => self.update(),
        }
    }

    /// A load, a store and an operation that a selector may combine, and near misses that it must not.
    fn update(&mut self) {
        let ty = self.integer_type();
        let (from, operand) = (self.address(2 * ty.bytes(), true), self.value(ty));
        let neighbour = from.offset.checked_add(ty.bytes() as i32).filter(|_| self.choices.one_in(4));
        let to = Address { offset: neighbour.unwrap_or(from.offset), ..from };
        let old = self.b.load(ty, from);
        if self.choices.one_in(4) {
            self.b.store(operand, from);
        }
        let opcode = self.choices.pick(&[Opcode::Add, Opcode::Sub, Opcode::And, Opcode::Or, Opcode::Xor]);
        let new = self.b.arithmetic(opcode, &self.choices.pick(&[[old, operand], [operand, old]]));
        self.b.store(new, to);
        let stored = self.b.load(ty, to);
        let seen = self.choices.pick(&[stored, stored, old, new]);
        self.observe(seen);
    }

    pub(super) fn atomic_operation(&mut self) {
        use Ordering::{AcqRel, Acquire, Relaxed, Release, SeqCst};
        let ty = self.type_among(&[I64, I32, I16, I8, Ref]);
        let ty = self.unmanaged(ty);
        let region =
            Some(self.region(true)).filter(|it| it.align >= ty.bytes()).unwrap_or(self.scope.regions[0]);
        let start = self.offset(region, ty.bytes()) & !(ty.bytes() - 1);
        let (base, offset) = self.split(region, start.into());
        let (base, value, ordering) = (self.as_base(base), self.value(ty), self.choices.pick(Ordering::ALL));
        let result = match self.choices.up_to(7) {
            0 => self.b.atomic_load(ty, base, offset, self.choices.pick(&[Relaxed, Acquire, SeqCst])),
            1 => {
                return self.b.atomic_store(
                    value,
                    base,
                    offset,
                    self.choices.pick(&[Relaxed, Release, SeqCst]),
                );
            }
            2 => return self.b.fence(self.choices.pick(&[Acquire, Release, AcqRel, SeqCst])),
            3..=5 if ty != Ref => {
                self.b.atomic_rmw(self.choices.pick(AtomicOp::ALL), value, base, offset, ordering)
            }
            _ => {
                let succeeds = self.choices.one_in(2);
                let expected =
                    if succeeds { self.b.load(ty, Address::new(base, offset)) } else { self.value(ty) };
                self.b.atomic_cas(expected, value, base, offset, ordering)
            }
        };
        self.define(result);
    }

    pub(super) fn bulk_operation(&mut self) {
        let opcode = self.choices.pick(&[Opcode::MemSet, Opcode::MemMove, Opcode::MemCopy]);
        let to = self.region(true);
        // No writable region overlaps the constants.
        let from = if opcode == Opcode::MemCopy { self.scope.regions[1] } else { self.region(false) };
        let most = (self.choices.skewed(&[9, 40, 200]) as u32).min(to.size).min(from.size);
        let length = if self.choices.one_in(3) { self.bounded(most) } else { self.b.int(I64, most.into()) };
        let [destination, source] = [to, from].map(|region| {
            let offset = self.offset(region, most);
            self.displace(region.base, offset.into())
        });
        let second = match opcode {
            Opcode::MemSet => self.value(I8),
            _ if self.choices.one_in(20) => destination,
            _ => source,
        };
        self.b.operation(opcode, None, &[destination, second, length]);
    }

    pub(super) fn stack_operation(&mut self) {
        match self.choices.up_to(9) {
            0..=3 => self.add_stack_region(false),
            4 => self.add_stack_region(true),
            5 => self.nested(|g| {
                let mark = g.b.stack_save();
                g.add_stack_region(true);
                g.inner_statements();
                g.b.stack_restore(mark);
            }),
            6 => {
                let base = self.b.thread_local(THREAD_MEMORY);
                self.scope.regions.push(Region { base, alias_class: 3, ..self.scope.regions[0] });
            }
            7 if !self.options.portable => {
                let address =
                    if self.choices.one_in(2) { self.b.frame_address() } else { self.b.return_address() };
                let null = self.b.int(I64, 0);
                let is_set = self.b.icmp(IntCondition::Ne, address, null);
                self.define(is_set);
            }
            _ => {
                let (condition, a, b) = (self.condition(), self.region(true), self.region(true));
                let base = self.b.select(condition, a.base, b.base);
                let (size, align) = (a.size.min(b.size), a.align.min(b.align));
                self.scope.regions.push(Region { base, size, align, writable: true, alias_class: 0 });
            }
        }
    }

    fn add_stack_region(&mut self, is_dynamic: bool) {
        let size = 16 + self.choices.skewed(&[0, 16, 100, 240]) as u32;
        let align = 1 << self.choices.skewed(&[3, 4, 4, 7, 13]);
        // Some frames are larger than a page, or than a short offset reaches.
        let spare = if self.choices.one_in(12) { self.choices.skewed(&[5_000, 40_000]) as u32 } else { 0 };
        let start = if is_dynamic {
            let least = self.b.int(I64, (size + spare).into());
            let extra = self.choices.one_in(2).then(|| self.bounded(100));
            let bytes = extra.map_or(least, |extra| self.b.add(least, extra));
            self.b.stack_alloc(bytes, align)
        } else {
            self.b.stack_slot(size + spare, align)
        };
        self.observe_alignment(start, align);
        let (base, length) =
            (self.displace(start, (spare - spare % align).into()), self.b.int(I64, size.into()));
        self.b.memcpy(base, self.scope.regions[self.choices.count(1)].base, length);
        self.scope.regions.push(Region { base, size, align, writable: true, alias_class: 4 });
    }

    pub(super) fn observe_alignment(&mut self, address: Value, align: u32) {
        let mask = self.b.int(I64, i64::from(align) - 1);
        let excess = self.b.and(address, mask);
        self.observe(excess);
    }
}
