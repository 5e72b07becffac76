//! Arguments and results survive a chain of calls: from the host, through functions of any convention and tier, and
//! back to the host.
//!
//! Each function passes some of its arguments on in another order, and notes them all after its call. The host's ends
//! are Rust functions that take every argument register and many words of the stack, so the C convention for scalars
//! is stated here a second time. Structs are tested against C compilers in the engine's own tests, and between tiers
//! by the `programs` target.

use std::cell::Cell;

use fettle::ir::{Address, Body, Builder, Convention, Param, Signature, Type, Value};
use fettle::{Config, Engine, ModuleOptions, Tier, Tiering, When};
use fettle_codegen::Architecture;
use fettle_codegen::ir::Inlining;
use fettle_codegen::ir::random::Choices;

use crate::input::Input;
use crate::truncated;

const MAX_PARAMS: usize = 24;
const FLOAT_REGISTERS: usize = 8;
/// The integer registers and then the stack: on Linux, that is how integers alone are passed.
const WORDS: usize = 32;
const SCALARS: [Type; 7] = [Type::I8, Type::I16, Type::I32, Type::I64, Type::F32, Type::F64, Type::Ref];

#[derive(Clone, Copy, Debug, Default)]
struct Arguments {
    floats: [u64; FLOAT_REGISTERS],
    words: [u64; WORDS],
}

thread_local! {
    static RECEIVED: Cell<Arguments> = Cell::default();
}

macro_rules! host_ends {
    ($($float:ident)*; $($word:ident)*) => {
        /// Gives what the chain is to return.
        extern "C" fn receive($($float: f64,)* $($word: u64),*) -> u64 {
            RECEIVED.set(Arguments { floats: [$($float.to_bits()),*], words: [$($word),*] });
            RESULT
        }

        /// # Safety
        ///
        /// The function must be of the C convention, and find its arguments among these.
        unsafe fn send(function: &fettle::Function, arguments: Arguments) -> u64 {
            let ([$($float),*], [$($word),*]) = (arguments.floats.map(f64::from_bits), arguments.words);
            // SAFETY: the caller's promise. In the C convention, the caller removes the arguments.
            unsafe { function.cast::<extern "C" fn($($float: f64,)* $($word: u64),*) -> u64>()($($float,)* $($word),*) }
        }
    };
}
host_ends!(f0 f1 f2 f3 f4 f5 f6 f7; a0 a1 a2 a3 a4 a5 a6 a7 b0 b1 b2 b3 b4 b5 b6 b7 c0 c1 c2 c3 c4 c5 c6 c7 d0 d1 d2 d3 d4 d5 d6 d7);

const RESULT: u64 = 0x0123_4567_89ab_cdef;

impl Arguments {
    /// Where each of these parameters is.
    fn places(&mut self, params: &[Param]) -> Vec<&mut u64> {
        let registers = if Architecture::host() == Some(Architecture::X86_64) { 6 } else { 8 };
        let (integers, stack) = self.words.split_at_mut(registers);
        let (mut floats, mut integers, mut stack) =
            (self.floats.iter_mut(), integers.iter_mut(), stack.iter_mut());
        let place = |param: &Param| {
            let register = if param.ty().is_float() { floats.next() } else { integers.next() };
            register.or_else(|| stack.next()).expect("there are words enough")
        };
        params.iter().map(place).collect()
    }
}

/// One function of the chain, and the arguments that it should get.
struct Link {
    signature: Signature,
    bits: Vec<u64>,
    /// For each parameter, the one of the caller's that it comes from, unless it is a constant.
    sources: Vec<Option<usize>>,
}

pub fn check(input: &[u8]) {
    let mut input = Input::new(input);
    let length = 2 + input.up_to(3) as usize;
    let mut links: Vec<Link> = Vec::new();
    for index in 0..length {
        let convention = input.pick(&[Convention::C, Convention::Fast, Convention::Fast, Convention::Cold]);
        let is_inner = (1..length - 1).contains(&index);
        links.push(link(&mut input, links.last(), if is_inner { convention } else { Convention::C }));
    }

    let tiering = input.pick(&[Tiering::Fast, Tiering::Auto]);
    let config =
        Config::new().with_workers(0).with_compiler_checks(true).with_tiering(tiering).with_hot_calls(2);
    let module = Engine::new(config).unwrap().module(ModuleOptions::new());
    let notes: Vec<[Cell<u64>; MAX_PARAMS]> = vec![Default::default(); length - 1];
    module.bind(name(length - 1), receive as *const u8).unwrap();
    let mut functions = Vec::new();
    for (index, notes) in notes.iter().enumerate().rev() {
        let function =
            module.define(body(&mut input, index, &links, notes.as_ptr().expose_provenance())).unwrap();
        // Any other is reached through its lazy stub.
        if let Some(tier) = input.pick(&[None, Some(Tier::Fast), Some(Tier::Opt)]) {
            function.compile(tier, When::Now).unwrap();
        }
        functions.push(function);
    }

    let (first, last) = (&links[0], &links[length - 1]);
    let mut sent = Arguments::default();
    for ((place, param), &bits) in
        sent.places(first.signature.params()).into_iter().zip(first.signature.params()).zip(&first.bits)
    {
        *place = extended(param, bits) | input.up_to(u64::MAX) & !defined_bits(param);
    }
    for _ in 0..3 {
        notes.iter().flatten().for_each(|note| note.set(0));
        // SAFETY: the arguments are where the first function looks for them, and the chain writes only its notes.
        assert_eq!(unsafe { send(functions.last().unwrap(), sent) }, RESULT);
        let mut received = RECEIVED.take();
        for ((place, param), &bits) in
            received.places(last.signature.params()).into_iter().zip(last.signature.params()).zip(&last.bits)
        {
            assert_eq!(
                *place & defined_bits(param),
                extended(param, bits),
                "{param:?} of {}",
                last.signature
            );
        }
        for (notes, link) in notes.iter().zip(&links) {
            let noted: Vec<_> = notes.iter().take(link.bits.len()).map(Cell::get).collect();
            assert_eq!(noted, link.bits, "{}", link.signature);
        }
    }
}

fn name(index: usize) -> String {
    format!("f{index}")
}

/// The bits of its place that an argument sets. Small integers are extended to 32.
fn defined_bits(param: &Param) -> u64 {
    if param.ty().bytes() == 8 { u64::MAX } else { u32::MAX.into() }
}

fn extended(param: &Param, bits: u64) -> u64 {
    let spare = if let Param::Signed(ty) = param { u64::BITS - 8 * ty.bytes() } else { 0 };
    defined_bits(param) & ((bits << spare) as i64 >> spare) as u64
}

fn link(input: &mut Input, caller: Option<&Link>, convention: Convention) -> Link {
    let (mut params, mut bits, mut sources) = (Vec::new(), Vec::new(), Vec::new());
    let (most, favourite) = (input.pick(&[3, 10, MAX_PARAMS as u64]), input.pick(&SCALARS));
    for _ in 0..input.up_to(most) {
        let source = caller.filter(|caller| !caller.bits.is_empty() && input.up_to(4) != 0);
        let source = source.map(|caller| (caller, input.up_to(caller.bits.len() as u64 - 1) as usize));
        let fresh = if input.flag() { favourite } else { input.pick(&SCALARS) };
        let ty = source.map_or(fresh, |(caller, index)| caller.signature.params()[index].ty());
        params.push(if ty.bytes() < 4 && input.flag() { Param::Signed(ty) } else { Param::Value(ty) });
        bits.push(source.map_or(truncated(ty, input.up_to(u64::MAX)), |(caller, index)| caller.bits[index]));
        sources.push(source.map(|(_, index)| index));
    }
    Link {
        signature: Signature::from_params(params, vec![Type::I64.into()]).with_convention(convention),
        bits,
        sources,
    }
}

fn body(input: &mut Input, index: usize, links: &[Link], notes: usize) -> Body {
    let (own, next) = (&links[index].signature, &links[index + 1]);
    let mut b = Builder::new(name(index), own.clone());
    b.set_inlining(input.pick(&[Inlining::Never, Inlining::Never, Inlining::Auto]));
    let note = |b: &mut Builder| {
        let notes = b.bits(Type::I64, notes as u64);
        (0..own.params().len())
            .for_each(|index| b.store(b.param(index), Address::new(notes, 8 * index as i32)));
    };
    let args = next.signature.params().iter().zip(&next.sources).zip(&next.bits);
    let args: Vec<Value> = args
        .map(|((param, source), &bits)| match *source {
            Some(index) => b.param(index),
            None => b.bits(param.ty(), bits),
        })
        .collect();
    let callee = b.address_of(&name(index + 1));
    let can_jump = own.convention() == next.signature.convention()
        && (own.convention() == Convention::Fast || (own.convention() == Convention::C && args.len() <= 6));
    if can_jump && input.flag() {
        note(&mut b);
        b.tail_call(callee, &next.signature, &args);
    } else {
        let results = b.call(callee, &next.signature, &args);
        note(&mut b);
        b.ret(&results);
    }
    b.finish().unwrap()
}
