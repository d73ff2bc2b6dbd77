//! A module must have exactly the library's wire version.

use crate::rig::{Rig, attach};
use gpulog_log::ErrorKind;
use gpulog_protocol::WIRE_VERSION;
use std::sync::atomic::AtomicU64;

#[test]
fn a_module_of_another_version_is_refused_and_left_untouched() {
    let (rig, ours) = (Rig::new(256, |builder| builder), u64::from(WIRE_VERSION));
    for version in (0..ours).chain([ours + 1, 1 << 32 | ours]) {
        let module = [version, 0, 0, 0, 0].map(AtomicU64::new);
        // SAFETY: the module is refused, so the `Logger` does not keep its address.
        let error = unsafe { attach(&rig.log, &module) }.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Module);
        for part in [&format!("wire version {version},"), &format!("has version {ours}:"), "rebuild"] {
            assert!(error.text().contains(part), "{part:?} is not in: {error}");
        }
        assert_eq!(module.map(AtomicU64::into_inner), [version, 0, 0, 0, 0]);
    }
}
