//! Builder methods for what dynamic languages need: guards, assumptions, caches, entries and collection.

use rustc_hash::FxHashMap;

use super::{BlockCall, Builder, Results};
use crate::ir::function::SlotKind;
use crate::ir::{
    Block, Constant, Node, Opcode, SITES_SYMBOL, Signature, Site, SlotData, Symbol, Type, Value,
};

/// A way out of a function through the host's handler, with the values that the handler gets.
///
/// The host chooses the number. Instructions that use the same one share a count, a link and the first one's
/// position, and must pass the same types.
#[derive(Clone, Copy, Debug)]
pub struct SideExit<'a> {
    id: u32,
    values: &'a [Value],
    is_linkable: bool,
}

impl<'a> SideExit<'a> {
    /// The exit with this number. Its values may be of any type but `v128`.
    pub fn new(id: u32, values: &'a [Value]) -> Self {
        Self { id, values, is_linkable: false }
    }

    /// Whether the host may later link it to a function. It is then a tail call, and has the limits of one.
    #[must_use]
    pub fn with_linkable(self, is_linkable: bool) -> Self {
        Self { is_linkable, ..self }
    }
}

/// What makes two instructions refer to one site.
#[derive(PartialEq, Eq, Hash)]
pub(super) enum SiteKey {
    Exit(u32),
    InlineCache(u32),
    Embedded(u64),
    Poll,
    Entry(u32),
}

pub(super) type SiteIndices = FxHashMap<SiteKey, u32>;

impl Builder {
    /// Goes on if the integer `condition` is not zero, and otherwise takes the exit.
    pub fn guard(&mut self, condition: Value, exit: SideExit<'_>) {
        let (failed, passed) = (self.block(), self.block());
        self.branch(condition, passed, failed);
        self.switch_to(failed);
        self.exit(exit);
        self.switch_to(passed);
    }

    /// Hands values to the host's exit handler, returns what that gives, and ends the block.
    pub fn exit(&mut self, SideExit { id, values, is_linkable }: SideExit<'_>) {
        let types = values.iter().map(|&value| self.type_of(value).unwrap_or(Type::I64)).collect();
        let position = self.function.position(self.next_value());
        let index = self.site(SiteKey::Exit(id), Site::Exit { id, types, is_linkable, position });
        if !matches!(self.function.sites[index as usize], Site::Exit { is_linkable: first, .. } if first == is_linkable)
        {
            self.fail(format!("exit {id} is linkable in one place and not in another"));
        }
        let index = self.bits(Type::I32, index.into());
        let list = self.value_list(&[index]);
        self.value_list(values);
        self.set_cold(self.current);
        self.terminate(Node::with_list(Opcode::Exit, list.start, 1 + values.len()), &[]);
    }

    /// A check point: goes on while the assumption of this name is valid, and otherwise goes to `invalid`,
    /// which becomes cold. Building goes on in a new block.
    ///
    /// The name means the assumption that has it when the body is defined, or if none does, when it is first compiled.
    pub fn assume<'a>(&mut self, assumption: &str, invalid: impl Into<BlockCall<'a>>) {
        let (assumption, valid, invalid) = (self.symbol(assumption), self.block(), invalid.into());
        self.set_cold(invalid.block);
        self.check_point(assumption, valid.into(), invalid);
        self.switch_to(valid);
    }

    /// The `i64` that the inline cache with this number has for an `i64` key. If it has none, the host's miss
    /// handler gives one, in a collecting call.
    pub fn inline_cache(&mut self, id: u32, key: Value) -> Value {
        let site = self.site(SiteKey::InlineCache(id), Site::InlineCache(id));
        let node = self.checked_node(Opcode::InlineCache, Some(Type::I64), &[key]);
        self.push(node.with_immediate(site))
    }

    /// Calls the function whose address an [inline cache](Self::inline_cache) has for `key`.
    pub fn cached_call(&mut self, id: u32, key: Value, signature: &Signature, args: &[Value]) -> Results {
        let callee = self.inline_cache(id, key);
        self.call(callee, signature, args)
    }

    /// Makes an extra entry, which takes the function's own parameters and then values of `types`. A call of it
    /// runs the function up to here, and goes on in the block that this gives, where it has those values. Any
    /// other call goes on in a new block, and so does building.
    pub fn entry(&mut self, id: u32, types: &[Type]) -> (Block, Vec<Value>) {
        let is_entered = self.entry_test(id, types);
        let (entered, other) = (self.block(), self.block());
        self.branch(is_entered, entered, other);
        self.switch_to(other);
        (entered, (is_entered.0 + 1..).take(types.len()).map(Value).collect())
    }

    /// A safepoint: if the `i32` at this offset from the context is not zero, makes a collecting call to the
    /// host's poll handler.
    pub fn poll(&mut self, flag_offset: i32) {
        self.site(SiteKey::Poll, Site::Poll);
        self.push(Node::new(Opcode::Poll, None, &[]).with_immediate(flag_offset as u32));
    }

    /// A `ref` that at first has these bits, and that the host's collector can find and change. A function has one
    /// such root for each distinct `bits`.
    pub fn embedded(&mut self, bits: u64) -> Value {
        let site = self.site(SiteKey::Embedded(bits), Site::Embedded(bits));
        self.push(Node::new(Opcode::Embedded, Some(Type::Ref), &[]).with_immediate(site))
    }

    /// The address of a new stack slot of `count` words, each of which a walk reports as a root. Until the
    /// function stores a `ref` in one, it holds null or a `ref` that an earlier call stored.
    pub fn root_slot(&mut self, count: u32) -> Value {
        let data = SlotData { size: count.saturating_mul(8), align: 8, kind: SlotKind::Roots };
        let slot = self.function.slots.push(data);
        self.constant(Type::I64, Constant::Slot(slot))
    }

    /// Calls a function, and promises that no collector moves anything before it returns. `ref` values can then
    /// stay in registers.
    pub fn call_without_collection(
        &mut self,
        callee: Value,
        signature: &Signature,
        args: &[Value],
    ) -> Results {
        let results = self.call(callee, signature, args);
        if let Some(call) = self.function.calls.last_mut() {
            call.collects = false;
        }
        results
    }

    pub(crate) fn check_point(&mut self, assumption: Symbol, valid: BlockCall<'_>, invalid: BlockCall<'_>) {
        self.terminate(Node::new(Opcode::Assume, None, &[]).with_immediate(assumption.0), &[valid, invalid]);
    }

    /// An `entry` instruction. Its later results are the entry's values.
    pub(crate) fn entry_test(&mut self, id: u32, types: &[Type]) -> Value {
        if self.sites.contains_key(&SiteKey::Entry(id)) {
            self.fail(format!("entry {id} is already defined"));
        }
        let site = self.site(SiteKey::Entry(id), Site::Entry { id, types: types.into() });
        let is_entered = self.push(Node::new(Opcode::Entry, Some(Type::I8), &[]).with_immediate(site));
        types.iter().for_each(|&ty| _ = self.push_result(ty));
        is_entered
    }

    fn site(&mut self, key: SiteKey, site: Site) -> u32 {
        if self.sites.is_empty() {
            self.symbol(SITES_SYMBOL);
        }
        *self.sites.entry(key).or_insert_with(|| {
            self.function.sites.push(site);
            self.function.sites.len() as u32 - 1
        })
    }
}
