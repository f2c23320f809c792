//! Why the agent did not start. The number is what `Agent_OnAttach` returns to the monitor.

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Failure {
    TooOld = 201,
    SamplerTaken = 202,
    NoCounters = 203,
    UnsupportedCollector = 204,
    CannotListen = 205,
    Internal = 206,
    /// The JVM takes attaches a little before it can serve an agent.
    Starting = 207,
}

#[cfg(feature = "monitor")]
impl Failure {
    pub(crate) fn from_code(code: i32) -> Option<Self> {
        use Failure::*;
        [TooOld, SamplerTaken, NoCounters, UnsupportedCollector, CannotListen, Internal, Starting]
            .into_iter()
            .find(|&failure| failure as i32 == code)
    }
}
