//! The defences in the code that the run time generates. All other tests also run under each hardening.

use fettle_runtime::{CodeSpace, Options, Target};

use crate::support::host::{self, audit, branch_target, caller};
use crate::support::*;

#[test]
fn stubs_veneers_and_the_resolver_have_no_unprotected_branch_or_target() {
    for hardening in host::hardenings() {
        let space = space_with(Options::new().with_hardening(hardening).with_placement(far_away()));
        let stubs: Vec<_> = (0..300).map(|_| space.stub(0).unwrap()).collect();
        assert!(stubs.iter().all(|stub| audit(stub.address(), true, hardening) == 1));
        assert_eq!(audit(host::resolver_of(stubs[299].address()), true, hardening), 1);

        let function = caller(Target::Call(address(resolver)));
        let code = function.install(&space);
        assert_eq!(
            audit(branch_target(code.address() + function.links[0].offset as usize), false, hardening),
            1
        );
    }
}

#[test]
fn a_hardening_that_cannot_work_is_refused_with_the_reason() {
    for (hardening, reason) in host::impossible_hardenings() {
        let error = CodeSpace::new(Options::new().with_hardening(hardening), resolver).unwrap_err();
        assert!(error.to_string().contains(reason), "{error}");
    }
}

#[cfg(target_arch = "aarch64")]
#[test]
fn a_missing_bti_marker_faults_where_the_cpu_enforces_them() {
    alone(|| {
        for (bti, debugger) in [(true, false), (true, true), (false, false)] {
            let hardening = fettle_runtime::Hardening { bti, ..Default::default() };
            let space = space_with(Options::new().with_hardening(hardening).with_debugger(debugger));
            let code = host::constant(1).install(&space);
            let skips_the_marker = os::Child::run(|| assert_eq!(call(code.address() + 4, 0), 1));
            if bti && std::arch::is_aarch64_feature_detected!("bti") {
                skips_the_marker.dies_of(libc::SIGILL);
            } else {
                skips_the_marker.succeeds();
            }
        }
    });
}
