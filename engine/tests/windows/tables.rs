//! Function tables at scale.

use std::collections::HashSet;
use std::ptr;

use fettle::ir::{Builder, Signature, Type};
use fettle::{Config, Function, Tier, Tiering, When};
use windows_sys::Win32::System::Diagnostics::Debug::RtlLookupFunctionEntry;

use crate::module_with;

/// The base of the table that knows an address, and the start of the function there.
fn look_up(address: usize) -> Option<(u64, usize)> {
    let mut base = 0;
    let entry = unsafe { RtlLookupFunctionEntry(address as u64, &mut base, ptr::null_mut()).as_ref() }?;
    Some((base, base as usize + entry.BeginAddress as usize))
}

/// Where a stub leads: it has a `jmp` ten bytes in.
fn code_of(function: &Function) -> usize {
    let end = function.address().wrapping_add(15);
    end.addr().wrapping_add_signed(unsafe { end.cast::<i32>().sub(1).read_unaligned() } as isize)
}

/// The system searches its tables one by one, and each of them by bisection. So costs stay flat if there is one table.
#[test]
fn a_hundred_thousand_functions_share_one_table_and_leave_it_when_freed() {
    let module = module_with(Config::new().with_tiering(Tiering::Fast));
    let define = |number: i64| {
        let mut b = Builder::new(format!("f{number}"), Signature::new(&[], &[Type::I64]));
        let result = b.int(Type::I64, number);
        b.ret(&[result]);
        let function = module.define(b.finish().unwrap()).unwrap();
        function.compile(Tier::Fast, When::Now).unwrap();
        (code_of(&function), function)
    };
    let functions: Vec<_> = (0..100_000).map(define).collect();
    let mut tables = HashSet::new();
    for (code, function) in &functions {
        let (table, start) = look_up(code + 3).unwrap();
        assert_eq!(start, *code);
        tables.extend([table, look_up(function.address().addr()).unwrap().0]);
    }
    assert_eq!(tables.len(), 1);

    for (_, function) in functions.iter().step_by(2) {
        function.remove();
    }
    for (index, &(code, _)) in functions.iter().enumerate() {
        assert_eq!(look_up(code + 3).map(|(_, start)| start), (index % 2 == 1).then_some(code));
    }
    let last = functions[functions.len() - 1].0;
    drop((functions, module));
    assert_ne!(look_up(last).map(|(_, start)| start), Some(last));
}
