//! Turns a fuzzer's bytes into a generator's decisions.

use std::cell::{Cell, RefCell};

use fettle_codegen::ir::Unit;
use fettle_codegen::ir::random::{self, Choices, Options, Seeded};

/// The first eight bytes are a seed, and each later one is added to one of the decisions that follow from it. A short
/// input so gives a program of full size, and changing a byte changes little else.
pub struct Input {
    seeded: Seeded,
    changes: std::vec::IntoIter<u8>,
}

pub fn from_seed(seed: u64) -> Vec<u8> {
    seed.to_le_bytes().into()
}

impl Input {
    pub fn new(bytes: &[u8]) -> Self {
        let (seed, changes) = bytes.split_at(bytes.len().min(size_of::<u64>()));
        let seed = seed.iter().rfold(0, |seed, &byte| seed << 8 | u64::from(byte));
        Self { seeded: Seeded::new(seed), changes: Vec::from(changes).into_iter() }
    }

    pub fn flag(&mut self) -> bool {
        self.up_to(1) == 1
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.up_to(items.len() as u64 - 1) as usize]
    }

    /// A program with or without exceptions and speculation.
    pub fn program(&mut self) -> Unit {
        let options = Options::default().with_exceptions(self.flag()).with_speculation(self.flag());
        random::program(self, options)
    }
}

impl Choices for Input {
    fn up_to(&mut self, max: u64) -> u64 {
        let change = self.changes.next().unwrap_or(0);
        ((u128::from(self.seeded.up_to(max)) + u128::from(change)) % (u128::from(max) + 1)) as u64
    }
}

/// The decisions of a run that its own callbacks enter again, and the steps that it has left.
pub struct Dice {
    input: RefCell<Input>,
    fuel: Cell<u32>,
}

impl Dice {
    pub fn new(input: Input, fuel: u32) -> Self {
        Self { input: input.into(), fuel: fuel.into() }
    }

    /// Takes a step, if one is left.
    pub fn spend(&self) -> bool {
        self.fuel.replace(self.fuel.get().saturating_sub(1)) > 0
    }

    pub fn below(&self, limit: u64) -> u64 {
        self.input.borrow_mut().up_to(limit - 1)
    }

    pub fn one_in(&self, odds: u64) -> bool {
        self.below(odds) == 0
    }

    pub fn pick<T: Copy>(&self, items: &[T]) -> T {
        self.input.borrow_mut().pick(items)
    }

    pub fn any<T: Copy>(&self, items: &[T]) -> Option<T> {
        (!items.is_empty()).then(|| self.pick(items))
    }
}
