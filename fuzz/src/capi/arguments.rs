//! Arguments for any function, chosen by their C types and names. Now and then one is wrong.

use std::sync::Arc;

use super::header::{Param, Prototype, Shape, constants};
use super::{Session, call, callbacks};

const I8: u64 = 1;
const I32: u64 = 3;
const I64: u64 = 4;
const F64: u64 = 6;

/// It follows every array that the library fills.
const CANARY: u8 = 0xa5;

const NAMES: &[&str] =
    &["f", "f", "g", "d", "run", "a", "", "compiled_fast", "__gxx_personality_v0", "größe \"\n"];
const TEXTS: &[&str] = &[
    callbacks::PROGRAM,
    "fettle 1\nimport @g\ndata @d writable align 8 { i64 @g }\nconstructor @f\nfunction @f() {\nreturn\n}\n",
    "@d = thread_local global i32 1\ndefine void @g() {\n  ret void\n}\ndefine i8 @f() {\n  ret i8 %none\n}\n",
    "fettle 1\nfunction @f() {\n  ö\n",
    "",
];
const EDGES: &[u64] =
    &[255, 4096, 65537, i32::MAX as u64, 1 << 31, u32::MAX as u64, 1 << 40, 1 << 63, u64::MAX];
/// The names of operands that must be an `i64`.
const WORDS: &str = "address base callee destination exception key length list mark payload size source tag";

pub(super) struct Arguments<'a> {
    session: &'a Session,
    prototype: &'static Prototype,
    pub words: Vec<u64>,
    /// The name of an argument that must be refused.
    pub misuse: Option<&'static str>,
    /// The type that the call's operands share.
    value_type: u64,
    /// What the words point to.
    memory: Vec<Vec<u64>>,
    /// What the library fills: the index in `memory`, and the bytes that it may use.
    rooms: Vec<(Param, usize, usize)>,
}

impl<'a> Arguments<'a> {
    /// There are none if an object is lacking. `receiver` is the first.
    pub fn new(session: &'a Session, prototype: &'static Prototype, receiver: Option<u64>) -> Option<Self> {
        let any_type = session.dice.pick(constants("fettle_type")?);
        let value_type = session.dice.pick(&[I64, I64, I32, F64, any_type]);
        let (words, memory, rooms) = Default::default();
        let mut args = Self { session, prototype, words, misuse: None, value_type, memory, rooms };
        let params = prototype.params;
        let wrong = session
            .dice
            .one_in(session.odds_of_misuse)
            .then(|| session.dice.below(params.len().max(1) as u64));
        while let Some(&param) = params.get(args.words.len()) {
            let index = args.words.len();
            let is_wrong = wrong == Some(index as u64);
            let has_count = params.get(index + 1).is_some_and(|next| next.ty == "size_t");
            if param.is_object() {
                let object = args.object(param, receiver.filter(|_| index == 0), is_wrong)?;
                args.words.push(object);
            } else if param.shape != Shape::Plain && param.ty != "char" && has_count {
                let array = args.array(param, is_wrong);
                args.words.extend(array);
            } else {
                let word = args.single(param, is_wrong);
                args.words.push(word);
            }
        }
        Some(args)
    }

    /// The words that the library has stored. It must have kept within their arrays.
    pub fn outputs(&self) -> impl Iterator<Item = (Param, u64)> {
        self.rooms.iter().flat_map(|&(param, index, size)| {
            let words = &self.memory[index];
            let mut beyond = words.iter().flat_map(|word| word.to_le_bytes()).skip(size);
            assert!(beyond.all(|byte| byte == CANARY), "{} overruns `{}`", self.prototype.name, param.name);
            words[..size / 8].iter().map(move |&word| (param, word))
        })
    }

    fn wrong<T>(&mut self, param: Param, argument: T) -> T {
        self.misuse = Some(param.name);
        argument
    }

    fn object(&mut self, param: Param, given: Option<u64>, is_wrong: bool) -> Option<u64> {
        let is_freed = self.prototype.name.ends_with("_free");
        let is_optional =
            param.shape == Shape::Const && matches!(param.ty, "fettle_config" | "fettle_module_options");
        if is_wrong || is_optional && self.session.dice.one_in(5) {
            return Some(if is_optional || is_freed { 0 } else { self.wrong(param, 0) });
        }
        let fits = |it: &super::Object| it.ty == param.ty && (param.shape == Shape::Const || !it.is_lent);
        let address = given.or_else(|| Some(self.session.any_object(fits)?.1))?;
        let is_spoiled = self.session.with_object(address, |object| object.is_spoiled)?;
        let is_used = param.shape == Shape::Const || param.is_taken && !is_freed;
        Some(if is_spoiled && is_used { self.wrong(param, address) } else { address })
    }

    /// A pointer and a count.
    fn array(&mut self, param: Param, is_wrong: bool) -> [u64; 2] {
        let count = self.session.dice.pick(&[0, 0, 1, 1, 1, 2, 3, 9]);
        match is_wrong.then(|| self.session.dice.below(3)) {
            Some(0) => self.wrong(param, [0, count + 1]),
            Some(1) => {
                let start = self.keep(&[]);
                self.wrong(param, [start, u64::MAX - count])
            }
            _ if param.shape != Shape::Const => [self.room(param, count as usize), count],
            _ if param.ty == "void" => self.bytes(param.name),
            _ => {
                let elements =
                    (0..count).flat_map(|index| self.element(param, is_wrong && index == count - 1));
                let bytes: Vec<_> = elements.collect();
                [if count == 0 { 0 } else { self.keep(&bytes) }, count]
            }
        }
    }

    fn bytes(&mut self, name: &str) -> [u64; 2] {
        let text = self.session.dice.pick(if name == "text" { TEXTS } else { NAMES });
        [self.keep(text.as_bytes()), text.len() as u64]
    }

    fn element(&mut self, param: Param, is_wrong: bool) -> Vec<u8> {
        let field = |ty, shape| Param { ty, shape, ..param };
        let plain = |ty| field(ty, Shape::Plain);
        let words = match param.ty {
            "fettle_case" => vec![self.number(), self.single(plain("fettle_block"), is_wrong)],
            "fettle_known_argument" => vec![self.number(), self.number()],
            "fettle_clause" => {
                let [tags, count] = self.array(field("fettle_tag", Shape::Const), false);
                vec![self.single(plain("fettle_clause_kind"), is_wrong), tags, count]
            }
            "fettle_source" => {
                let [text, size] = self.bytes("text");
                vec![self.single(field("char", Shape::Const), is_wrong), text, size]
            }
            ty if constants(ty).is_some() => {
                return (self.single(plain(ty), is_wrong) as u32).to_le_bytes().into();
            }
            ty => vec![self.single(plain(ty), is_wrong)],
        };
        words.into_iter().flat_map(u64::to_le_bytes).collect()
    }

    fn single(&mut self, param: Param, is_wrong: bool) -> u64 {
        let session = self.session;
        match (param.ty, param.shape) {
            ("char", _) if is_wrong => {
                let not_utf8 = self.keep(b"f\xff\0");
                self.wrong(param, session.dice.pick(&[0, not_utf8]))
            }
            ("char", _) if session.dice.one_in(200) => self.keep(&[&[b'n'; 65537][..], &[0]].concat()),
            ("char", _) => self.keep(format!("{}\0", session.dice.pick(NAMES)).as_bytes()),
            // With no object to keep the finalizer, the data would stay the host's.
            ("void", _) if self.prototype.name == "fettle_config_set_host_data" && self.misuse.is_none() => {
                Arc::into_raw(Arc::clone(&session.host_data)).expose_provenance() as u64
            }
            ("void", _) => session.dice.pick(&[0, 8]),
            ("fettle_address", _) => self.address(param, is_wrong),
            (_, Shape::Mutable | Shape::Slots) if session.dice.one_in(4) => 0,
            (_, Shape::Mutable | Shape::Slots) => self.room(param, 1),
            ("bool", _) => session.dice.pick(&[0, 1, 1, 0xff]),
            ("size_t" | "uint64_t" | "int64_t" | "uint32_t" | "int32_t" | "float" | "double", _) => {
                self.number()
            }
            ("fettle_value" | "fettle_block" | "fettle_variable" | "fettle_tag", _) => {
                self.handle(param, is_wrong)
            }
            (ty, _) => match constants(ty) {
                Some(_) if is_wrong => self.wrong(param, session.dice.pick(&[0, 99, u32::MAX.into()])),
                // The other aids write files, or to standard error.
                Some(all) if ty == "fettle_debug_aid" => session.dice.pick(&all[..2]),
                Some(_) if ty.ends_with("_type") && !session.dice.one_in(3) => self.value_type,
                Some(all) => session.dice.pick(all),
                None if ty != "fettle_finalizer" && session.dice.one_in(10) => 0,
                None => callbacks::of_type(ty),
            },
        }
    }

    fn number(&self) -> u64 {
        if self.session.dice.one_in(6) {
            self.session.dice.pick(EDGES)
        } else {
            self.session.dice.pick(&[0, 0, 1, 1, 2, 8, 16])
        }
    }

    fn address(&mut self, param: Param, is_wrong: bool) -> u64 {
        let (session, word) = (self.session, Param { name: "base", ty: "fettle_value", ..param });
        let index = if session.dice.one_in(2) { self.handle(word, false) } else { 0 };
        let rest = self.number() & 0xffff_ffff | session.dice.below(4) << 32 | session.dice.below(512) << 40;
        let mut fields = [session.dice.pick(&[32, 40]), self.handle(word, false), index, rest, 0];
        if is_wrong {
            let (field, bits) =
                session.dice.pick(&[(0, 0), (0, u64::MAX), (1, 0), (3, 4 << 32), (3, 1 << 56)]);
            fields[field] = self.wrong(param, bits);
        }
        self.keep(fields.map(u64::to_le_bytes).as_flattened())
    }

    fn handle(&mut self, param: Param, is_wrong: bool) -> u64 {
        let (session, builder) = (self.session, self.words[0]);
        let ty = match param.name {
            "byte" => I8,
            name if name == "condition" || WORDS.split(' ').any(|word| word == name) => I64,
            _ => self.value_type,
        };
        let mut known = session.handles(builder, param.ty);
        known.retain(|&it| param.ty != "fettle_value" || call("builder_type_of", &[builder, it]) == ty);
        if param.ty == "fettle_block" && param.name != "block" {
            known.extend(session.handles(builder, "fettle_builder_target"));
        }
        let handle = session.dice.any(&known).filter(|_| !session.dice.one_in(4)).unwrap_or_else(|| {
            let new = match param.ty {
                "fettle_value" => call("build_bits", &[builder, ty, self.number()]),
                "fettle_block" => call("builder_block", &[builder]),
                "fettle_variable" => call("builder_variable", &[builder, ty]),
                _ => call("builder_tag", &[builder, 7]),
            };
            session.with_object(builder, |builder| builder.handles.push((param.ty, new)));
            new
        });
        match is_wrong.then(|| session.dice.below(3)) {
            None => handle,
            // A number that the builder has never given. If it comes to no use, it need not be refused.
            Some(0) => handle | session.dice.pick(&[1 << 20, 1 << 31 | 1 << 20, u32::MAX.into()]),
            Some(1) => self.wrong(param, 0),
            // It belongs to the builder before.
            Some(_) => self.wrong(param, handle.wrapping_sub(1 << 32)),
        }
    }

    fn room(&mut self, param: Param, count: usize) -> u64 {
        let size = match param.ty {
            "fettle_statistic" => 24,
            "fettle_cache_entry" => 16,
            "fettle_type" | "uint32_t" => 4,
            _ => 8,
        };
        let mut bytes = vec![0; size * count];
        bytes.resize((bytes.len() + size).next_multiple_of(8), CANARY);
        self.rooms.push((param, self.memory.len(), size * count));
        self.keep(&bytes)
    }

    /// The address of an aligned copy.
    fn keep(&mut self, bytes: &[u8]) -> u64 {
        let word = |chunk: &[u8]| chunk.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        self.memory.push(bytes.chunks(8).map(word).collect());
        self.memory.last_mut().unwrap().as_mut_ptr().expose_provenance() as u64
    }
}
