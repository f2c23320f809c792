//! The handles through which the agent's thread calls the JVM.

use jni_simple::JavaVM;

use super::vm::{Containers, Jni, Jvmti};

#[derive(Clone, Copy)]
pub(super) struct Tools<'a> {
    pub vm: JavaVM,
    pub jni: Jni,
    pub jvmti: Jvmti,
    pub containers: &'a Containers,
    pub heap_limit: u64,
    /// This is the JDK's feature release, or 0 if that is not known.
    pub release: u32,
}
