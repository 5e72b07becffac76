//! Writes the body of a function.

use smallvec::SmallVec;
use wasm_encoder::{BlockType, Catch, Encode, Ieee32, Ieee64, InstructionSink, MemArg};

use super::function::{Exit, Reg, Step, WasmFunction};
use super::link::Linker;
use super::locals::Locals;
use super::ops::{MAX_TABLE_ENTRIES, Numeric, Op, value_type};
use crate::analysis::ControlFlow;
use crate::ir::{Block, Position, TrapCode, Type};
use crate::structure::{Flow, Marker, Nesting};

/// Up to so many moves are made ahead of a `br_if`, whichever way it goes, which is shorter than an `if`.
const MAX_EARLY_MOVES: usize = 8;

/// A function that needs only the indices of what it refers to.
pub(super) struct Prepared {
    pub function: WasmFunction,
    pub flow: Flow,
    pub nesting: Nesting,
    pub locals: Locals,
}

pub(super) fn encode(prepared: &Prepared, linker: &Linker<'_>) -> Vec<u8> {
    let Prepared { function, flow, nesting, locals } = prepared;
    let label = locals.types.len() as u32;
    let mut encoder = Encoder { function, flow, nesting, locals, linker, label, bytes: Vec::new() };
    encoder.declare_locals();
    for &marker in &nesting.markers {
        match marker {
            Marker::Block => _ = encoder.sink().block(BlockType::Empty),
            Marker::Loop => _ = encoder.sink().loop_(BlockType::Empty),
            Marker::End => _ = encoder.sink().end(),
            Marker::Code(block) if flow.is_dispatch(block) => encoder.dispatch(block),
            Marker::Code(block) => encoder.block(block),
        }
    }
    // Nothing falls out of a final loop, but validation does not know that.
    if nesting.markers.last() == Some(&Marker::End) {
        encoder.sink().unreachable();
    }
    encoder.sink().end();
    encoder.bytes
}

struct Encoder<'a> {
    function: &'a WasmFunction,
    flow: &'a Flow,
    nesting: &'a Nesting,
    locals: &'a Locals,
    linker: &'a Linker<'a>,
    /// The local that dispatch blocks read.
    label: u32,
    bytes: Vec<u8>,
}

/// What taking an edge involves.
struct Transfer {
    /// The block of the function that it leads to, unless it starts at a dispatch.
    target: Option<Block>,
    /// Arguments, each with the local that it is not in yet.
    moves: SmallVec<[(Reg, u32); 4]>,
    label: Option<u32>,
    /// None if it falls through.
    depth: Option<u32>,
}

impl Transfer {
    /// Whether a branch is all that it takes.
    fn is_bare(&self) -> bool {
        self.moves.is_empty() && self.label.is_none()
    }

    /// The depth of an edge that cannot be the one that falls through.
    fn branch_depth(&self) -> u32 {
        self.depth.expect("only one edge of a block falls through, and none of a table")
    }
}

impl Encoder<'_> {
    fn sink(&mut self) -> InstructionSink<'_> {
        InstructionSink::new(&mut self.bytes)
    }

    fn declare_locals(&mut self) {
        let params = self.function.blocks.first().map_or(0, |entry| entry.params.len());
        let mut types = self.locals.types[params..].to_vec();
        types.extend(self.flow.has_dispatch().then_some(Type::I32));
        let runs = types.chunk_by(PartialEq::eq);
        runs.clone().count().encode(&mut self.bytes);
        for run in runs {
            run.len().encode(&mut self.bytes);
            value_type(run[0]).encode(&mut self.bytes);
        }
    }

    fn block(&mut self, block: Block) {
        let contents = &self.function.blocks[block];
        let steps = &contents.steps[..];
        match &contents.exit {
            Exit::Leave => match steps {
                [steps @ .., Step::Op(Op::Return)]
                    if self.nesting.markers.last() == Some(&Marker::Code(block)) =>
                {
                    self.steps(steps);
                }
                _ => self.steps(steps),
            },
            Exit::Jump => {
                self.steps(steps);
                self.take(&self.transfer(block, 0), 0);
            }
            Exit::Branch => self.branch(steps, self.transfer(block, 0), self.transfer(block, 1)),
            Exit::Table(entries) => self.table(block, entries, |this| this.steps(steps)),
            Exit::Invoke => self.invoke(steps, &self.transfer(block, 0), &self.transfer(block, 1)),
        }
    }

    fn dispatch(&mut self, block: Block) {
        let label = self.label;
        if self.flow.ends_with_branch(block) {
            self.sink().local_get(label);
            self.branch(&[], self.transfer(block, 1), self.transfer(block, 0));
        } else {
            let entries: Vec<_> = (0..self.flow.edge_count(block) as u32).collect();
            self.table(block, &entries, |this| _ = this.sink().local_get(label));
        }
    }

    fn transfer(&self, block: Block, edge: usize) -> Transfer {
        let (mut target, mut moves) = (None, SmallVec::new());
        if !self.flow.is_dispatch(block) {
            let (link, locals) = (&self.function.blocks[block].links[edge], self.locals);
            let params = self.function.blocks[link.target].params.iter().map(|&param| locals.of(param));
            let is_elsewhere = |&(arg, local): &(Reg, u32)| {
                self.function.regs[arg].constant.is_some() || locals.of(arg) != local
            };
            target = Some(link.target);
            moves.extend(link.args.iter().copied().zip(params).filter(is_elsewhere));
        }
        Transfer {
            target,
            moves,
            label: self.flow.route(block, edge).label,
            depth: self.nesting.depths(self.flow, block)[edge],
        }
    }

    /// Takes an edge from within `scopes` more scopes than its block has.
    fn take(&mut self, transfer: &Transfer, scopes: u32) {
        self.prepare(transfer);
        transfer.depth.iter().for_each(|&depth| _ = self.sink().br(depth + scopes));
    }

    /// Does all that an edge needs but the branch.
    fn prepare(&mut self, transfer: &Transfer) {
        // All are read before any is written, so that moves can go round in a cycle.
        for &(arg, _) in &transfer.moves {
            self.steps(&[self.function.regs[arg].constant.map_or(Step::Get(arg), Step::Op)]);
        }
        transfer.moves.iter().rev().for_each(|&(_, local)| _ = self.sink().local_set(local));
        let label = self.label;
        transfer.label.iter().for_each(|&value| _ = self.sink().i32_const(value as i32).local_set(label));
    }

    fn branch(&mut self, steps: &[Step], if_true: Transfer, if_false: Transfer) {
        let is_better_last = |edge: &Transfer| (edge.depth.is_none(), !edge.is_bare());
        let (first, last) = if is_better_last(&if_true) > is_better_last(&if_false) {
            self.negated(steps);
            (if_false, if_true)
        } else {
            self.steps(steps);
            (if_true, if_false)
        };
        if !self.disturbs(&first, &last) {
            self.prepare(&first);
            self.sink().br_if(first.branch_depth());
        } else {
            self.sink().if_(BlockType::Empty);
            self.take(&first, 1);
            self.sink().end();
        }
        self.take(&last, 0);
    }

    /// Whether an edge's moves would change what another needs. The label is needed only where it has just been set.
    fn disturbs(&self, edge: &Transfer, other: &Transfer) -> bool {
        let is_read = |local: u32| {
            other
                .moves
                .iter()
                .any(|&(arg, _)| self.function.regs[arg].constant.is_none() && self.locals.of(arg) == local)
        };
        let is_needed = |local| {
            other.target.is_some_and(|target| self.locals.is_live_into(local, target)) || is_read(local)
        };
        edge.moves.len() > MAX_EARLY_MOVES || edge.moves.iter().any(|&(_, local)| is_needed(local))
    }

    /// Writes steps that leave a condition, so that they leave its opposite.
    fn negated(&mut self, steps: &[Step]) {
        if let [ref before @ .., Step::Op(Op::Numeric(test, ty)), Step::Op(Op::Decide)] = *steps
            && (test.inverse().is_some() || (test, ty) == (Numeric::Eqz, Type::I32))
        {
            self.steps(before);
            test.inverse().into_iter().for_each(|inverse| self.op(Op::Numeric(inverse, ty)));
        } else {
            self.steps(steps);
            self.sink().i32_eqz();
        }
    }

    /// An edge that needs more than a branch gets a `block` of its own around the table, and is taken at its end.
    fn table(&mut self, block: Block, entries: &[u32], push_index: impl Fn(&mut Self)) {
        let edges: Vec<_> = (0..self.flow.edge_count(block)).map(|edge| self.transfer(block, edge)).collect();
        let detours: Vec<_> = edges.iter().filter(|edge| !edge.is_bare()).collect();
        let (scopes, mut next_detour) = (detours.len() as u32, 0);
        let mut depths = Vec::with_capacity(edges.len());
        for edge in &edges {
            depths.push(if edge.is_bare() { edge.branch_depth() + scopes } else { next_detour });
            next_detour += u32::from(!edge.is_bare());
        }
        detours.iter().for_each(|_| _ = self.sink().block(BlockType::Empty));
        // Only a dispatch can need several tables, and its index can be pushed again.
        for (start, part) in (0..).step_by(MAX_TABLE_ENTRIES).zip(entries.chunks(MAX_TABLE_ENTRIES)) {
            let has_more = start + part.len() < entries.len();
            if has_more {
                self.sink().block(BlockType::Empty);
            }
            push_index(self);
            if start != 0 {
                self.sink().i32_const(start as i32).i32_sub();
            }
            let targets = part.iter().map(|&edge| depths[edge as usize] + u32::from(has_more));
            match has_more {
                true => self.sink().br_table(targets, 0).end(),
                false => self.sink().br_table(targets, depths[0]),
            };
        }
        for (edge, still_open) in detours.into_iter().zip((0..scopes).rev()) {
            self.sink().end();
            self.take(edge, still_open);
        }
    }

    fn invoke(&mut self, steps: &[Step], returned: &Transfer, unwound: &Transfer) {
        let parts: SmallVec<[_; 3]> = steps.split(|step| matches!(step, Step::Try | Step::Catch)).collect();
        let [before, call, caught] = parts[..] else {
            unreachable!("an invoke has one `Try` and one `Catch`")
        };
        self.steps(before);
        // To fall through, a return must get past the steps for an exception.
        let falls_through = returned.depth.is_none();
        if falls_through {
            self.sink().block(BlockType::Empty);
        }
        let exception = BlockType::FunctionType(self.linker.caught_type());
        self.sink().block(exception).try_table(BlockType::Empty, [Catch::One { tag: 0, label: 0 }]);
        self.steps(call);
        self.sink().end();
        self.take(returned, 1);
        if falls_through {
            self.sink().br(1);
        }
        self.sink().end();
        self.steps(caught);
        self.take(unwound, falls_through.into());
        if falls_through {
            self.sink().end();
        }
    }

    fn steps(&mut self, steps: &[Step]) {
        let locals = self.locals;
        for &step in steps {
            match step {
                Step::Op(op) => self.op(op),
                Step::Get(reg) => _ = self.sink().local_get(locals.of(reg)),
                Step::Set(reg) => _ = self.sink().local_set(locals.of(reg)),
                Step::Tee(reg) => _ = self.sink().local_tee(locals.of(reg)),
                Step::Drop => _ = self.sink().drop(),
                Step::Try | Step::Catch => unreachable!("only an invoke has them"),
            }
        }
    }

    fn op(&mut self, op: Op) {
        encode_op(op, self.linker, &mut InstructionSink::new(&mut self.bytes));
    }
}

pub(super) fn encode_op(op: Op, linker: &Linker<'_>, sink: &mut InstructionSink<'_>) {
    match op {
        Op::Const(Type::I32, bits) => sink.i32_const(bits as i32),
        Op::Const(Type::F32, bits) => sink.f32_const(Ieee32::new(bits as u32)),
        Op::Const(Type::F64, bits) => sink.f64_const(Ieee64::new(bits)),
        Op::Const(Type::V128, bits) => sink.v128_const(bits.into()),
        Op::Const(_, bits) => sink.i64_const(bits as i64),
        Op::Numeric(numeric, ty) => numeric.encode(ty, sink),
        Op::Select => sink.select(),
        Op::Load(ty, offset) | Op::LoadVolatile(ty, offset) => {
            let place = place(ty, offset);
            match ty {
                Type::I8 => sink.i32_load8_u(place),
                Type::I16 => sink.i32_load16_u(place),
                Type::I32 => sink.i32_load(place),
                Type::I64 | Type::Ref => sink.i64_load(place),
                Type::F32 => sink.f32_load(place),
                Type::F64 => sink.f64_load(place),
                Type::V128 => sink.v128_load(place),
            }
        }
        Op::LoadSigned(Type::I8, offset) => sink.i32_load8_s(place(Type::I8, offset)),
        Op::LoadSigned(ty, offset) => sink.i32_load16_s(place(ty, offset)),
        Op::Store(ty, offset) => {
            let place = place(ty, offset);
            match ty {
                Type::I8 => sink.i32_store8(place),
                Type::I16 => sink.i32_store16(place),
                Type::I32 => sink.i32_store(place),
                Type::I64 | Type::Ref => sink.i64_store(place),
                Type::F32 => sink.f32_store(place),
                Type::F64 => sink.f64_store(place),
                Type::V128 => sink.v128_store(place),
            }
        }
        Op::MemoryCopy => sink.memory_copy(0, 0),
        Op::MemoryFill => sink.memory_fill(0),
        Op::GlobalGet(global) => sink.global_get(linker.global_index(global)),
        Op::GlobalSet(global) => sink.global_set(linker.global_index(global)),
        Op::Call(callee) => sink.call(linker.function_index(callee)),
        Op::CallIndirect(ty) => sink.call_indirect(0, ty),
        Op::ReturnCall(callee) => sink.return_call(linker.function_index(callee)),
        Op::ReturnCallIndirect(ty) => sink.return_call_indirect(0, ty),
        Op::Trap(code, position) => report_trap(code, position, linker, sink).unreachable(),
        Op::TrapIf(code, position) => {
            report_trap(code, position, linker, sink.if_(BlockType::Empty)).unreachable().end()
        }
        Op::Throw => sink.throw(0),
        Op::Return => sink.return_(),
        Op::Unreachable => sink.unreachable(),
        Op::Decide => sink,
    };
}

/// The alignment is only a hint, and most accesses have their natural one.
fn place(ty: Type, offset: u32) -> MemArg {
    MemArg { offset: offset.into(), align: ty.bytes().ilog2(), target: Default::default(), ordering: None }
}

fn report_trap<'s, 'b>(
    code: TrapCode,
    position: Position,
    linker: &Linker<'_>,
    sink: &'s mut InstructionSink<'b>,
) -> &'s mut InstructionSink<'b> {
    let [code_global, position_global] = linker.trap_globals();
    sink.i32_const(code.number() as i32).global_set(code_global);
    sink.i64_const(position.to_bits() as i64).global_set(position_global)
}
