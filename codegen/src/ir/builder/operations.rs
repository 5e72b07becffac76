//! Builder methods for arithmetic, memory and the stack.

use super::Builder;
use crate::ir::opcode::description;
use crate::ir::{Address, AtomicOp, FloatCondition, IntCondition, Node, Opcode, Ordering, Type, Value};

/// Declares methods whose result has the type of the first operand.
macro_rules! same_type_methods {
    ($($name:ident($($arg:ident),*) => $opcode:ident;)*) => {$(
        #[doc = description!($opcode)]
        #[inline]
        pub fn $name(&mut self, $($arg: Value),*) -> Value {
            self.arithmetic(Opcode::$opcode, &[$($arg),*])
        }
    )*};
}

macro_rules! overflow_methods {
    ($($name:ident => $opcode:ident;)*) => {$(
        #[doc = description!($opcode)]
        pub fn $name(&mut self, a: Value, b: Value) -> (Value, Value) {
            self.overflowing(Opcode::$opcode, a, b)
        }
    )*};
}

macro_rules! conversion_methods {
    ($($name:ident => $opcode:ident;)*) => {$(
        #[doc = description!($opcode)]
        #[inline]
        pub fn $name(&mut self, to: Type, value: Value) -> Value {
            self.operation(Opcode::$opcode, Some(to), &[value])
        }
    )*};
}

impl Builder {
    same_type_methods! {
        add(a, b) => Add;
        sub(a, b) => Sub;
        mul(a, b) => Mul;
        smul_high(a, b) => SMulHigh;
        umul_high(a, b) => UMulHigh;
        and(a, b) => And;
        or(a, b) => Or;
        xor(a, b) => Xor;
        smin(a, b) => SMin;
        smax(a, b) => SMax;
        umin(a, b) => UMin;
        umax(a, b) => UMax;
        sdiv(a, b) => SDiv;
        udiv(a, b) => UDiv;
        srem(a, b) => SRem;
        urem(a, b) => URem;
        shl(value, count) => Shl;
        lshr(value, count) => LShr;
        ashr(value, count) => AShr;
        rotl(value, count) => RotL;
        rotr(value, count) => RotR;
        neg(value) => Neg;
        not(value) => Not;
        abs(value) => Abs;
        clz(value) => Clz;
        ctz(value) => Ctz;
        popcount(value) => Popcount;
        bswap(value) => Bswap;
        fadd(a, b) => FAdd;
        fsub(a, b) => FSub;
        fmul(a, b) => FMul;
        fdiv(a, b) => FDiv;
        copysign(magnitude, sign) => CopySign;
        fneg(value) => FNeg;
        fabs(value) => FAbs;
        sqrt(value) => Sqrt;
        floor(value) => Floor;
        ceil(value) => Ceil;
        ftrunc(value) => FTrunc;
        nearest(value) => Nearest;
        fma(a, b, c) => Fma;
    }

    overflow_methods! {
        sadd_overflow => SAddOverflow;
        uadd_overflow => UAddOverflow;
        ssub_overflow => SSubOverflow;
        usub_overflow => USubOverflow;
        smul_overflow => SMulOverflow;
        umul_overflow => UMulOverflow;
    }

    conversion_methods! {
        zext => ZExt;
        sext => SExt;
        trunc => Trunc;
        sint_to_float => SIntToFloat;
        uint_to_float => UIntToFloat;
        float_to_sint => FloatToSInt;
        float_to_uint => FloatToUInt;
        bitcast => Bitcast;
    }

    /// An `f32` as an `f64`.
    pub fn promote(&mut self, value: Value) -> Value {
        self.operation(Opcode::Promote, Some(Type::F64), &[value])
    }

    /// An `f64` rounded to an `f32`.
    pub fn demote(&mut self, value: Value) -> Value {
        self.operation(Opcode::Demote, Some(Type::F32), &[value])
    }

    /// The bits that a `ref` holds now.
    pub fn ref_to_int(&mut self, value: Value) -> Value {
        self.operation(Opcode::RefToInt, Some(Type::I64), &[value])
    }

    /// An `i64` as a `ref`.
    pub fn int_to_ref(&mut self, value: Value) -> Value {
        self.operation(Opcode::IntToRef, Some(Type::Ref), &[value])
    }

    /// Promises that a division never has a zero divisor or divides the minimum by -1, or that a
    /// float-to-integer conversion is always in range, and so drops the check. Returns `result`.
    ///
    /// If the promise is broken, the division's behaviour is undefined, and the conversion gives an
    /// unspecified value.
    pub fn unchecked(&mut self, result: Value) -> Value {
        use Opcode::{FloatToSInt, FloatToUInt, SDiv, SRem, UDiv, URem};
        let result = self.known(result);
        match &mut self.function.nodes[result] {
            node @ Node { opcode: SDiv | UDiv | SRem | URem | FloatToSInt | FloatToUInt, .. } => {
                node.flags[0] = 1
            }
            _ => self.fail("only a division or a float-to-integer conversion can be unchecked"),
        }
        result
    }

    /// Compares integers, giving an `i8` of 0 or 1.
    #[inline]
    pub fn icmp(&mut self, condition: IntCondition, a: Value, b: Value) -> Value {
        let node = self.checked_node(Opcode::ICmp, Some(Type::I8), &[a, b]);
        self.push(node.with_flags(condition as u8, 0))
    }

    /// Compares floats, giving an `i8` of 0 or 1.
    pub fn fcmp(&mut self, condition: FloatCondition, a: Value, b: Value) -> Value {
        let node = self.checked_node(Opcode::FCmp, Some(Type::I8), &[a, b]);
        self.push(node.with_flags(condition as u8, 0))
    }

    /// `if_true` if the integer `condition` is not zero, else `if_false`.
    pub fn select(&mut self, condition: Value, if_true: Value, if_false: Value) -> Value {
        self.operation(Opcode::Select, self.type_of(if_true), &[condition, if_true, if_false])
    }

    /// Reads memory, which need not be aligned.
    #[inline]
    pub fn load(&mut self, ty: Type, address: impl Into<Address>) -> Value {
        let address = self.known_address(address.into());
        self.push(Node::access(Some(ty), None, address))
    }

    /// Writes memory, which need not be aligned.
    #[inline]
    pub fn store(&mut self, value: Value, address: impl Into<Address>) {
        let (value, address) = (self.known(value), self.known_address(address.into()));
        self.push(Node::access(None, Some(value), address));
    }

    /// Reads aligned memory atomically.
    pub fn atomic_load(&mut self, ty: Type, base: Value, offset: i32, ordering: Ordering) -> Value {
        let node = self.checked_node(Opcode::AtomicLoad, Some(ty), &[base]);
        self.push(node.with_flags(ordering as u8, 0).with_immediate(offset as u32))
    }

    /// Writes aligned memory atomically.
    pub fn atomic_store(&mut self, value: Value, base: Value, offset: i32, ordering: Ordering) {
        let node = self.checked_node(Opcode::AtomicStore, None, &[value, base]);
        self.push(node.with_flags(ordering as u8, 0).with_immediate(offset as u32));
    }

    /// Changes aligned memory atomically, and gives the old value.
    pub fn atomic_rmw(
        &mut self,
        op: AtomicOp,
        value: Value,
        base: Value,
        offset: i32,
        ordering: Ordering,
    ) -> Value {
        let node = self.checked_node(Opcode::AtomicRmw, self.type_of(value), &[value, base]);
        self.push(node.with_flags(ordering as u8, op as u8).with_immediate(offset as u32))
    }

    /// Stores `new` if aligned memory holds `expected`, and gives the old value.
    pub fn atomic_cas(
        &mut self,
        expected: Value,
        new: Value,
        base: Value,
        offset: i32,
        ordering: Ordering,
    ) -> Value {
        let node = self.checked_node(Opcode::AtomicCas, self.type_of(new), &[expected, new, base]);
        self.push(node.with_flags(ordering as u8, 0).with_immediate(offset as u32))
    }

    /// Orders memory accesses.
    pub fn fence(&mut self, ordering: Ordering) {
        self.push(Node::new(Opcode::Fence, None, &[]).with_flags(ordering as u8, 0));
    }

    /// Copies bytes between ranges that are equal or disjoint.
    pub fn memcpy(&mut self, destination: Value, source: Value, length: Value) {
        self.operation(Opcode::MemCopy, None, &[destination, source, length]);
    }

    /// Copies bytes between ranges that may overlap.
    pub fn memmove(&mut self, destination: Value, source: Value, length: Value) {
        self.operation(Opcode::MemMove, None, &[destination, source, length]);
    }

    /// Fills memory with an `i8`.
    pub fn memset(&mut self, destination: Value, byte: Value, length: Value) {
        self.operation(Opcode::MemSet, None, &[destination, byte, length]);
    }

    /// The address of this thread's copy of the thread-local that has this name.
    pub fn thread_local(&mut self, name: &str) -> Value {
        let symbol = self.symbol(name);
        self.push(Node::new(Opcode::ThreadLocal, Some(Type::I64), &[]).with_immediate(symbol.0))
    }

    /// The address of `size` new bytes of stack, which last until the return or [`Self::stack_restore`].
    pub fn stack_alloc(&mut self, size: Value, align: u32) -> Value {
        let node = self.checked_node(Opcode::StackAlloc, Some(Type::I64), &[size]);
        self.push(node.with_immediate(align))
    }

    /// A mark for [`Self::stack_restore`].
    pub fn stack_save(&mut self) -> Value {
        self.operation(Opcode::StackSave, Some(Type::I64), &[])
    }

    /// Frees what [`Self::stack_alloc`] gave since the mark.
    pub fn stack_restore(&mut self, mark: Value) {
        self.operation(Opcode::StackRestore, None, &[mark]);
    }

    /// Whether the stack pointer is below the address stored `limit_offset` bytes into the context.
    pub fn stack_exhausted(&mut self, limit_offset: i32) -> Value {
        self.push(Node::new(Opcode::StackExhausted, Some(Type::I8), &[]).with_immediate(limit_offset as u32))
    }

    /// The frame pointer.
    pub fn frame_address(&mut self) -> Value {
        self.operation(Opcode::FrameAddress, Some(Type::I64), &[])
    }

    /// The address to which the function returns.
    pub fn return_address(&mut self) -> Value {
        self.operation(Opcode::ReturnAddress, Some(Type::I64), &[])
    }

    /// Sets up the platform's `va_list`, for which 32 bytes aligned to 8 always suffice.
    pub fn va_start(&mut self, list: Value) {
        self.operation(Opcode::VaStart, None, &[list]);
    }

    /// Copies a `va_list`.
    pub fn va_copy(&mut self, destination: Value, source: Value) {
        self.operation(Opcode::VaCopy, None, &[destination, source]);
    }

    /// The next `i32`, `i64` or `f64` of a `va_list`.
    pub fn va_arg(&mut self, ty: Type, list: Value) -> Value {
        self.operation(Opcode::VaArg, Some(ty), &[list])
    }

    /// Gives an alias class to the loads and stores from `first` on, for a reader that learns it late.
    #[cfg(feature = "llvm")]
    pub(crate) fn set_alias_class_since(&mut self, first: Value, alias_class: u8) {
        for node in &mut self.function.nodes.as_mut_slice()[first.0 as usize..] {
            if matches!(node.opcode, Opcode::Load | Opcode::Store) {
                *node = node.with_flags(node.flags[0], alias_class);
            }
        }
    }

    /// An instruction that has up to three operands and no attributes.
    #[inline]
    pub(crate) fn operation(&mut self, opcode: Opcode, ty: Option<Type>, operands: &[Value]) -> Value {
        let node = self.checked_node(opcode, ty, operands);
        self.push(node)
    }

    /// An instruction whose result has the type of its first operand.
    #[inline]
    pub(crate) fn arithmetic(&mut self, opcode: Opcode, operands: &[Value]) -> Value {
        self.operation(opcode, self.type_of(operands[0]), operands)
    }

    pub(crate) fn overflowing(&mut self, opcode: Opcode, a: Value, b: Value) -> (Value, Value) {
        (self.arithmetic(opcode, &[a, b]), self.push_result(Type::I8))
    }

    /// A node none of whose operands can be mistaken for an empty slot.
    #[inline]
    pub(super) fn checked_node(&mut self, opcode: Opcode, ty: Option<Type>, operands: &[Value]) -> Node {
        if operands.contains(&Value::NONE) {
            self.fail_for_operand(opcode);
        }
        Node::new(opcode, ty, operands)
    }

    #[inline]
    fn known_address(&mut self, address: Address) -> Address {
        let index = address.index.map(|(index, shift)| (self.known(index), shift));
        Address { base: self.known(address.base), index, ..address }
    }
}
