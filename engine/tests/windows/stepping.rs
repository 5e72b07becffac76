//! `RtlVirtualUnwind` recovers the caller's state from every instruction, which the trap flag stops at in turn.

use std::cell::RefCell;
use std::ptr;

use fettle::{Config, Hardening, Tier, Tiering, When};
use windows_sys::Win32::Foundation::EXCEPTION_SINGLE_STEP;
use windows_sys::Win32::System::Diagnostics::Debug::{
    AddVectoredExceptionHandler, CONTEXT, EXCEPTION_CONTINUE_EXECUTION, EXCEPTION_CONTINUE_SEARCH,
    EXCEPTION_POINTERS, IMAGE_RUNTIME_FUNCTION_ENTRY, RtlLookupFunctionEntry, RtlVirtualUnwind,
};

use crate::sentinels::{self, SENTINELS};
use crate::{ZEROS, greedy, module_with};

const TRAP_FLAG: u32 = 0x100;

#[repr(C, align(16))]
struct Aligned(CONTEXT);

#[derive(Default)]
struct Run {
    /// The return address of the outermost call, and the stack pointer after it.
    caller: Option<(u64, u64)>,
    steps: usize,
    tail_jumps: usize,
    retpolines: usize,
    faults: Vec<String>,
}

thread_local! {
    static RUN: RefCell<Run> = RefCell::default();
}

fn bytes<'a>(address: u64, len: usize) -> &'a [u8] {
    unsafe { std::slice::from_raw_parts(address as *const u8, len) }
}

fn word(address: u64) -> u64 {
    u64::from_le_bytes(bytes(address, 8).try_into().unwrap())
}

unsafe extern "system" fn on_step(pointers: *mut EXCEPTION_POINTERS) -> i32 {
    let (record, context) = unsafe { (&*(*pointers).ExceptionRecord, &mut *(*pointers).ContextRecord) };
    if record.ExceptionCode != EXCEPTION_SINGLE_STEP {
        return EXCEPTION_CONTINUE_SEARCH;
    }
    RUN.with_borrow_mut(|run| {
        let caller = *run.caller.get_or_insert((word(context.Rsp), context.Rsp + 8));
        context.EFlags &= !TRAP_FLAG;
        if context.Rip != caller.0 {
            context.EFlags |= TRAP_FLAG;
            run.check(context, caller);
        }
    });
    EXCEPTION_CONTINUE_EXECUTION
}

impl Run {
    fn check(&mut self, stopped: &CONTEXT, caller: (u64, u64)) {
        // Its return address has just been replaced, by `mov [rsp], r11` or `pop [rsp]`.
        if matches!(bytes(stopped.Rip - 3, 4), [0x89, 0x1c, 0x24, 0xc3] | [0x8f, 0x04, 0x24, 0xc3]) {
            self.retpolines += 1;
            return;
        }
        self.steps += 1;
        let Aligned(context) = &mut Aligned(*stopped);
        for _ in 0..20 {
            if !self.unwind(context) || context.Rip == caller.0 {
                break;
            }
        }
        if (context.Rip, context.Rsp) != caller || sentinels::of(context) != SENTINELS {
            self.faults.push(format!("step {} at {:02x?}", self.steps, bytes(stopped.Rip, 12)));
        }
    }

    fn unwind(&mut self, context: &mut CONTEXT) -> bool {
        let (mut base, mut data, mut frame) = (0, ptr::null_mut(), 0);
        let Some(entry) =
            (unsafe { RtlLookupFunctionEntry(context.Rip, &mut base, ptr::null_mut()).as_ref() })
        else {
            // Only stubs beside a retpoline have no entry: `nop; mov r11d, slot; jmp`.
            let is_stub = bytes(context.Rip & !15, 6) == [0x0f, 0x1f, 0x40, 0x00, 0x41, 0xbb];
            (context.Rip, context.Rsp) = (word(context.Rsp), context.Rsp + 8);
            return is_stub;
        };
        // Windows takes a jump out of the function for the `ret` of an epilogue. Wine 8 lacks that one rule, so
        // it gets a copy of the function with a `ret` there.
        let mut copy = Vec::new();
        let (mut address, begin) = (context.Rip, base + u64::from(entry.BeginAddress));
        if let Some(jump) = closing_jump(address, base, entry) {
            self.tail_jumps += 1;
            let info = unsafe { entry.Anonymous.UnwindData };
            copy.extend(bytes(begin, (info - entry.BeginAddress) as usize + 128));
            copy[(jump - begin) as usize] = 0xc3;
            let shift = (copy.as_ptr() as u64).wrapping_sub(begin);
            (base, address) = (base.wrapping_add(shift), address.wrapping_add(shift));
        }
        unsafe { RtlVirtualUnwind(0, base, address, entry, context, &mut data, &mut frame, ptr::null_mut()) };
        true
    }
}

/// The jump that follows any pops at `address`, if by Microsoft's rules it ends an epilogue.
fn closing_jump(mut address: u64, base: u64, entry: &IMAGE_RUNTIME_FUNCTION_ENTRY) -> Option<u64> {
    let function = base + u64::from(entry.BeginAddress)..base + u64::from(entry.EndAddress);
    loop {
        match *bytes(address, 5) {
            [0x58..=0x5f, ..] => address += 1,
            [0x41, 0x58..=0x5f, ..] => address += 2,
            [0x48..=0x4f, 0xff, 0xe0..=0xe7, ..] => return Some(address),
            [0xe9, a, b, c, d] => {
                let target = (address + 5).wrapping_add_signed(i32::from_le_bytes([a, b, c, d]).into());
                let has_frame = bytes(base + u64::from(unsafe { entry.Anonymous.UnwindData }), 4)[3] != 0;
                return (has_frame && !function.contains(&target)).then_some(address);
            }
            _ => return None,
        }
    }
}

/// Each sample, by its name, gives one more than its argument.
fn samples() -> (String, [&'static str; 9]) {
    let touch = "store %x, [%memory] volatile\ncall @leaf(%x)";
    let tail = |name, callee| {
        let body = greedy(name, "", "call @leaf(%x)\n%callee: i64 = load [@table] volatile", "");
        body.replace("%y = add %x, 1\nreturn %y", &format!("tail_call {callee}"))
    };
    let text = [
        ZEROS,
        "data @table writable { i64 @leaf }\nfunction @leaf(%x: i64) -> i64 {\n%y = add %x, 1\nreturn %y\n}\n",
        &greedy("small", "", "call @leaf(%x)", ""),
        &greedy("large", "", &format!("%memory = slot 20000 align 16\n{touch}"), ""),
        &greedy("dynamic", "", &format!("%memory = stack_alloc 9000 align 64\n{touch}"), ""),
        &tail("direct_tail", "@leaf(%x)"),
        &tail("indirect_tail", "%callee(%x) as (i64) -> i64"),
        &greedy("saving_all", "cold", "call @leaf(%x)", ""),
        &greedy("cold_caller", "", "call @saving_all(%x)", ""),
        "function @popping(%a: i64, %b: i64, %c: i64, %d: i64, %e: i64, %f: i64) fast -> i64 {\nreturn %f\n}\n",
        &greedy("fast_caller", "", "call @popping(1, 2, 3, 4, 5, %x)", ""),
        &greedy(
            "indirect",
            "",
            "%callee: i64 = load [@table] volatile\ncall %callee(%x) as (i64) -> i64",
            "",
        ),
    ];
    let names = [
        "leaf",
        "small",
        "large",
        "dynamic",
        "direct_tail",
        "indirect_tail",
        "cold_caller",
        "fast_caller",
        "indirect",
    ];
    (text.concat(), names)
}

#[test]
fn every_instruction_unwinds_to_the_caller() {
    unsafe { AddVectoredExceptionHandler(1, Some(on_step)) };
    let (text, names) = samples();
    let (mut steps, mut tail_jumps, mut retpolines) = (0, 0, 0);
    for hardenings in [&[][..], &[Hardening::Retpoline], &[Hardening::Cet, Hardening::Sls]] {
        for (tiering, tier) in
            [(Tiering::Auto, Tier::Fast), (Tiering::Fast, Tier::Fast), (Tiering::Opt, Tier::Opt)]
        {
            let config = hardenings.iter().fold(Config::new(), |config, &it| config.with_hardening(it, true));
            let module = module_with(config.with_tiering(tiering));
            module.load("samples.fet", text.clone()).unwrap();
            module.compile(tier, When::Now).unwrap();
            for name in names {
                let function = module.function(name).unwrap();
                assert_eq!(sentinels::call(function.address(), [41, 0], TRAP_FLAG.into()), 42);
                let run = RUN.take();
                assert!(
                    run.steps > 5 && run.faults.is_empty(),
                    "{name}, {tiering:?}, {hardenings:?}: {:#?}",
                    run.faults
                );
                (steps, tail_jumps, retpolines) =
                    (steps + run.steps, tail_jumps + run.tail_jumps, retpolines + run.retpolines);
            }
        }
    }
    println!(
        "{steps} instructions, {tail_jumps} of them in epilogues that jump, and {retpolines} retpolines"
    );
    assert!(tail_jumps > 0 && retpolines > 0);
}
