//! Why a function was refused.

use super::{Block, Name, Position, Value};

/// The part of a function that an [`IrError`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Place {
    /// The function as a whole: its signature, slots or size.
    Function,
    /// A block.
    Block(Block),
    /// An instruction.
    Inst(Value),
}

/// A function that is not valid IR, or that the target cannot compile.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IrError(Box<Details>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    function: Name,
    place: Place,
    position: Position,
    message: String,
}

impl IrError {
    #[cold]
    pub(crate) fn new(function: &super::Function, place: Place, message: impl Into<String>) -> Self {
        let position = match place {
            Place::Inst(inst) => function.position(inst),
            _ => Position::default(),
        };
        Self(Box::new(Details { function: function.name.clone(), place, position, message: message.into() }))
    }

    /// The name of the function.
    pub fn function(&self) -> &str {
        &self.0.function
    }

    /// The block or instruction at fault.
    pub fn place(&self) -> Place {
        self.0.place
    }

    /// The cause, without the place.
    pub fn message(&self) -> &str {
        &self.0.message
    }
}

impl std::fmt::Display for IrError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Details { function, place, position, message } = &*self.0;
        write!(f, "in function {:?}", abbreviated(function))?;
        match place {
            Place::Function => {}
            Place::Block(block) => write!(f, ", block {block}")?,
            Place::Inst(inst) => write!(f, ", instruction {inst}")?,
        }
        if position.line != 0 {
            write!(f, " (source position {}:{})", position.line, position.column)?;
        }
        write!(f, ": {message}")
    }
}

impl std::error::Error for IrError {}

/// A name as a message gives it: whole, unless it is too long to be read.
pub fn abbreviated(name: &str) -> std::borrow::Cow<'_, str> {
    const SHOWN_BYTES: usize = 1000;
    match name.floor_char_boundary(SHOWN_BYTES) {
        end if end == name.len() => name.into(),
        end => format!("{}...", &name[..end]).into(),
    }
}
