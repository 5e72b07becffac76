//! Callees and data at any distance from the code.

use std::cell::Cell;

use fettle::ir::{Address, Body, Builder, IntCondition, Ordering, Type};
use fettle::{Config, Module, Tier, When};
use fettle_codegen::{Compiler, Subtarget};

use crate::support::*;

const WINDOW: usize = 1 << 17;
/// How many branches stand on each side of a large function's padding.
const RUN: usize = 48;

/// Memory that is mapped around a chosen address.
struct Window(*mut u8);

impl Window {
    fn around(address: usize) -> Option<Self> {
        let start = (address - WINDOW / 4) & !(WINDOW / 2 - 1);
        let window = Self(os::map(start, WINDOW));
        (window.0.addr() == start).then_some(window)
    }

    /// Puts a function at `address` that gives its return address.
    fn place_leaf(&self, address: usize) {
        unsafe extern "C" {
            fn __clear_cache(start: *mut u8, end: *mut u8);
        }
        let mut b = Builder::new("leaf", unary());
        let result = b.return_address();
        b.ret(&[result]);
        let mut compiler = Compiler::new(Subtarget::host().unwrap());
        let bytes = &compiler.compile(&b.finish().unwrap()).unwrap().bytes;
        unsafe {
            region::protect(self.0, WINDOW, region::Protection::READ_WRITE).unwrap();
            self.0.with_addr(address).copy_from(bytes.as_ptr(), bytes.len());
            region::protect(self.0, WINDOW, region::Protection::READ_EXECUTE).unwrap();
            __clear_cache(self.0, self.0.add(WINDOW));
        }
    }
}

impl Drop for Window {
    fn drop(&mut self) {
        os::unmap(self.0, WINDOW);
    }
}

/// Calls the leaf at `target` from a new function, directly and then as a fallback, which is patched in.
/// Gives the address at which the first call returned.
fn call_from_new_code(module: &Module, target: usize) -> usize {
    let user = module.engine().module(fettle::ModuleOptions::new());
    user.bind("direct", target as _).unwrap();
    user.declare("patched", unary()).unwrap().set_fallback(Some(target as _)).unwrap();
    let [direct, patched] = ["direct", "patched"].map(|callee| {
        let caller = user.define(calling(&format!("calls {callee}"), &[callee])).unwrap();
        let site = call(&caller, 0);
        assert_eq!(call(&caller, 0), site);
        caller.remove();
        site as usize
    });
    assert_eq!(direct, patched, "the test relies on a freed address being used again");
    direct
}

#[test]
fn calls_reach_targets_just_inside_and_outside_each_branch_range() {
    process::isolated(|| {
        let module = module();
        module.declare("keeps the stubs in place", unary()).unwrap();
        fettle_runtime::enable_core_sync();
        let first = (1..).find_map(|step| Window::around(step << 36)).unwrap();
        first.place_leaf(first.0.addr());
        let site = call_from_new_code(&module, first.0.addr());

        for range in [128 << 20, 2 << 30, 8 << 30] {
            let edges = [site.checked_sub(range), Some(site + range)].into_iter().flatten();
            let windows: Vec<_> = edges.filter_map(|edge| Some((edge & !3, Window::around(edge)?))).collect();
            assert!(!windows.is_empty(), "no room {range} bytes from the code");
            for (edge, window) in windows {
                for target in (edge - 12..=edge + 12).step_by(4) {
                    window.place_leaf(target);
                    assert_eq!(call_from_new_code(&module, target), site);
                }
            }
        }
    });
}

#[test]
fn code_data_and_host_functions_can_be_8_gib_apart() {
    let module = module();
    let near = module.define(adding("near", 0)).unwrap().address().addr();
    let mut far = (1..).filter_map(|step| {
        Window::around(near.abs_diff(step * (9 << 30))).filter(|w| w.0.addr().abs_diff(near) > 8 << 30)
    });
    let (data, host) = (far.next().unwrap(), far.next().unwrap());
    host.place_leaf(host.0.addr());
    module.bind("data", data.0).unwrap();
    module.bind("host", host.0).unwrap();

    let mut b = Builder::new("f", unary());
    let (data_address, host_address) = (b.address_of("data"), b.address_of("host"));
    let old = b.load(Type::I64, data_address);
    b.store(host_address, data_address);
    b.tail_call(host_address, &unary(), &[old]);
    module.define(b.finish().unwrap()).unwrap().compile(Tier::Fast, When::Now).unwrap();
    let site = call(&module.define(calling("caller", &["f"])).unwrap(), 0) as usize;
    assert!(site.abs_diff(near) < 1 << 30);
    assert_eq!(unsafe { *data.0.cast::<*mut u8>() }, host.0);
}

/// Runs of branches of every kind on both sides of `padding` instructions, so that the distances to their
/// two targets step across a limit. The function takes the branch whose input is 1, and gives 1 at the far
/// end, 2 back at the start, or else 0. Its inputs' address and its jump table lie beyond the padding too.
fn branching_over(padding: usize) -> Body {
    let mut b = Builder::new(format!("over {padding}"), unary());
    let (start, far, back, first) = (b.block(), b.block(), b.block(), b.block());
    let (inputs, visits) = (b.address_of("inputs"), b.variable(Type::I64));
    let numbers = [0, 1, 2].map(|number| b.int(Type::I64, number));
    b.set(visits, numbers[0]);
    let cases: Vec<_> = (0..8).map(|case| (case, if case % 2 == 0 { first } else { far }.into())).collect();
    b.switch(b.param(0), far, &cases);
    b.switch_to(first);
    b.jump(start);
    b.switch_to(start);
    let (earlier, mut next) = (b.get(visits), b.block());
    b.set(visits, numbers[1]);
    b.branch(earlier, back, next);
    for index in 0..2 * RUN {
        b.switch_to(next);
        if index == RUN {
            (0..padding).for_each(|_| b.fence(Ordering::SeqCst));
        }
        let input = b.load(Type::I64, Address::new(inputs, 8 * index as i32));
        let condition = match index % 3 {
            0 => input,
            1 => b.and(input, numbers[1]),
            _ => b.icmp(IntCondition::Eq, input, numbers[1]),
        };
        next = b.block();
        b.branch(condition, if index < RUN { far } else { start }, next);
    }
    for (block, result) in [next, far, back].into_iter().zip(numbers) {
        b.switch_to(block);
        b.ret(&[result]);
    }
    b.finish().unwrap()
}

#[test]
fn branches_literals_and_tables_reach_across_large_functions() {
    let (module, inputs) = (module_with(Config::new()), [const { Cell::new(0i64) }; 2 * RUN]);
    module.bind("inputs", inputs.as_ptr().cast()).unwrap();
    // Both runs together take about 350 of AArch64's instructions, whose branches reach 2^13 or 2^18.
    for padding in (0..10).map(|shift| (1 << 13) - 260 + shift).chain([(1 << 18) - 260, 1 << 18]) {
        let function = module.define(branching_over(padding)).unwrap();
        assert_eq!([0, 1, 6, 8].map(|case| call(&function, case)), [0, 1, 0, 1]);
        for (index, input) in inputs.iter().enumerate() {
            input.set(1);
            assert_eq!(call(&function, 0), if index < RUN { 1 } else { 2 }, "branch {index} over {padding}");
            input.set(0);
        }
    }
}
