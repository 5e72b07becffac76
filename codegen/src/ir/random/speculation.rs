//! Guards, check points, inline caches and extra entries.

use super::control::Label;
use super::function::Generator;
use super::vm::{self, EXIT_IS_LINKABLE, EXIT_NUMBER_STEP, EXIT_READS_SLOT, EXIT_THROWS};
use crate::ir::Type::{I32, I64, V128};
use crate::ir::{Address, Convention, IntCondition, SideExit, Type, Value};

/// So many values can be passed in a tail call from any function of the C convention.
const MAX_LINKED_C_VALUES: usize = 4;

/// The sites that the functions of a program have made so far.
#[derive(Default)]
pub(super) struct Sites {
    pub guards: u32,
    exits: u32,
    /// Whether a `ref` may be a number, and so must be tested before it is followed.
    pub has_tags: bool,
}

/// The number of an exit or an entry, and the types of its values.
pub(super) type Numbered = (u32, Vec<Type>);

impl Generator<'_> {
    fn can_exit(&self) -> bool {
        self.interface.signature.results().iter().all(|result| result.ty() != V128)
    }

    /// A guard that counts how often it is reached. It fails one of the first times, and now and then after that.
    pub(super) fn guard(&mut self) {
        if !self.can_exit() {
            return;
        }
        let counter = Address::new(self.b.address_of(vm::PASSAGES), 4 * self.sites.guards as i32);
        self.sites.guards += 1;
        let (before, one) = (self.b.load(I32, counter), self.b.int(I32, 1));
        let count = self.b.add(before, one);
        self.b.store(count, counter);
        let mask = self.b.int(I32, self.choices.pick(&[-1, 15, 7, 3]));
        let (phase, fatal) =
            (self.b.and(count, mask), self.b.bits(I32, 1 + self.choices.up_to(vm::PATIENCE - 1)));
        let holds = self.b.icmp(IntCondition::Ne, phase, fatal);
        self.guard_on(holds);
        if self.choices.one_in(4) {
            self.nested(Self::inner_statements);
            let again = self.b.icmp(IntCondition::Ne, phase, fatal);
            self.guard_on(again);
        }
    }

    fn guard_on(&mut self, condition: Value) {
        if self.choices.one_in(2) {
            let (id, values) = self.exit_operands();
            return self.b.guard(condition, side_exit(id, &values));
        }
        let (failed, passed) = (self.b.block(), self.b.block());
        self.b.branch(condition, passed, failed);
        self.b.switch_to(failed);
        self.nested(|g| {
            g.inner_statements();
            g.exit();
        });
        self.b.switch_to(passed);
    }

    /// Ends the block with an exit.
    pub(super) fn exit(&mut self) {
        let (id, values) = self.exit_operands();
        self.b.exit(side_exit(id, &values));
    }

    pub(super) fn may_end_with_exit(&mut self) -> bool {
        self.options.speculation && self.can_exit() && self.choices.one_in(8)
    }

    fn exit_operands(&mut self) -> (u32, Vec<Value>) {
        if self.exits.is_empty() || !self.choices.one_in(3) {
            let exit = self.new_exit();
            self.exits.push(exit);
        }
        let (id, types) =
            self.exits[self.exits.len() - 1 - self.choices.skewed(&[0, 0, self.exits.len() - 1])].clone();
        // The handler knows nothing of a struct that is returned.
        if let Some(layout) = self.interface.signature.struct_result() {
            self.write_struct(self.b.param(0), layout);
        }
        let mut values = self.values(&types);
        if let Some(last) = values.last_mut().filter(|_| types.last() == Some(&I64)) {
            *last = self.b.get(self.hash);
        }
        if id & EXIT_READS_SLOT != 0 {
            let slot = self.b.stack_slot(8, 8);
            self.b.store(values[0], slot);
            values[0] = slot;
        }
        (id, values)
    }

    fn new_exit(&mut self) -> Numbered {
        let own = &self.interface.signature;
        let is_linkable = self.may_link
            && own.convention() != Convention::Cold
            && own.struct_result().is_none()
            && self.choices.one_in(2);
        let count = self.choices.skewed(if self.is_small { &[3] } else { &[3, 8, 40] });
        let mut types: Vec<_> = (0..count).map(|_| self.any_type()).filter(|&ty| ty != V128).collect();
        types.extend((!self.choices.one_in(8)).then_some(I64));
        let mut id = self.sites.exits * EXIT_NUMBER_STEP;
        self.sites.exits += 1;
        if is_linkable {
            id |= EXIT_IS_LINKABLE;
            if own.convention() == Convention::C {
                types.drain(..types.len().saturating_sub(MAX_LINKED_C_VALUES));
            }
        } else if self.choices.one_in(6) {
            id |= EXIT_READS_SLOT;
            types.insert(0, I64);
        }
        if self.options.exceptions && self.choices.one_in(4) {
            id |= EXIT_THROWS;
        }
        (id, types)
    }

    /// A check point whose other arm leaves, or does something else and comes back.
    pub(super) fn check_point(&mut self) {
        let (assumption, _) = self.choices.pick(&vm::ASSUMPTIONS);
        let (invalid, join) = (self.label(), self.label());
        let (block, args) = self.edge(&invalid);
        self.b.assume(assumption, (block, &args[..]));
        self.nested(|g| {
            g.inner_statements();
            g.terminator(&[&join], false);
        });
        self.b.switch_to(block);
        self.nested(|g| {
            invalid.params.iter().for_each(|&param| g.observe(param));
            let mark = g.constant(I64);
            g.observe(mark);
            g.inner_statements();
            if g.can_exit() && g.choices.one_in(4) { g.exit() } else { g.terminator(&[&join], false) }
        });
        self.b.switch_to(join.block);
        join.params.iter().for_each(|&param| self.define(param));
    }

    pub(super) fn inline_cache(&mut self) {
        let id = vm::THROWING_CACHE + u32::from(!self.options.exceptions) + self.choices.up_to(4) as u32;
        let key = match self.choices.pick(&[0, 1, 3, 15]) {
            0 => self.constant(I64),
            max => self.bounded(max),
        };
        let value = self.b.inline_cache(id, key);
        self.observe(value);
    }

    /// An extra entry that goes on at a label.
    pub(super) fn entry(&mut self, label: &Label) {
        let types: Vec<_> = (0..self.choices.skewed(&[2, 12])).map(|_| self.any_type()).collect();
        let id = self.entries.len() as u32;
        let (entered, values) = self.b.entry(id, &types);
        self.entries.push((id, types));
        let other = self.b.block();
        self.b.jump(other);
        self.b.switch_to(entered);
        self.nested(|g| {
            let start = g.scope.values.len();
            values.iter().for_each(|&value| g.define(value));
            g.observe_from(start, 3);
            g.terminator(&[label], false);
        });
        self.b.switch_to(other);
    }
}

fn side_exit(id: u32, values: &[Value]) -> SideExit<'_> {
    SideExit::new(id, values).with_linkable(id & EXIT_IS_LINKABLE != 0)
}
