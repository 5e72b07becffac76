//! What an engine promises of names, bodies and lifetimes. It knows nothing of tiers, inlining or eviction, which must
//! make no difference.
//!
//! Where the engine has a choice, the model keeps every outcome until it has seen one. A body's names are sought at
//! some time before it first runs, so each has all the meanings that it has had since the body was given. A call may
//! find whatever has held since it began, so each fact is stamped with the last time at which it held.

use std::collections::BTreeMap;

pub type Time = u64;

/// What a fallback returns. A body returns its own number.
pub const FALLBACK_RESULT: usize = usize::MAX;

/// A body calls only functions of lower numbers than its own, so every call ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Name {
    Function(u64),
    Assumption(u64),
}

impl Name {
    pub fn text(self) -> String {
        match self {
            Self::Function(number) => format!("f{number}"),
            Self::Assumption(number) => format!("a{number}"),
        }
    }
}

#[derive(Default)]
pub struct Module {
    pub imports: Vec<usize>,
    /// The index of each function or assumption.
    pub names: BTreeMap<Name, usize>,
    pub has_handles: bool,
    pub cache_key: Option<u8>,
}

#[derive(Debug, Default)]
pub struct Function {
    pub module: usize,
    pub number: u64,
    pub is_replaceable: bool,
    pub has_fallback: bool,
    /// Its present body, or its last if it is removed.
    pub body: Option<usize>,
    pub replacements: u32,
    pub is_removed: bool,
    pub is_released: bool,
    pub stays_with_fallback: bool,
    /// When it last existed, and when a call of it could last have failed.
    pub alive_at: Time,
    pub unfit_at: Time,
}

/// A call or a check point.
#[derive(Debug)]
pub struct Step {
    name: Name,
    meanings: Vec<usize>,
    /// An assumption that exists when the body is given is bound then.
    is_bound: bool,
}

impl Step {
    pub fn new(name: Name) -> Self {
        Self { name, meanings: Vec::new(), is_bound: false }
    }
}

#[derive(Debug, Default)]
pub struct Body {
    /// There is none for the body that stands for a call by the host.
    pub function: Option<usize>,
    pub steps: Vec<Step>,
    pub is_settled: bool,
    pub has_lacked_a_name: bool,
    pub current_at: Time,
}

#[derive(Debug)]
struct Frame {
    body: usize,
    step: usize,
    /// When the step began.
    since: Time,
    /// What its callee is returning.
    result: Option<usize>,
}

#[derive(Default)]
pub struct Model {
    pub modules: Vec<Module>,
    pub functions: Vec<Function>,
    pub bodies: Vec<Body>,
    /// Whether each assumption is valid.
    pub assumptions: Vec<bool>,
    pub has_cache_budget: bool,
    pub pinned_since: Option<Time>,
    pub now: Time,
    stack: Vec<Frame>,
}

impl Model {
    pub fn meaning(&self, module: usize, name: Name) -> Option<usize> {
        let mut scopes = std::iter::once(&module).chain(&self.modules[module].imports);
        scopes.find_map(|&scope| self.modules[scope].names.get(&name).copied())
    }

    /// For each module, whether something keeps it: a handle, an importer or, if that counts, the cache.
    pub fn kept_modules(&self, cache_counts: bool) -> Vec<bool> {
        let mut kept = vec![false; self.modules.len()];
        for (index, module) in self.modules.iter().enumerate().rev() {
            kept[index] |= module.has_handles || cache_counts && module.cache_key.is_some();
            let is_kept = kept[index];
            module.imports.iter().for_each(|&import| kept[import] |= is_kept);
        }
        kept
    }

    pub fn set_body(&mut self, function: usize, body: Option<usize>) {
        let function = &mut self.functions[function];
        (function.body, function.stays_with_fallback) = (body, false);
    }

    /// Advances the time, and stamps all that holds now.
    pub fn tick(&mut self) {
        self.now += 1;
        let kept = self.kept_modules(!self.has_cache_budget);
        for index in 0..self.functions.len() {
            let Function { module, body, is_removed, .. } = self.functions[index];
            let lacks_a_name = !is_removed && body.is_some_and(|body| !self.stamp_body(body, module));
            let function = &mut self.functions[index];
            if !is_removed && kept[module] {
                function.alive_at = self.now;
            }
            if is_removed || lacks_a_name || function.stays_with_fallback {
                function.unfit_at = self.now;
            }
        }
    }

    /// Tells whether all its names have meanings.
    fn stamp_body(&mut self, body: usize, module: usize) -> bool {
        let found: Vec<_> = self.bodies[body].steps.iter().map(|it| self.meaning(module, it.name)).collect();
        let body = &mut self.bodies[body];
        let is_new = std::mem::replace(&mut body.current_at, self.now) == 0;
        let mut lacks_a_name = false;
        for (step, meaning) in
            body.steps.iter_mut().zip(found).filter(|(it, _)| !body.is_settled && !it.is_bound)
        {
            step.meanings.extend(meaning.filter(|meaning| !step.meanings.contains(meaning)));
            step.is_bound = is_new && meaning.is_some() && matches!(step.name, Name::Assumption(_));
            lacks_a_name |= meaning.is_none();
        }
        body.has_lacked_a_name |= lacks_a_name;
        !lacks_a_name
    }

    /// Whether the function exists, or did while the host's lasting pin was held.
    pub fn is_reachable(&self, function: usize) -> bool {
        self.functions[function].alive_at >= self.pinned_since.unwrap_or(self.now)
    }

    /// The functions that are running, the innermost first.
    pub fn running(&self) -> impl Iterator<Item = usize> {
        self.stack.iter().rev().filter_map(|frame| self.bodies[frame.body].function)
    }

    pub fn is_in_a_call(&self) -> bool {
        !self.stack.is_empty()
    }

    pub fn released(&mut self, index: usize) {
        let function = &self.functions[index];
        assert!(!function.is_released, "released twice: {function:?}");
        assert!(!self.is_reachable(index), "released while it can be called: {function:?}");
        assert!(self.running().all(|other| other != index), "released while it runs: {function:?}");
        self.functions[index].is_released = true;
    }

    pub fn host_calls(&mut self, function: usize) {
        let step =
            Step { meanings: vec![function], ..Step::new(Name::Function(self.functions[function].number)) };
        self.bodies.push(Body { steps: vec![step], ..Body::default() });
        self.stack.push(Frame { body: self.bodies.len() - 1, step: 0, since: self.now, result: None });
    }

    /// Drops the frames of the host's latest call.
    pub fn host_resumes(&mut self) {
        self.stack.truncate(self.host_frame());
    }

    pub fn entered(&mut self, index: usize) {
        let body = &self.bodies[index];
        let callee = body.function.unwrap();
        let (function, host) = (&self.functions[callee], self.host_frame());
        // A caller that was already running may have a copy of a function that has been removed.
        let may_be_copy = function.is_removed && function.body == Some(index) && host < self.stack.len() - 1;
        let since = if may_be_copy { self.stack[host].since } else { self.top().since };
        assert!(body.current_at >= since, "a stale body runs: {body:?} of {function:?}");
        assert!(!function.is_released, "it runs after its release: {function:?}");
        assert!(body.steps.iter().all(|it| !it.meanings.is_empty()), "it runs and lacks a name: {body:?}");
        self.keep_callees(|other, _| other == callee);
        self.bodies[index].is_settled = true;
        self.stack.push(Frame { body: index, step: 0, since: self.now, result: None });
    }

    /// The call that is in progress has gone to a fallback, or else has trapped.
    pub fn found_no_code(&mut self, is_fallback: bool) {
        let since = self.top().since;
        self.keep_callees(|_, callee| callee.unfit_at >= since && callee.has_fallback == is_fallback);
        for callee in self.step().meanings.clone() {
            self.functions[callee].stays_with_fallback = is_fallback;
        }
        self.top_mut().result = Some(FALLBACK_RESULT);
    }

    pub fn returned(&mut self, result: usize) {
        assert_eq!(self.top_mut().result.take(), Some(result), "the result of {:?}", self.step());
        self.top_mut().step += 1;
    }

    pub fn passed_check_point(&mut self, is_valid: bool) {
        let Frame { body, step, .. } = *self.top();
        let step = &mut self.bodies[body].steps[step];
        assert!(matches!(step.name, Name::Assumption(_)), "a check point in place of {step:?}");
        step.meanings.retain(|&assumption| self.assumptions[assumption] == is_valid);
        assert!(!step.meanings.is_empty(), "a check point wrongly finds validity to be {is_valid}");
        self.top_mut().step += 1;
    }

    /// The host returns to generated code, which begins its next step.
    pub fn goes_on(&mut self) {
        self.top_mut().since = self.now;
    }

    pub fn ended_turn(&mut self, repeats: bool) {
        let Frame { body, step, .. } = *self.top();
        assert_eq!(step, self.bodies[body].steps.len(), "steps were skipped in {:?}", self.bodies[body]);
        if repeats {
            self.top_mut().step = 0;
            self.goes_on();
        } else {
            self.stack.pop();
            self.top_mut().result = Some(body);
        }
    }

    /// Narrows down the callee of the call that is in progress. One must be left.
    fn keep_callees(&mut self, fits: impl Fn(usize, &Function) -> bool) {
        let Frame { body, step, since, result } = *self.top();
        let step = &mut self.bodies[body].steps[step];
        assert!(matches!(step.name, Name::Function(_)) && result.is_none(), "a call in place of {step:?}");
        let before: Vec<_> = step.meanings.iter().map(|&callee| &self.functions[callee]).collect();
        step.meanings.retain(|&callee| fits(callee, &self.functions[callee]));
        assert!(!step.meanings.is_empty(), "a call at {since} cannot end so with any of {before:?}");
    }

    fn host_frame(&self) -> usize {
        self.stack.iter().rposition(|frame| self.bodies[frame.body].function.is_none()).unwrap()
    }

    fn step(&self) -> &Step {
        &self.bodies[self.top().body].steps[self.top().step]
    }

    fn top(&self) -> &Frame {
        self.stack.last().unwrap()
    }

    fn top_mut(&mut self) -> &mut Frame {
        self.stack.last_mut().unwrap()
    }
}
