//! Large frames work, and never step over a guard page.

#[cfg_attr(target_os = "linux", path = "frames/linux.rs")]
#[cfg_attr(windows, path = "frames/windows.rs")]
mod guard;

use fettle::Escape;
use fettle::ir::TrapCode;

use crate::support::*;

#[test]
fn a_frame_of_16_mib_works() {
    let module = loaded(
        "function @f(%x: i64) -> i64 {
            %low = slot 8 align 8
            %big = slot 16777216 align 64
            %high = slot 8 align 8
            store %x, [%low]
            store %x, [%high]
            memset %big, 1, 16777216
            %a: i64 = load [%low]
            %b: i64 = load [%high]
            %c: i64 = load [%big + 16777208]
            %ab = add %a, %b
            %abc = add %ab, %c
            return %abc
        }",
    );
    let thread = std::thread::Builder::new().stack_size(20 << 20).spawn(move || call_named(&module, "f", 1));
    assert_eq!(thread.unwrap().join().unwrap(), 0x0101_0101_0101_0103);
}

#[test]
fn frames_of_any_size_hit_the_guard_page() {
    process::isolated(|| {
        for size in [4080, 4096, 5000, 8192, 12_345, 65_536, 100_000, 1 << 20] {
            let depth = guard::depth(size);
            let allocations = [
                format!("slot {size} align 8"),
                format!("slot {size} align 32768"),
                "stack_alloc %x align 16".to_owned(),
                "stack_alloc %x align 32768".to_owned(),
            ];
            for allocation in allocations {
                let module = loaded(&format!(
                    "data @depth writable {{ i64 {depth} }}
                    function @f(%x: i64) -> i64 {{
                        %memory = {allocation}
                        store %x, [%memory] volatile
                        %depth = atomic_rmw sub i64 1, [@depth] relaxed
                        branch %depth, deeper, deepest
                    deeper:
                        %y = call @f(%x)
                        return %y
                    deepest:
                        return %memory
                    }}"
                ));
                guard::assert_is_never_skipped(&module.function("f").unwrap(), size);
            }
        }
    });
}

#[test]
fn a_stack_limit_turns_runaway_recursion_into_a_trap() {
    let module = loaded(
        "function @f(%vm: context i64) {
            %exhausted = stack_exhausted 8
            trap_if %exhausted, stack_overflow
            call @f(%vm)
            return
        }",
    );
    let function: extern "C-unwind" fn(&[usize; 2]) = unsafe { module.function("f").unwrap().cast() };
    let vm = [0, (&raw const module).addr() - (100 << 10)];
    let Err(Escape::Trap(_, trap)) = (unsafe { module.engine().thread().enter(|| function(&vm)) }) else {
        panic!()
    };
    assert_eq!((trap.code(), trap.context().addr()), (TrapCode::STACK_OVERFLOW, vm.as_ptr().addr()));
}
