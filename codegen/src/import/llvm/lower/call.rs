//! Moves values into and out of calls, in the forms that [`abi`](crate::import::llvm::abi) chose.

use smallvec::SmallVec;

use super::integer::top_bits;
use super::{Lowering, Parts, Val};
use crate::Architecture;
use crate::entity::Entity;
use crate::import::llvm::abi::{Mode, Passing, Prototype, vector_carrier};
use crate::import::llvm::types::Ty;
use crate::ir::{Address, Block, Convention, Param, Signature, Type, Value};

type Carriers = SmallVec<[Value; 8]>;

pub(in crate::import::llvm) struct Callee<'a> {
    pub address: Value,
    pub prototype: &'a Prototype,
    pub signature: &'a Signature,
}

/// How control leaves a call.
#[derive(Clone, Copy)]
pub(in crate::import::llvm) enum Exit {
    Return,
    ReturnTwice,
    /// It returns to this function's caller. Building goes on in a block that is never reached.
    Tail,
    /// It returns, or unwinds to this block.
    Unwind(Block),
}

/// Whether the signature adds a parameter for the address of the result.
fn returns_in_memory(prototype: &Prototype, signature: &Signature) -> bool {
    signature.struct_result().is_some() && prototype.result.ty != Ty::VOID
}

impl Lowering<'_> {
    /// Whether a value that LLVM passes directly is a struct to the back end.
    #[inline]
    fn travels_in_memory(&self, passing: Passing, param: Option<&Param>) -> bool {
        passing.ty.word().is_none()
            && matches!(param, Some(Param::Struct(_)))
            && self.types.parts(passing.ty) != 0
    }

    /// The signature of a call that does not have its callee's prototype.
    pub fn signature(&mut self, prototype: &Prototype) -> Result<Signature, String> {
        if let Some(signature) = self.signatures.get(prototype) {
            return Ok(signature.clone());
        }
        let signature = prototype.signature(&self.types, self.architecture)?;
        self.signatures.insert(prototype.clone(), signature.clone());
        Ok(signature)
    }

    /// The values of this function's parameters.
    pub fn receive_params(&mut self, prototype: &Prototype, signature: &Signature) -> SmallVec<[Val; 8]> {
        let mut carriers = (0..signature.params().len()).map(Value::new).peekable();
        self.result_address = carriers.next_if(|_| returns_in_memory(prototype, signature));
        let receive = |&passing: &Passing| match carriers
            .next_if(|next| self.travels_in_memory(passing, signature.params().get(next.index())))
        {
            Some(copy) => self.load(passing.ty, Val::new(Ty::PTR, copy), false),
            None => self.receive(passing, &mut carriers),
        };
        prototype.params.iter().map(receive).collect()
    }

    pub fn ret(&mut self, value: Val, mode: Mode) {
        let mut results = Carriers::new();
        match self.result_address {
            Some(address) => self.store(value, Val::new(Ty::PTR, address), false),
            None => self.send(value, mode, &mut results),
        }
        self.b.ret(&results);
    }

    pub fn call(&mut self, callee: Callee<'_>, args: &[Val], exit: Exit) -> Val {
        let Callee { address, prototype, signature } = callee;
        let result_address =
            returns_in_memory(prototype, signature).then(|| match (exit, self.result_address) {
                (Exit::Tail, Some(own)) => Val::new(Ty::PTR, own),
                _ => self.temporary(prototype.result.ty),
            });
        let mut carriers: Carriers = result_address.iter().map(|address| address.word()).collect();
        for (&arg, &passing) in args.iter().zip(&prototype.params) {
            match self.travels_in_memory(passing, signature.params().get(carriers.len())) {
                true => carriers.push(self.spill(arg).word()),
                false => self.send(arg, passing.mode, &mut carriers),
            }
        }
        let results = match exit {
            Exit::Return => self.b.call(address, signature, &carriers),
            Exit::ReturnTwice => self.b.call_returning_twice(address, signature, &carriers),
            Exit::Unwind(pad) => self.b.invoke(address, signature, &carriers, pad),
            Exit::Tail => {
                self.b.tail_call(address, signature, &carriers);
                let nowhere = self.b.block();
                self.b.switch_to(nowhere);
                return self.zero(prototype.result.ty);
            }
        };
        match result_address {
            Some(address) => self.load(prototype.result.ty, address, false),
            None => self.receive(prototype.result, &mut results.iter().copied()),
        }
    }

    /// Calls a routine of the C library, libgcc or the run time.
    pub(super) fn call_routine(&mut self, name: &str, result: Ty, args: &[Val]) -> Val {
        // On Windows, GCC passes and returns an `i128` as it does a vector, and a `half` as an integer.
        let is_win64 = self.architecture == Architecture::Win64;
        let carrier = |ty: Ty| match ty {
            Ty::I128 if is_win64 => Ty::I64.with_lanes(2),
            Ty::HALF if is_win64 => Ty::int(16),
            _ => ty,
        };
        let args: SmallVec<[Val; 4]> = args.iter().map(|arg| arg.retyped(carrier(arg.ty))).collect();
        let mut prototype = Prototype::new(Convention::C, carrier(result).into());
        prototype.params.extend(args.iter().map(|arg| Passing::from(arg.ty)));
        let Ok(signature) = self.signature(&prototype) else {
            return self.unsupported(format_args!("this call of `{name}`"), result);
        };
        let address = self.b.address_of(name);
        self.call(Callee { address, prototype: &prototype, signature: &signature }, &args, Exit::Return)
            .retyped(result)
    }

    #[inline]
    fn send(&mut self, value: Val, mode: Mode, carriers: &mut Carriers) {
        match value.ty.native() {
            Some(_) => carriers.push(value.word()),
            None if value.ty == Ty::VOID => {}
            None => self.send_split(value, mode, carriers),
        }
    }

    fn send_split(&mut self, value: Val, mode: Mode, carriers: &mut Carriers) {
        for leaf in self.types.leaves(value.ty) {
            let leaf = self.extract(value, leaf);
            let Some(carrier) = vector_carrier(leaf.ty, self.architecture) else {
                carriers.extend(self.parts(leaf));
                if let (Mode::SignExtend, Some(top)) = (mode, carriers.last_mut()) {
                    *top = self.spread_sign(*top, top_bits(leaf.ty));
                }
                continue;
            };
            for limbs in self.gather_bits(leaf).chunks(2) {
                carriers.push(match carrier {
                    Type::V128 => {
                        let slot = self.temporary(Ty::I128).word();
                        limbs
                            .iter()
                            .zip([0, 8])
                            .for_each(|(&limb, offset)| self.b.store(limb, Address::new(slot, offset)));
                        self.b.load(carrier, slot)
                    }
                    _ => {
                        let bits = self.convert(limbs[0], Ty::int(carrier.bits()).part_type(), false);
                        self.b.bitcast(carrier, bits)
                    }
                });
            }
        }
    }

    #[inline]
    fn receive(&mut self, passing: Passing, carriers: &mut impl Iterator<Item = Value>) -> Val {
        match passing.ty.native().and_then(|_| carriers.next()) {
            Some(word) => Val::new(passing.ty, word),
            None if passing.ty == Ty::VOID => Val::VOID,
            None => self.receive_split(passing, carriers),
        }
    }

    fn receive_split(&mut self, passing: Passing, carriers: &mut dyn Iterator<Item = Value>) -> Val {
        let mut parts = Parts::new();
        for leaf in self.types.leaves(passing.ty) {
            if vector_carrier(leaf.ty, self.architecture).is_none() {
                parts.extend(carriers.take(leaf.ty.numeric_parts()));
                if let Some(top) = parts.last_mut().filter(|_| passing.mode != Mode::ZeroExtend) {
                    *top = self.mask(*top, top_bits(leaf.ty));
                }
                continue;
            }
            let mut limbs = Parts::new();
            for carrier in carriers.take(leaf.ty.total_bits().div_ceil(128) as usize) {
                match self.type_of(carrier) {
                    Type::V128 => {
                        let slot = self.temporary(Ty::I128).word();
                        self.b.store(carrier, slot);
                        limbs.extend([0, 8].map(|offset| self.b.load(Type::I64, Address::new(slot, offset))));
                    }
                    float => {
                        let bits = self.b.bitcast(Ty::int(float.bits()).part_type(), carrier);
                        limbs.push(self.convert(bits, Type::I64, false));
                    }
                }
            }
            let value = self.scatter_bits(&limbs, leaf.ty);
            parts.extend(self.parts(value));
        }
        self.pack(passing.ty, &parts)
    }
}
