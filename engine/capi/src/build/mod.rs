//! The builder: its life, its blocks and variables, and constants.

/// Functions on a builder. In their bodies `$this` is the [`Building`].
macro_rules! builder_methods {
    ($this:ident; $($methods:tt)*) => {
        methods! { $this: crate::build::Building, $this.scope(); $($methods)* }
    };
}

mod arithmetic;
mod control;
mod handles;
mod memory;
mod speculation;

use std::cell::Cell;
use std::ops::Range;
use std::sync::atomic::{AtomicU32, Ordering};

use fettle::ir::{
    Block, BlockCall, Body, Builder, Inlining, Param, Position, Results, Signature, Type, Value, Variable,
};

use crate::convert::{Finished, List, Number, Scope};
use crate::error::{Draft, Failure, Result};
use crate::signature::element;
use handles::{Target, mistyped};

pub(crate) struct Building {
    ir: Builder,
    /// What tells this builder's handles from others'. It is never 0.
    serial: u32,
    signature: Signature,
    targets: Targets,
    latest_call: Option<Results>,
    latest_entry: Vec<Value>,
}

/// Blocks with arguments. They let every edge be one small handle.
#[derive(Default)]
struct Targets {
    entries: Vec<(Block, Range<usize>)>,
    args: Vec<Value>,
}

impl Targets {
    fn add(&mut self, block: Block, args: &[Value]) -> Target {
        self.entries.push((block, self.args.len()..self.args.len() + args.len()));
        self.args.extend_from_slice(args);
        Target::WithArgs(self.entries.len() - 1)
    }

    #[inline]
    fn get(&self, target: Target) -> BlockCall<'_> {
        match target {
            Target::Block(block) => block.into(),
            Target::WithArgs(index) => {
                let (block, args) = &self.entries[index];
                (*block, &self.args[args.clone()]).into()
            }
        }
    }
}

impl Building {
    fn new(name: &str, signature: &Signature) -> Self {
        static BUILDERS: AtomicU32 = AtomicU32::new(0);
        Self {
            ir: Builder::new(name, signature.clone()),
            serial: BUILDERS.fetch_add(1, Ordering::Relaxed) % u32::MAX + 1,
            signature: signature.clone(),
            targets: Targets::default(),
            latest_call: None,
            latest_entry: Vec::new(),
        }
    }

    #[inline]
    fn scope(&self) -> Scope<'_> {
        let targets = self.targets.entries.len();
        Scope { owner: self.serial, builder: Some(&self.ir), targets, latest: Cell::new(None) }
    }

    /// Checks arguments or results against a signature's.
    #[inline]
    fn check_list(&self, values: &[Value], wanted: &[Param], name: &str) -> Result<()> {
        if values.len() != wanted.len() {
            let (given, wanted) = (values.len(), wanted.len());
            return Err(
                Failure::argument(format_args!("has {given} values, and must have {wanted}")).about(name)
            );
        }
        for (index, (&value, wanted)) in values.iter().zip(wanted).enumerate() {
            let ty = self.ir.type_of(value);
            if ty != Some(wanted.ty()) {
                return Err(mistyped(ty, wanted.ty().name()).at(index).about(name));
            }
        }
        Ok(())
    }
}

objects! {
    /// Builds one function. Instructions go to the end of the current block, which is at first the entry.
    /// It keeps its first error, so only `fettle_builder_finish` needs checking.
    fettle_builder = Draft<Building>, fettle_builder_free(builder);
}

functions! {
    /// Starts a function. End it with `fettle_builder_finish`, or abandon it with `fettle_builder_free`.
    fn fettle_builder_new(name: &str, signature: Finished<Signature>) -> Box<Draft<Building>> {
        Draft::new(Building::new(name, signature))
    }

    /// Completes and verifies the function, or reports the builder's first error.
    fn fettle_builder_finish(builder: Box<Draft<Building>>) -> Box<Body> {
        builder.finish()?.ir.finish()?.into()
    }
}

builder_methods! {
    builder;

    /// Makes room for about this many more instructions.
    fn fettle_builder_reserve(instructions: usize) { builder.ir.reserve(instructions) }

    /// The function's parameter number `index`.
    fn fettle_builder_param(index: usize) -> Value {
        element(builder.signature.params(), index)?;
        builder.ir.param(index)
    }

    /// The type of a value.
    fn fettle_builder_type_of(value: Value) -> Number<Type> {
        builder.ir.type_of(value).map_or(Number::new(0), Number::from)
    }

    /// A new, empty block. Every block must end with a terminator.
    fn fettle_builder_block() -> Block { builder.ir.block() }

    /// Adds a parameter to a block other than the entry.
    fn fettle_builder_block_param(block: Block, r#type: Type) -> Value {
        builder.ir.block_param(block, r#type)
    }

    /// A block with arguments for its parameters. Give it wherever an instruction takes a block to go to.
    fn fettle_builder_target(block: Block, args[count]: List<Value>) -> Target {
        builder.targets.add(block, &args)
    }

    /// The address of a block: a small number, counted from 1, that can be kept in data.
    fn fettle_builder_block_address(block: Block) -> i64 { builder.ir.block_address(block) }

    /// Says that a block seldom runs, so that it is placed out of line.
    fn fettle_builder_set_cold(block: Block) { builder.ir.set_cold(block) }

    /// Makes `block` the one that instructions are added to.
    fn fettle_builder_switch_to(block: Block) { builder.ir.switch_to(block) }

    /// The block that instructions are added to.
    fn fettle_builder_current_block() -> Block { builder.ir.current_block() }

    /// Whether the current block has its terminator.
    fn fettle_builder_is_terminated() -> bool { builder.ir.is_terminated() }

    /// Names the host's source file, which positions refer to.
    fn fettle_builder_set_source_file(file: &str) { builder.ir.set_source_file(file) }

    /// Gives the instructions that follow a position in the host's source. Both count from 1, and 0 is
    /// unknown.
    fn fettle_builder_set_position(line: u32, column: u32) {
        builder.ir.set_position(Position { line, column })
    }

    /// Says whether the optimiser should copy this function into its callers.
    fn fettle_builder_set_inlining(inlining: Inlining) { builder.ir.set_inlining(inlining) }

    /// A new variable, which the builder turns into SSA. It is zero until it is set.
    fn fettle_builder_variable(r#type: Type) -> Variable { builder.ir.variable(r#type) }

    /// The type of a variable.
    fn fettle_builder_type_of_variable(variable: Variable) -> Number<Type> {
        builder.ir.type_of_variable(variable).map_or(Number::new(0), Number::from)
    }

    /// Assigns a variable.
    fn fettle_build_set(variable: Variable, value: Value) {
        let (ty, wanted) = (builder.ir.type_of(value), builder.ir.type_of_variable(variable));
        if ty != wanted {
            return Err(mistyped(ty, wanted.map_or("the variable's", Type::name)).about("value"));
        }
        builder.ir.set(variable, value)
    }

    /// The value that a variable has at this point.
    fn fettle_build_get(variable: Variable) -> Value { builder.ir.get(variable) }

    /// An integer or `ref` constant: the low bits of `value`. Any block can use a constant.
    fn fettle_build_int(r#type: Type, value: i64) -> Value {
        if !r#type.is_int() && r#type != Type::Ref {
            let complaint = format_args!("is {}, and must be an integer or a ref", r#type);
            return Err(Failure::argument(complaint).about("type"));
        }
        builder.ir.int(r#type, value)
    }

    /// An `f32` constant.
    fn fettle_build_f32(value: f32) -> Value { builder.ir.f32(value) }

    /// An `f64` constant.
    fn fettle_build_f64(value: f64) -> Value { builder.ir.f64(value) }

    /// A constant of any type, from its bits. A `v128` gets zeros in its high half.
    fn fettle_build_bits(r#type: Type, bits: u64) -> Value { builder.ir.bits(r#type, bits) }

    /// The address of the function or data that has this name where the function is linked.
    fn fettle_build_address_of(name: &str) -> Value { builder.ir.address_of(name) }
}
