//! Bodies that report each step to the model, and the hooks. Both go on to do more to the engine.

use fettle::ir::{self, Builder, Inlining, Position, Signature, Type};
use fettle::{Error, Event, Function, Module};

use super::model::{self, FALLBACK_RESULT, Name, Step};
use super::{Run, operations};

pub const FUNCTION_NAMES: u64 = 5;
pub const ASSUMPTION_NAMES: u64 = 2;

pub fn signature() -> Signature {
    Signature::new(&[], &[Type::I64])
}

pub fn bind_reports(module: &Module) {
    let reports: [(_, extern "C-unwind" fn(usize) -> usize); 4] =
        [("entered", entered), ("returned", returned), ("checked", checked), ("turned", turned)];
    reports.into_iter().for_each(|(name, report)| module.bind(name, report as *const u8).unwrap());
}

/// A body for a function, which it does not have yet, and the body's number.
pub(super) fn new_body(run: &Run, function: usize) -> (ir::Body, usize) {
    let mut model = run.model.borrow_mut();
    let model::Function { module, number, .. } = model.functions[function];
    let mut names: Vec<_> =
        (0..number).map(Name::Function).chain((0..ASSUMPTION_NAMES).map(Name::Assumption)).collect();
    if !run.dice.one_in(10) {
        names.retain(|&name| model.meaning(module, name).is_some());
    }
    let names: Vec<_> = (0..run.dice.pick(&[0, 1, 1, 2, 2])).filter_map(|_| run.dice.any(&names)).collect();
    let steps = names.iter().copied().map(Step::new).collect();
    model.bodies.push(model::Body { function: Some(function), steps, ..Default::default() });
    let index = model.bodies.len() - 1;

    let mut b = Builder::new(Name::Function(number).text(), signature());
    b.set_inlining(run.dice.pick(&[Inlining::Auto, Inlining::Always, Inlining::Always, Inlining::Never]));
    // A walk shows an inlined call only if it has a position.
    b.set_position(Position { line: 1, column: 1 });
    let report = |b: &mut Builder, name, word| {
        let callee = b.address_of(name);
        b.call(callee, &Signature::new(&[Type::I64], &[Type::I64]), &[word])[0]
    };
    let [own_number, no, yes] = [index as u64, 0, 1].map(|bits| b.bits(Type::I64, bits));
    let (header, done) = (b.block(), b.block());
    report(&mut b, "entered", own_number);
    b.jump(header);
    b.switch_to(header);
    for name in names {
        if let Name::Function(_) = name {
            let callee = b.address_of(&name.text());
            let result = b.call(callee, &signature(), &[])[0];
            report(&mut b, "returned", result);
        } else {
            let (invalid, join) = (b.block(), b.block());
            let is_valid = b.block_param(join, Type::I64);
            b.assume(&name.text(), invalid);
            b.jump((join, &[yes][..]));
            b.switch_to(invalid);
            b.jump((join, &[no][..]));
            b.switch_to(join);
            report(&mut b, "checked", is_valid);
        }
    }
    let repeats = report(&mut b, "turned", no);
    b.branch(repeats, header, done);
    b.switch_to(done);
    b.ret(&[own_number]);
    (b.finish().unwrap(), index)
}

fn report(note: impl FnOnce(&mut model::Model)) -> usize {
    let run = Run::current();
    run.tick();
    note(&mut run.model.borrow_mut());
    operations::sometimes(&run);
    run.model.borrow_mut().goes_on();
    0
}

extern "C-unwind" fn entered(body: usize) -> usize {
    report(|model| model.entered(body))
}

extern "C-unwind" fn returned(result: usize) -> usize {
    report(|model| model.returned(result))
}

extern "C-unwind" fn checked(is_valid: usize) -> usize {
    report(|model| model.passed_check_point(is_valid != 0))
}

/// Tells whether the body's loop takes another turn.
extern "C-unwind" fn turned(_: usize) -> usize {
    let run = Run::current();
    run.tick();
    let repeats = run.dice.one_in(3) && run.dice.spend();
    run.model.borrow_mut().ended_turn(repeats);
    repeats.into()
}

pub extern "C-unwind" fn fallback() -> usize {
    let run = Run::current();
    run.model.borrow_mut().found_no_code(true);
    run.tick();
    FALLBACK_RESULT
}

pub struct Hooks;

impl fettle::Host for Hooks {
    fn body(&self, function: &Function) -> fettle::Result<ir::Body> {
        let (run, index) = (Run::current(), function.user_data() - 1);
        assert_eq!(run.function(index).body, None, "the host is asked for a second body");
        let replacements = run.function(index).replacements;
        run.in_hook(|| operations::sometimes(&run));

        let is_wanted = run.function(index).replacements == replacements && !run.function(index).is_removed;
        if run.dice.one_in(6) || is_wanted && run.function(index).body.is_some() {
            let now = run.model.borrow().now;
            run.function_mut(index).unfit_at = now;
            return Err(Error::host("refused"));
        }
        let (body, number) = new_body(&run, index);
        if is_wanted {
            run.model.borrow_mut().set_body(index, Some(number));
        }
        run.tick();
        Ok(body)
    }

    fn event(&self, _: &Function, _: Event) {
        let run = Run::current();
        run.in_hook(|| operations::sometimes(&run));
    }

    fn release(&self, user_data: usize) {
        Run::current().releases.borrow_mut().push(user_data - 1);
    }
}
