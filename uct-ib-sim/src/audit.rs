//! A check at the end of a test.

use std::ops::Deref;

use crate::Fabric;

/// A fabric whose drop panics if the device was misused, or if anything made on it is left. Make it
/// before what it is to check.
#[derive(Debug)]
pub struct Audit(Fabric);

impl Fabric {
    /// Has the fabric checked when the result is dropped.
    pub fn audited(self) -> Audit {
        Audit(self)
    }
}

impl Deref for Audit {
    type Target = Fabric;

    fn deref(&self) -> &Fabric {
        &self.0
    }
}

impl Drop for Audit {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.violations(), [""; 0], "the device was misused");
            assert_eq!(self.stats().live_objects(), 0, "something is left: {:?}", self.stats());
        }
    }
}
