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
    NoManagement = 208,
}

#[cfg(feature = "monitor")]
impl Failure {
    /// Returns the text that follows "Class histograms only:".
    pub(crate) fn clause(self) -> &'static str {
        match self {
            Self::TooOld => "it is older than JDK 11",
            Self::SamplerTaken => "another profiler is sampling its allocations",
            Self::NoCounters => "it runs with -XX:-UsePerfData",
            Self::UnsupportedCollector => "the agent cannot follow its collector",
            Self::NoManagement => "its collector takes the module java.management, which it lacks",
            Self::CannotListen => "the agent could not open a socket in /tmp/heaptop-UID",
            Self::Internal | Self::Starting => "the agent could not start",
        }
    }

    pub(crate) fn from_code(code: i32) -> Option<Self> {
        use Failure::*;
        [
            TooOld,
            SamplerTaken,
            NoCounters,
            UnsupportedCollector,
            CannotListen,
            Internal,
            Starting,
            NoManagement,
        ]
        .into_iter()
        .find(|&failure| failure as i32 == code)
    }
}
