//! What a function says about exceptions: its personality, and what its landing pads catch.

use super::{Name, TagId};

/// The routine that decides which of a function's landing pads an exception enters.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Personality {
    /// Fettle's own, which catches what `throw` raises, by its tag.
    Fettle,
    /// The function of this name: C++'s, C's, or one of the host's.
    Named(Name),
}

impl Personality {
    /// Its family, if it is a well-known one of another language.
    pub(crate) fn family(&self) -> Option<Family> {
        let Self::Named(name) = self else { return None };
        match &**name {
            "__gcc_personality_v0" | "__gcc_personality_seh0" => Some(Family::C),
            "__gxx_personality_v0" | "__gxx_personality_seh0" => Some(Family::Cpp),
            "__CxxFrameHandler3"
            | "__CxxFrameHandler4"
            | "__C_specific_handler"
            | "_except_handler3"
            | "_except_handler4"
            | "ProcessCLRException" => Some(Family::Funclets),
            _ => None,
        }
    }
}

/// What a named personality expects of landing pads.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    /// GCC's for C, which enters every pad as a cleanup.
    C,
    /// GCC's for C++, which matches `type_info` objects.
    Cpp,
    /// Microsoft's, which have no pads: they call parts of a function, and read other tables.
    Funclets,
}

impl Family {
    /// What to tell whoever uses [`Self::Funclets`].
    pub const FUNCLET_ADVICE: &str = "MSVC's personalities run funclets, and only landing pads are supported; \
        compile for `x86_64-w64-windows-gnu`";
}

/// What a landing pad can catch.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Tag {
    /// Everything that the personality can catch.
    Any,
    /// Exceptions thrown with this non-zero tag.
    Number(u64),
    /// Exceptions whose tag, or C++ `type_info`, is this symbol's address.
    Symbol(Name),
}

/// One reason to enter a landing pad. The first that applies gives the selector.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Clause {
    /// The exception matches the tag. The selector is the tag's, and positive.
    Catch(TagId),
    /// The exception matches none of the tags. The selector is negative.
    Filter(Vec<TagId>),
    /// Any exception passes through on its way to a handler. The selector is 0.
    Cleanup,
}
