//! Each operation is done to the engine and to the model. One gives `None` if it has nothing to work on.

use std::ops::ControlFlow;

use fettle::ir::TrapCode;
use fettle::{ErrorKind, Escape, Function, Module, ModuleOptions, Priority, Tier, Tiering, When};

use super::Run;
use super::host::{self, ASSUMPTION_NAMES, FUNCTION_NAMES};
use super::model::{self, Name};

const MAX_HELD_MODULES: usize = 3;

type Operation = fn(&Run) -> Option<()>;

/// Each with its weight.
const OPERATIONS: &[(usize, Operation)] = &[
    (3, add_module),
    (1, ask_cache),
    (1, uncache),
    (1, drop_module),
    (12, declare),
    (3, define),
    (7, replace),
    (3, remove),
    (5, compile),
    (2, finish_queue),
    (3, add_assumption),
    (2, retire_assumption),
    (2, toggle_pin),
    (3, renew_pin),
    (2, reclaim),
    (3, walk),
    (24, call),
];

pub(super) fn any(run: &Run) {
    let weighted = OPERATIONS.iter().flat_map(|&(weight, operation)| std::iter::repeat_n(operation, weight));
    let may_nest = run.may_nest.replace(false);
    run.dice.pick(&weighted.collect::<Vec<_>>())(run);
    run.may_nest.set(may_nest);
    run.tick();
}

/// What generated code and hooks do when they have control.
pub(super) fn sometimes(run: &Run) {
    while run.may_nest.get() && run.dice.one_in(6) && run.dice.spend() {
        any(run);
    }
}

pub(super) fn drop_everything(run: &Run) {
    if run.keeper.pin_mark() > 0 {
        toggle_pin(run);
    }
    while drop_module(run).is_some() {}
    run.engine.clear_cache();
    run.model.borrow_mut().modules.iter_mut().for_each(|module| module.cache_key = None);
    reclaim(run);
}

fn kind<T>(outcome: &fettle::Result<T>) -> Option<ErrorKind> {
    outcome.as_ref().err().map(fettle::Error::kind)
}

fn options() -> ModuleOptions {
    ModuleOptions::new().with_process_symbols(false)
}

fn adopt(run: &Run, handle: Module, module: model::Module) {
    host::bind_reports(&handle);
    let modules = &mut run.model.borrow_mut().modules;
    run.modules.borrow_mut().insert(modules.len(), handle);
    modules.push(model::Module { has_handles: true, ..module });
}

fn add_module(run: &Run) -> Option<()> {
    (run.modules.borrow().len() < MAX_HELD_MODULES).then_some(())?;
    let (imports, handles): (_, Vec<_>) =
        (0..run.dice.below(3)).filter_map(|_| run.any_handle(&run.modules)).unzip();
    let handle = run.engine.module(handles.iter().fold(options(), ModuleOptions::with_import));
    adopt(run, handle, model::Module { imports, ..Default::default() });
    Some(())
}

/// Takes a key from the module that has it. If the engine has lost that module, the budget must have allowed it.
fn take_key(run: &Run, key: u8, engine_has_it: bool) -> Option<usize> {
    let mut model = run.model.borrow_mut();
    let Some(index) = model.modules.iter().position(|module| module.cache_key == Some(key)) else {
        assert!(!engine_has_it, "the cache has a module that was taken out");
        return None;
    };
    let must_stay = model.kept_modules(!model.has_cache_budget)[index];
    assert!(engine_has_it || !must_stay, "the cache has lost a module");
    model.modules[index].cache_key = None;
    engine_has_it.then_some(index)
}

fn ask_cache(run: &Run) -> Option<()> {
    let (key, mut is_hit) = (run.dice.below(2) as u8, true);
    let build = |_: &Module| {
        is_hit = false;
        Ok(())
    };
    let handle = run.engine.cached([key], options(), build).unwrap();
    let Some(index) = take_key(run, key, is_hit) else {
        adopt(run, handle, model::Module { cache_key: Some(key), ..Default::default() });
        return Some(());
    };
    let module = &mut run.model.borrow_mut().modules[index];
    (module.cache_key, module.has_handles) = (Some(key), true);
    for name in (0..FUNCTION_NAMES).map(Name::Function) {
        let (found, expected) = (handle.function(&name.text()), module.names.get(&name).copied());
        assert_eq!(found.as_ref().map(|function| function.user_data() - 1), expected, "{name:?}");
        run.functions.borrow_mut().extend(expected.zip(found));
    }
    run.modules.borrow_mut().insert(index, handle);
    Some(())
}

fn uncache(run: &Run) -> Option<()> {
    let key = run.dice.below(2) as u8;
    take_key(run, key, run.engine.uncache([key], options()).is_some()).map(drop)
}

/// Drops every handle of a module and of its functions.
fn drop_module(run: &Run) -> Option<()> {
    let (index, _) = run.any_handle(&run.modules)?;
    run.model.borrow_mut().modules[index].has_handles = false;
    run.modules.borrow_mut().remove(&index);
    run.functions.borrow_mut().retain(|&function, _| run.function(function).module != index);
    Some(())
}

fn declare(run: &Run) -> Option<()> {
    let ((module, handle), number) = (run.any_handle(&run.modules)?, run.dice.below(FUNCTION_NAMES));
    let (name, is_replaceable, has_fallback) =
        (Name::Function(number), !run.dice.one_in(3), run.dice.one_in(2));
    let declare = if is_replaceable { Module::declare_replaceable } else { Module::declare };
    let outcome = declare(&handle, name.text(), host::signature());
    let mut model = run.model.borrow_mut();
    assert_eq!(kind(&outcome), model.modules[module].names.get(&name).map(|_| ErrorKind::Duplicate));
    let (function, index) = (outcome.ok()?, model.functions.len());
    model.modules[module].names.insert(name, index);
    model.functions.push(model::Function {
        module,
        number,
        is_replaceable,
        has_fallback,
        ..Default::default()
    });
    function.set_user_data(index + 1);
    function.set_fallback(has_fallback.then_some(host::fallback as *const u8)).unwrap();
    run.addresses.borrow_mut().push(function.address());
    run.functions.borrow_mut().insert(index, function);
    Some(())
}

fn define(run: &Run) -> Option<()> {
    let (index, function) = run.any_handle(&run.functions)?;
    let (body, number) = host::new_body(run, index);
    let outcome = kind(&function.define(body));
    let mut model = run.model.borrow_mut();
    let expected = match model.functions[index].body.map(|old| &model.bodies[old]) {
        _ if model.functions[index].is_removed => Some(ErrorKind::Removed),
        // It may have failed to compile.
        Some(old) if old.has_lacked_a_name && !old.is_settled && outcome.is_none() => None,
        old => old.map(|_| ErrorKind::Duplicate),
    };
    assert_eq!(outcome, expected, "{:?}", model.functions[index]);
    outcome.is_none().then(|| model.set_body(index, Some(number)))
}

fn replace(run: &Run) -> Option<()> {
    let (index, function) = run.any_handle(&run.functions)?;
    let (body, number) = (!run.dice.one_in(4)).then(|| host::new_body(run, index)).unzip();
    let outcome = body.map_or_else(|| function.undefine(), |body| function.replace(body));
    let model::Function { is_replaceable, is_removed, .. } = *run.function(index);
    let expected =
        if is_replaceable { is_removed.then_some(ErrorKind::Removed) } else { Some(ErrorKind::Contract) };
    assert_eq!(kind(&outcome), expected);
    outcome.ok()?;
    run.function_mut(index).replacements += 1;
    run.model.borrow_mut().set_body(index, number);
    Some(())
}

fn remove(run: &Run) -> Option<()> {
    let (index, function) = run.any_handle(&run.functions)?;
    let may_be_running = run.is_in_hook.get() || run.model.borrow().running().any(|other| other == index);
    (run.reclaims || !may_be_running).then(|| function.remove())?;
    if !run.dice.one_in(3) {
        run.functions.borrow_mut().remove(&index);
    }
    run.function_mut(index).is_removed = true;
    let model::Function { module, number, .. } = *run.function(index);
    let names = &mut run.model.borrow_mut().modules[module].names;
    names.retain(|&name, &mut other| (name, other) != (Name::Function(number), index));
    Some(())
}

fn compile(run: &Run) -> Option<()> {
    let ((index, function), tier) =
        (run.any_handle(&run.functions)?, run.dice.pick(&[Tier::Fast, Tier::Opt]));
    let when =
        run.dice.pick(&[When::Now, When::Now, When::Queued(Priority::Low), When::Queued(Priority::High)]);
    let (since, tier_before) = (run.model.borrow().now, function.tier());
    let outcome = function.compile(tier, when);
    let expected = run.function(index);
    match kind(&outcome) {
        kind if expected.is_removed => assert_eq!(kind, Some(ErrorKind::Removed)),
        None if when != When::Now || run.has_code_budget => {}
        None => assert!(function.tier() >= Some(tier), "{expected:?} lacks code of the tier {tier:?}"),
        Some(ErrorKind::Host | ErrorKind::Undefined) if expected.unfit_at >= since => {}
        Some(ErrorKind::NoBody) if run.tiering == Tiering::Fast && tier_before == Some(Tier::Fast) => {}
        Some(_) => panic!("{outcome:?} for {expected:?}"),
    }
    let body = expected.body.filter(|_| outcome.is_ok() && when == When::Now)?;
    drop(expected);
    run.function_mut(index).stays_with_fallback = false;
    run.model.borrow_mut().bodies[body].is_settled = true;
    Some(())
}

fn finish_queue(run: &Run) -> Option<()> {
    run.any_handle(&run.functions).map(|(_, function)| function.cancel());
    run.engine.finish_queue();
    Some(())
}

fn add_assumption(run: &Run) -> Option<()> {
    let ((module, handle), name) =
        (run.any_handle(&run.modules)?, Name::Assumption(run.dice.below(ASSUMPTION_NAMES)));
    let assumption = handle.assumption(name.text()).unwrap();
    let (mut model, mut assumptions) = (run.model.borrow_mut(), run.assumptions.borrow_mut());
    let index = *model.modules[module].names.entry(name).or_insert(assumptions.len());
    if index == assumptions.len() {
        assumptions.push(assumption.clone());
        model.assumptions.push(true);
    }
    assert_eq!((&assumption, assumption.is_valid()), (&assumptions[index], model.assumptions[index]));
    Some(())
}

/// Invalidates an assumption, frees its name, or both.
fn retire_assumption(run: &Run) -> Option<()> {
    let (mut model, assumptions) = (run.model.borrow_mut(), run.assumptions.borrow());
    let index = run.dice.any(&(0..assumptions.len()).rev().take(4).collect::<Vec<_>>())?;
    if !run.dice.one_in(4) {
        assumptions[index].invalidate().unwrap();
        model.assumptions[index] = false;
    }
    if run.dice.one_in(2) {
        assumptions[index].remove();
        for module in &mut model.modules {
            module.names.retain(|name, &mut other| matches!(name, Name::Function(_)) || other != index);
        }
    }
    Some(())
}

fn toggle_pin(run: &Run) -> Option<()> {
    let mut model = run.model.borrow_mut();
    if run.keeper.pin_mark() == 0 {
        assert_eq!(kind(&run.keeper.unpin()), Some(ErrorKind::Contract));
        run.keeper.pin();
        model.pinned_since = run.reclaims.then_some(model.now);
    } else if !model.is_in_a_call() {
        run.keeper.unpin().unwrap();
        model.pinned_since = None;
    }
    Some(())
}

fn renew_pin(run: &Run) -> Option<()> {
    // SAFETY: all that the token protects is on this stack, and every call reads its address afresh.
    let outcome = unsafe { run.caller.renew_pin() };
    assert_eq!(kind(&outcome), (!run.model.borrow().is_in_a_call()).then_some(ErrorKind::Contract));
    Some(())
}

/// With no pin and no call, exactly what nothing keeps must then be gone.
fn reclaim(run: &Run) -> Option<()> {
    run.engine.reclaim();
    run.tick();
    let model = run.model.borrow();
    (!model.is_in_a_call() && model.pinned_since.is_none()).then_some(())?;
    let (must_live, may_live) = (model.kept_modules(!model.has_cache_budget), model.kept_modules(true));
    let count = |kept: &[bool]| kept.iter().filter(|&&is_kept| is_kept).count() as u64;
    let live = run.engine.statistics().live_modules();
    assert!((count(&must_live)..=count(&may_live)).contains(&live), "{live} modules live, for {must_live:?}");
    for function in &model.functions {
        let is_due = !may_live[function.module] || run.reclaims && function.is_removed;
        assert!(function.is_released || !is_due, "never released: {function:?}");
    }
    Some(())
}

fn walk(run: &Run) -> Option<()> {
    let mut found = Vec::new();
    run.caller.walk(|frame| {
        found.push(frame.function().user_data().wrapping_sub(1));
        ControlFlow::Continue(())
    });
    (!run.is_in_hook.get()).then(|| assert_eq!(found, run.model.borrow().running().collect::<Vec<_>>()))
}

/// With reclamation an address is enough, also that of a function which is only kept by a pin.
fn call(run: &Run) -> Option<()> {
    let (index, _handle): (_, Option<Function>) = if run.reclaims && !run.dice.one_in(4) {
        let model = run.model.borrow();
        let reachable = (0..model.functions.len()).filter(|&function| model.is_reachable(function));
        (run.dice.any(&reachable.collect::<Vec<_>>())?, None)
    } else {
        run.any_handle(&run.functions).map(|(index, handle)| (index, Some(handle)))?
    };
    let address = run.addresses.borrow()[index];
    run.model.borrow_mut().host_calls(index);
    run.may_nest.set(true);
    // SAFETY: the type matches, and a handle or a pin keeps the function. A trap comes straight from generated code.
    let outcome = unsafe {
        let function = std::mem::transmute::<*const u8, extern "C-unwind" fn() -> usize>(address);
        run.caller.enter(|| function())
    };
    let mut model = run.model.borrow_mut();
    match outcome {
        Ok(result) => model.returned(result),
        Err(Escape::Trap(_, trap)) if trap.code() == TrapCode::NO_CODE => model.found_no_code(false),
        Err(escape) => panic!("{escape}"),
    }
    model.host_resumes();
    Some(())
}
