//! Any machine that code can be compiled for.

use fettle_codegen::{Architecture, ExceptionModel, Feature, Hardening, Subtarget};

use crate::input::Input;

pub fn any(input: &mut Input, architecture: Architecture) -> Subtarget {
    let mut subtarget = Subtarget::baseline(architecture)
        .with_exception_model(input.pick(ExceptionModel::ALL))
        .with_patchable(input.flag());
    for &feature in Feature::ALL {
        subtarget = subtarget.with_feature(feature, input.flag());
    }
    for &hardening in Hardening::ALL {
        if input.flag() && input.flag() {
            subtarget = subtarget.with_hardenings(&[hardening]).unwrap_or(subtarget);
        }
    }
    subtarget
}
