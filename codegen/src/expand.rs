//! Turns the instructions that have sites into loads, branches and calls, so that no later pass knows them.
//!
//! ```text
//! poll:          if context.flag != 0 { handler() }
//! inline_cache:  first = record.word; if first && first.key == key { first.value } else { handler(key) }
//! exit:          if record.word { tail call record.word(values) }           only if it is linkable
//!                buffer = values; goto leave(record)
//! leave:         handler(buffer); return buffer                             once for each function
//! ```
//!
//! A guard is thus a branch to a cold block. What it proves, and that its values are needed only there, the
//! optimiser and the allocators see as they would of any branch. Each value costs one store, and no table.
//!
//! The function's own values and blocks keep their numbers, so fast and optimised code agree about them.

use crate::entity::Entity;
use crate::ir::edit::Editor;
use crate::ir::function::SlotKind;
use crate::ir::{
    Address, Block, Constant, Function, IntCondition, Node, Opcode, SITE_LAYOUT, SITES_SYMBOL, Signature,
    Site, Symbol, Type, Value,
};

/// What the result is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Use {
    /// The fast tier, which counts the hits of caches.
    FastCode,
    Optimizing,
    /// To be copied into callers, where there is no frame for a linked exit to replace.
    Inlining,
}

const WORD_BYTES: i32 = 8;

/// A copy of `source` that has no sites, or `None` if `source` has none itself.
pub(crate) fn expand(source: &Function, purpose: Use) -> Option<Function> {
    if source.sites.is_empty() {
        return None;
    }
    let expanded = Expansion::new(source, purpose).run();
    debug_assert_eq!(crate::ir::verify(&expanded), Ok(()));
    Some(expanded)
}

struct Expansion<'a> {
    source: &'a Function,
    purpose: Use,
    editor: Editor,
    records: Symbol,
    poll: usize,
    context: Value,
    handler_signature: Signature,
    /// The buffer for exits' values and the block through which they leave, once one needs them.
    leave: Option<(Value, Block)>,
}

impl<'a> Expansion<'a> {
    fn new(source: &'a Function, purpose: Use) -> Self {
        let mut editor = Editor::new(source.clone());
        editor.function.sites = Vec::new();
        let context = source.signature.context().map_or_else(|| editor.number(Type::I64, 0), Value::new);
        Self {
            source,
            purpose,
            editor,
            records: source.symbol_named(&SITES_SYMBOL.into()),
            poll: source.sites.iter().take_while(|&site| *site != Site::Poll).count(),
            context,
            handler_signature: Signature::new(&[Type::I64; 3], &[Type::I64]),
            leave: None,
        }
    }

    fn run(mut self) -> Function {
        for block in self.source.blocks() {
            self.editor.open(block);
            self.source.insts(block).iter().for_each(|&inst| self.rewrite(inst, block));
        }
        if let Some((buffer, block)) = self.leave {
            self.leave(buffer, block);
        }
        self.editor.function
    }

    fn rewrite(&mut self, inst: Value, block: Block) {
        let (source, node) = (self.source, self.source.node(inst));
        match node.opcode {
            Opcode::Poll | Opcode::InlineCache | Opcode::Exit => {
                self.editor.set_position(source.position(inst));
                match node.opcode {
                    Opcode::Poll => self.poll(node.offset(), block),
                    Opcode::InlineCache => self.look_up(inst, node.args[0], block),
                    _ => self.exit(inst),
                }
            }
            Opcode::Embedded => {
                let word = Address::new(self.record(source.site_index(inst)), SITE_LAYOUT.word);
                self.editor.function.nodes[inst] = Node::access(Some(Type::Ref), None, word);
                self.editor.keep(inst);
            }
            // An extra entry's own code comes from a clone, which has none of these left.
            Opcode::Entry => source.results(inst).for_each(|result| {
                self.editor.function.nodes[result] =
                    Node::from_constant(source.ty(result), Constant::Bits(0));
            }),
            Opcode::Branch if source.node(node.args[0]).opcode == Opcode::Entry => {
                self.editor.close_with(Node::new(Opcode::Jump, None, &[]), &source.edges(block)[1..]);
            }
            opcode if opcode.is_terminator() => self.editor.close(inst, source.edges(block)),
            _ => self.editor.keep(inst),
        }
    }

    fn poll(&mut self, offset: i32, within: Block) {
        let flag = self.load(Type::I32, Address::new(self.context, offset).with_volatile(true));
        let (next, slow) = (self.continuation(within), self.cold_block());
        self.editor.branch(flag, slow, next);
        self.editor.open(slow);
        let (record, nothing) = (self.record(self.poll), self.editor.number(Type::I64, 0));
        self.call_handler(record, nothing);
        self.editor.jump(next, &[]);
        self.editor.open(next);
    }

    /// A key and its value never change, and the record leads to both at once, so no thread sees half a pair.
    fn look_up(&mut self, inst: Value, key: Value, within: Block) {
        let record = self.record(self.source.site_index(inst));
        let [compare, hit, next] = [(); 3].map(|()| self.continuation(within));
        let slow = self.cold_block();
        let first = self.load(Type::I64, Address::new(record, SITE_LAYOUT.word));
        self.editor.branch(first, compare, slow);

        self.editor.open(compare);
        let known = self.load(Type::I64, first.into());
        let is_same =
            Node::new(Opcode::ICmp, Some(Type::I8), &[known, key]).with_flags(IntCondition::Eq as u8, 0);
        let is_same = self.editor.push(is_same);
        self.editor.branch(is_same, hit, slow);

        self.editor.open(hit);
        if self.purpose == Use::FastCode {
            let (hits, one) = (Address::new(record, SITE_LAYOUT.count), self.editor.number(Type::I64, 1));
            let before = self.load(Type::I64, hits);
            let after = self.editor.push(Node::new(Opcode::Add, Some(Type::I64), &[before, one]));
            self.store(after, hits);
        }
        let value = self.load(Type::I64, Address::new(first, WORD_BYTES));
        self.editor.jump(next, &[value]);

        self.editor.open(slow);
        let value = self.call_handler(record, key);
        self.editor.jump(next, &[value]);

        self.editor.turn_into_params(next, [inst]);
        self.editor.open(next);
    }

    fn exit(&mut self, inst: Value) {
        let (source, index) = (self.source, self.source.site_index(inst));
        let (record, values) = (self.record(index), &source.operands(inst)[1..]);
        if let Site::Exit { types, is_linkable: true, .. } = &source.sites[index] {
            let link = self.load(Type::I64, Address::new(record, SITE_LAYOUT.word));
            let (linked, unlinked) = (self.cold_block(), self.cold_block());
            self.editor.branch(link, linked, unlinked);
            self.editor.open(linked);
            self.follow_link(link, source.signature.for_link(types), values);
            self.editor.open(unlinked);
        }
        let (buffer, leave) = self.leave.unwrap_or_else(|| (self.exit_buffer(), self.cold_block()));
        self.leave = Some((buffer, leave));
        for (index, &value) in values.iter().enumerate() {
            let word = self.widen(value);
            self.store(word, buffer_word(buffer, index));
        }
        self.editor.jump(leave, &[record]);
    }

    fn follow_link(&mut self, link: Value, signature: Signature, values: &[Value]) {
        let results = signature.results().to_vec();
        let call = self.editor.call_node(link, signature, values);
        if self.purpose != Use::Inlining {
            return self.editor.close_with(Node { opcode: Opcode::TailCall, ty: None, ..call }, &[]);
        }
        let first = self.editor.push(call);
        results
            .iter()
            .skip(1)
            .for_each(|it| _ = self.editor.value(Node::new(Opcode::Result, Some(it.ty()), &[])));
        self.editor.ret(&(first.0..).take(results.len()).map(Value).collect::<Vec<_>>());
    }

    fn exit_buffer(&mut self) -> Value {
        let lengths = self.source.sites.iter().map(|site| match site {
            Site::Exit { types, .. } => types.len(),
            _ => 0,
        });
        let words = 1 + lengths.fold(self.source.signature.results().len(), usize::max) as u32;
        self.editor.slot(WORD_BYTES as u32 * words, WORD_BYTES as u32, SlotKind::ExitValues)
    }

    /// The call has a position only so that it counts as part of an inlined function. A walk takes the exit's.
    fn leave(&mut self, buffer: Value, block: Block) {
        let record = self.editor.value(Node::new(Opcode::Param, Some(Type::I64), &[]));
        self.editor.turn_into_params(block, [record]);
        self.editor.open(block);
        self.store(record, buffer.into());
        self.call_handler(record, buffer);
        let results = self.source.signature.results().iter().enumerate();
        let results: Vec<_> =
            results.map(|(index, it)| self.load(it.ty(), buffer_word(buffer, index))).collect();
        self.editor.ret(&results);
    }

    /// A value as eight bytes.
    fn widen(&mut self, mut value: Value) -> Value {
        let ty = self.source.ty(value);
        if ty.bytes() == WORD_BYTES as u32 {
            return value;
        }
        if let Some(Constant::Bits(bits)) = self.source.node(value).constant() {
            return self.editor.number(Type::I64, bits);
        }
        if ty == Type::F32 {
            value = self.editor.push(Node::new(Opcode::Bitcast, Some(Type::I32), &[value]));
        }
        self.editor.push(Node::new(Opcode::ZExt, Some(Type::I64), &[value]))
    }

    fn call_handler(&mut self, record: Value, argument: Value) -> Value {
        let handler = self.load(Type::I64, Address::new(record, SITE_LAYOUT.handler));
        let args = [record, self.context, argument];
        let call = self.editor.call_node(handler, self.handler_signature.clone(), &args);
        self.editor.push(call)
    }

    fn record(&mut self, site: usize) -> Value {
        let offset = site as i64 * i64::from(SITE_LAYOUT.size);
        self.editor.constant(Type::I64, Constant::Symbol(self.records, offset))
    }

    fn load(&mut self, ty: Type, address: Address) -> Value {
        self.editor.push(Node::access(Some(ty), None, address))
    }

    fn store(&mut self, value: Value, address: Address) {
        self.editor.push(Node::access(None, Some(value), address));
    }

    /// A new block that runs as often as one of the source's.
    fn continuation(&mut self, of: Block) -> Block {
        let block = self.editor.block();
        self.editor.function.blocks[block].cold = self.source.is_cold(of);
        block
    }

    fn cold_block(&mut self) -> Block {
        let block = self.editor.block();
        self.editor.function.blocks[block].cold = true;
        block
    }
}

/// The place of an exit's value or result, after the word for its record.
fn buffer_word(buffer: Value, index: usize) -> Address {
    Address::new(buffer, WORD_BYTES * (1 + index as i32))
}
