//! An engine does what a simple model says, whatever is declared, defined, called, replaced, invalidated, evicted
//! and dropped, in whatever order, also from inside calls and hooks.
//!
//! There are no workers, so that an input always does the same. The engine's stress tests have threads.

mod host;
mod model;
mod operations;

use std::cell::{Cell, Ref, RefCell, RefMut};
use std::collections::BTreeMap;
use std::mem::ManuallyDrop;
use std::rc::Rc;
use std::sync::Arc;

use fettle::{Assumption, Config, Engine, Function, Module, Thread, Tiering};
use fettle_codegen::ir::random::Choices;

use self::model::Model;
use crate::input::{Dice, Input};

/// Operations, and further turns of loops.
const FUEL: u32 = 300;

thread_local! {
    /// One that has failed is never dropped, since the engine would go on reporting to it.
    static RUN: RefCell<Option<ManuallyDrop<Rc<Run>>>> = const { RefCell::new(None) };
}

struct Run {
    dice: Dice,
    engine: Engine,
    tiering: Tiering,
    reclaims: bool,
    has_code_budget: bool,
    /// The token that makes calls, and one that holds a pin across operations.
    caller: Thread,
    keeper: Thread,
    model: RefCell<Model>,
    /// Handles and addresses, by the model's indices.
    modules: RefCell<BTreeMap<usize, Module>>,
    functions: RefCell<BTreeMap<usize, Function>>,
    addresses: RefCell<Vec<*const u8>>,
    assumptions: RefCell<Vec<Assumption>>,
    /// The functions whose release the model has yet to hear of.
    releases: RefCell<Vec<usize>>,
    /// Whether the innermost operation is a call. The outcome of any other is not disturbed.
    may_nest: Cell<bool>,
    /// Whether a hook is on the stack, and so perhaps a call that the model has yet to see begin.
    is_in_hook: Cell<bool>,
}

pub fn check(input: &[u8]) {
    let run = Rc::new(Run::new(Input::new(input)));
    RUN.set(Some(ManuallyDrop::new(Rc::clone(&run))));
    while run.dice.spend() {
        operations::any(&run);
    }
    operations::drop_everything(&run);
    for (name, value) in run.engine.statistics().iter().filter(|(name, _)| name.starts_with("live_")) {
        assert_eq!(value, 0, "{name}, when everything has been dropped");
    }
    drop(RUN.take().map(ManuallyDrop::into_inner));
}

impl Run {
    fn new(mut input: Input) -> Self {
        let tiering = input.pick(&[Tiering::Auto, Tiering::Auto, Tiering::Opt, Tiering::Fast]);
        let reclaims = input.up_to(2) != 0;
        let code_budget = input.pick(&[None, None, Some(0), Some(1000)]).filter(|_| reclaims);
        let cache_budget = input.pick(&[None, Some(0), Some(6000)]);
        let config = Config::new()
            .with_host(Arc::new(host::Hooks))
            .with_workers(0)
            .with_tiering(tiering)
            .with_hot_calls(input.pick(&[1, 2, 5, 1000]))
            .with_hot_turns(input.pick(&[1, 2, 5]))
            .with_prefetch_callees(input.flag())
            .with_code_patching(input.up_to(3) != 0)
            .with_reclamation(reclaims)
            .with_code_budget(code_budget)
            .with_cache_budget(cache_budget);
        let (engine, mut model) = (Engine::new(config).unwrap(), Model::default());
        model.has_cache_budget = cache_budget.is_some();
        Self {
            dice: Dice::new(input, FUEL),
            tiering,
            reclaims,
            has_code_budget: code_budget.is_some(),
            caller: engine.thread(),
            keeper: engine.thread(),
            engine,
            model: model.into(),
            modules: RefCell::default(),
            functions: RefCell::default(),
            addresses: RefCell::default(),
            assumptions: RefCell::default(),
            releases: RefCell::default(),
            may_nest: false.into(),
            is_in_hook: false.into(),
        }
    }

    fn current() -> Rc<Self> {
        RUN.with_borrow(|run| run.as_deref().cloned()).expect("the engine calls its host only during a run")
    }

    fn tick(&self) {
        let mut model = self.model.borrow_mut();
        model.tick();
        self.releases.take().into_iter().for_each(|function| model.released(function));
    }

    fn in_hook(&self, work: impl FnOnce()) {
        let before = self.is_in_hook.replace(true);
        work();
        self.is_in_hook.set(before);
    }

    fn function(&self, index: usize) -> Ref<'_, model::Function> {
        Ref::map(self.model.borrow(), |model| &model.functions[index])
    }

    fn function_mut(&self, index: usize) -> RefMut<'_, model::Function> {
        RefMut::map(self.model.borrow_mut(), |model| &mut model.functions[index])
    }

    /// One of the handles that the host has, and its index.
    fn any_handle<T: Clone>(&self, handles: &RefCell<BTreeMap<usize, T>>) -> Option<(usize, T)> {
        let handles = handles.borrow();
        let index = self.dice.any(&handles.keys().copied().collect::<Vec<_>>())?;
        Some((index, handles[&index].clone()))
    }
}
