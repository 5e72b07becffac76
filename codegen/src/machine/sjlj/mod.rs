//! Prepares a function for the setjmp/longjmp model, by turning its unwind edges into plain control flow.
//!
//! ```text
//! entry:     link(context); if setjmp(context) goto dispatch
//!            ...
//!            context.site = n; call; context.site = 0          for an invoke
//!            ...
//!            unlink(context); return
//! dispatch:  n = context.site; context.site = 0; switch n { the pad of each call site }
//! pad:       if context.tag matches a clause goto its body, else resume
//! ```
//!
//! A throw jumps to the innermost context whose call site is not 0, "no action". The number is cleared as
//! soon as an invoke ends, so every other way to throw (a plain call, a helper, a trap that the host
//! turns into an exception) passes the function by at no cost.
//!
//! After each change to the stack pointer, `setjmp` is called again. Correcting the pointer after the jump
//! would leave live memory below it for a moment, where a signal handler could overwrite it.
//!
//! The new graph shows that a pad can be reached from the entry, so [`demote`] can tell from dominance
//! alone which values must come through memory.

mod demote;

use rustc_hash::FxHashMap;

use crate::entity::Entity;
use crate::ir::edit::Editor;
use crate::ir::{
    Address, Block, Case, Clause, Constant, Edge, Effect, Function, IntCondition, IrError, Name, Node,
    Opcode, Personality, Place, Signature, SlotKind, Symbol, Tag, Type, Value,
};
use crate::{CompiledFunction, Helper, RelocationTarget};

/// The parts of a function context that generated code knows. It starts with a `jmp_buf`.
#[derive(Clone, Copy, Debug)]
pub struct ContextLayout {
    /// The size of the whole, which is aligned to 16.
    pub size: u32,
    /// The offset of the `u32` number of the call in progress.
    pub site: i32,
    /// The offset at which a throw leaves its exception.
    pub exception: i32,
    /// The offset at which a throw leaves its tag.
    pub tag: i32,
}

/// What the run time must agree with.
pub const SJLJ_CONTEXT: ContextLayout = ContextLayout { size: 352, site: 320, exception: 328, tag: 336 };

const NO_ACTION: u64 = 0;
/// The routines that prepared code calls. They get the symbols after the function's own, in this order.
const HELPERS: [Helper; 3] = [Helper::SjljLink, Helper::SjljUnlink, Helper::SetJump];

/// A copy of `source` that has no unwind edges, or `None` if `source` has none itself.
pub(crate) fn prepare(source: &Function) -> Result<Option<Function>, IrError> {
    check_personality(source)?;
    if source.pads.is_empty() {
        return Ok(None);
    }
    let prepared = demote::demote(&Preparation::new(source).run());
    debug_assert_eq!(crate::ir::verify(&prepared), Ok(()));
    Ok(Some(prepared))
}

/// Makes the code of a prepared function refer to helpers, in place of the symbols that stood for them.
pub(crate) fn restore_helpers(prepared: &Function, compiled: &mut CompiledFunction) {
    let first = prepared.symbols.len() - HELPERS.len();
    for relocation in &mut compiled.relocations {
        if let RelocationTarget::Symbol(symbol) = relocation.target
            && let Some(index) = symbol.index().checked_sub(first)
        {
            relocation.target = RelocationTarget::Helper(HELPERS[index]);
        }
    }
}

fn check_personality(source: &Function) -> Result<(), IrError> {
    let Some(Personality::Named(name)) = source.personality() else { return Ok(()) };
    let resumes = |block| source.node(source.terminator(block)).opcode == Opcode::Resume;
    if source.pads.is_empty() && !source.blocks().any(resumes) {
        return Ok(());
    }
    let message = format!(
        "the personality {name:?} needs the `tables` exception model; `sjlj` works only with Fettle's own"
    );
    Err(IrError::new(source, Place::Function, message))
}

struct Preparation<'a> {
    source: &'a Function,
    editor: Editor,
    context: Value,
    dispatch: Block,
    /// The unwind edge of each call site, from number 1 on.
    sites: Vec<Edge>,
    symbols: FxHashMap<&'a Name, Symbol>,
}

/// What the dispatch block gives every pad.
#[derive(Clone, Copy)]
struct Landed {
    exception: Value,
    tag: Value,
    /// Where to go when no clause applies.
    pass_on: Block,
}

impl<'a> Preparation<'a> {
    fn new(source: &'a Function) -> Self {
        let mut function = source.clone();
        function.pads.clear();
        function.symbols.extend(HELPERS.map(|helper| helper.name().into()));
        let mut editor = Editor::new(function);
        let (context, dispatch) = (editor.slot(SJLJ_CONTEXT.size, 16, SlotKind::Plain), editor.block());
        editor.function.blocks[dispatch].cold = true;
        let symbols = source.symbols.iter().zip(source.symbols.keys()).collect();
        Self { source, editor, context, dispatch, sites: Vec::new(), symbols }
    }

    fn run(mut self) -> Function {
        let source = self.source;
        let (exception, tag) = (self.field(SJLJ_CONTEXT.exception), self.field(SJLJ_CONTEXT.tag));
        let [exception, tag] =
            [exception, tag].map(|field| self.editor.value(Node::access(Some(Type::I64), None, field)));
        let landed = Landed { exception, tag, pass_on: self.editor.block() };

        for block in source.blocks() {
            self.editor.open(block);
            let mut insts = source.insts(block);
            if block == Function::ENTRY {
                self.call(Helper::SjljLink, &[]);
                self.set_jump();
            } else if source.node(insts[0]).opcode == Opcode::LandingPad {
                self.match_clauses(insts[0], landed);
                insts = &insts[1..];
            }
            insts.iter().for_each(|&inst| self.rewrite(inst, source.edges(block)));
        }
        self.dispatch(landed);
        self.editor.function
    }

    /// Copies an instruction of a block that has these edges.
    fn rewrite(&mut self, inst: Value, edges: &[Edge]) {
        match (self.source.node(inst).opcode, edges) {
            (Opcode::Invoke, &[normal, unwind]) => {
                self.enter_site(unwind);
                self.editor.function.nodes[inst].opcode = Opcode::Call;
                self.editor.keep(inst);
                self.set_site(NO_ACTION);
                self.editor.close_with(Node::new(Opcode::Jump, None, &[]), &[normal]);
            }
            (Opcode::Throw, &[unwind]) => {
                self.enter_site(unwind);
                self.editor.close(inst, &[]);
            }
            (Opcode::Return | Opcode::TailCall, _) => {
                self.call(Helper::SjljUnlink, &[]);
                self.editor.close(inst, &[]);
            }
            (Opcode::StackAlloc | Opcode::StackRestore, _) => {
                self.editor.keep(inst);
                self.set_jump();
            }
            (opcode, _) if opcode.effect() == Effect::Terminates => self.editor.close(inst, edges),
            _ => self.editor.keep(inst),
        }
    }

    fn enter_site(&mut self, unwind: Edge) {
        self.sites.push(unwind);
        self.set_site(self.sites.len() as u64);
    }

    fn set_site(&mut self, number: u64) {
        let number = self.editor.constant(Type::I32, Constant::Bits(number));
        self.editor.push(Node::access(None, Some(number), self.field(SJLJ_CONTEXT.site)));
    }

    /// Makes this the place to which a throw returns, and goes on in a new block.
    fn set_jump(&mut self) {
        let has_landed = self.call(Helper::SetJump, &[Type::I32]);
        let dispatch = self.editor.edge(self.dispatch, &[]);
        self.editor.leave_if(has_landed, dispatch);
    }

    fn dispatch(&mut self, landed: Landed) {
        self.editor.open(landed.pass_on);
        self.editor.close_with(Node::new(Opcode::Resume, None, &[landed.exception]), &[]);

        // Each call site's arguments are loaded in a block of its own, and so only when it threw.
        let mut edges = vec![self.editor.edge(landed.pass_on, &[])];
        for &unwind in &self.sites {
            edges.push(if unwind.args.is_empty() {
                unwind
            } else {
                let block = self.editor.block();
                self.editor.open(block);
                self.editor.close_with(Node::new(Opcode::Jump, None, &[]), &[unwind]);
                self.editor.edge(block, &[])
            });
        }

        self.editor.open(self.dispatch);
        let site = self.editor.push(Node::access(Some(Type::I32), None, self.field(SJLJ_CONTEXT.site)));
        self.set_site(NO_ACTION);
        self.editor.keep(landed.exception);
        self.editor.keep(landed.tag);
        let switches = &mut self.editor.function.switches;
        let switch = Node::new(Opcode::Switch, None, &[site]).with_immediate(switches.len() as u32);
        switches.push((1..edges.len() as u32).map(|edge| Case { value: edge.into(), edge }).collect());
        self.editor.close_with(switch, &edges);
    }

    /// Does what a personality routine would, and goes on in a new block whose parameters are the results
    /// of `pad`.
    fn match_clauses(&mut self, pad: Value, landed: Landed) {
        let (source, body) = (self.source, self.editor.block());
        self.editor.turn_into_params(body, [pad, Value(pad.0 + 1)]);
        let mut otherwise = None;
        for clause in source.clauses(pad) {
            let &Clause::Catch(tag) = clause else {
                otherwise = Some(Constant::Bits(0));
                continue;
            };
            let wanted = match source.tag(tag) {
                Tag::Number(number) => Constant::Bits(*number),
                Tag::Symbol(name) => Constant::Symbol(self.symbols[name], 0),
                Tag::Any => {
                    otherwise = Some(Constant::Selector(tag));
                    break;
                }
            };
            let wanted = self.editor.constant(Type::I64, wanted);
            let compare = Node::new(Opcode::ICmp, Some(Type::I8), &[landed.tag, wanted]);
            let matches = self.editor.push(compare.with_flags(IntCondition::Eq as u8, 0));
            let caught = self.edge_to_body(body, landed, Constant::Selector(tag));
            self.editor.leave_if(matches, caught);
        }
        let last = match otherwise {
            Some(selector) => self.edge_to_body(body, landed, selector),
            None => self.editor.edge(landed.pass_on, &[]),
        };
        self.editor.close_with(Node::new(Opcode::Jump, None, &[]), &[last]);
        self.editor.open(body);
    }

    fn edge_to_body(&mut self, body: Block, landed: Landed, selector: Constant) -> Edge {
        let selector = self.editor.constant(Type::I32, selector);
        self.editor.edge(body, &[landed.exception, selector])
    }

    fn field(&self, offset: i32) -> Address {
        Address::new(self.context, offset).with_volatile(true)
    }

    /// Calls one of [`HELPERS`] with the context.
    fn call(&mut self, helper: Helper, results: &[Type]) -> Value {
        let index = HELPERS.iter().take_while(|&&other| other != helper).count();
        let symbol = Symbol::new(self.source.symbols.len() + index);
        let callee = self.editor.constant(Type::I64, Constant::Symbol(symbol, 0));
        let node = self.editor.call_node(callee, Signature::new(&[Type::I64], results), &[self.context]);
        let call = &mut self.editor.function.calls[node.immediate as usize];
        (call.returns_twice, call.collects) = (helper == Helper::SetJump, false);
        self.editor.push(node)
    }
}
