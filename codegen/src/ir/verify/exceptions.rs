//! The rules for landing pads, their clauses and the personality that reads them.

use super::{Check, Inst};
use crate::ir::exception::Family;
use crate::ir::{Block, Clause, Function, Opcode, Personality, Tag};

impl Inst<'_> {
    pub(super) fn check_edge_kind(self, target: Block, unwinds: bool) -> Check {
        let is_pad = self.function.node(self.function.insts(target)[0]).opcode == Opcode::LandingPad;
        if unwinds {
            self.require(is_pad, "must unwind to a block that starts with `landing_pad`")
        } else {
            self.require(!is_pad, "cannot go to a landing pad, which only unwind edges reach")
        }
    }

    pub(super) fn check_pad_is_first(self, block: Block) -> Check {
        let allowed = usize::from(block != Function::ENTRY);
        self.function.insts(block)[allowed..].iter().try_for_each(|&inst| {
            let is_pad = self.function.node(inst).opcode == Opcode::LandingPad;
            Self { inst, ..self }.require(!is_pad, "must be first in a block other than the entry")
        })
    }

    pub(super) fn check_personality(self, opcode: Opcode) -> Check {
        match self.function.personality() {
            None => Err(self.fault("needs a function that has a personality")),
            Some(Personality::Fettle) => Ok(()),
            Some(named) if named.family() == Some(Family::Funclets) => {
                Err(self.fault(format_args!("cannot have this personality: {}", Family::FUNCLET_ADVICE)))
            }
            Some(Personality::Named(_)) => {
                self.require(opcode != Opcode::Catch, "needs Fettle's own personality")
            }
        }
    }

    pub(super) fn check_landing_pad(self) -> Check {
        self.check_personality(Opcode::LandingPad)?;
        let clauses = self.function.clauses(self.inst);
        self.require(!clauses.is_empty(), "needs a clause")?;
        clauses.iter().try_for_each(|clause| self.check_clause(clause))
    }

    fn check_clause(self, clause: &Clause) -> Check {
        let personality = self.function.personality();
        let family = personality.and_then(Personality::family);
        let tags = match clause {
            Clause::Cleanup => return Ok(()),
            Clause::Catch(tag) => std::slice::from_ref(tag),
            Clause::Filter(tags) => {
                self.require(
                    personality != Some(&Personality::Fettle),
                    "cannot filter under Fettle's own personality",
                )?;
                tags
            }
        };
        self.require(family != Some(Family::C), "can only clean up under the C personality")?;
        tags.iter().try_for_each(|&tag| match self.function.tag(tag) {
            Tag::Number(0) => Err(self.fault("cannot catch the tag 0, which only `any` matches")),
            Tag::Number(_) => {
                self.require(family != Some(Family::Cpp), "cannot catch a number under the C++ personality")
            }
            Tag::Any | Tag::Symbol(_) => Ok(()),
        })
    }
}
