//! HotSpot's performance counters: the format of its `hsperfdata` file, and of the same in memory.

use std::collections::HashMap;
use std::ops::Range;

const MAGIC: [u8; 4] = [0xca, 0xfe, 0xc0, 0xc0];

/// Holds a copy of the JVM's performance counters, and the place of each.
pub(crate) struct PerfData {
    bytes: Vec<u8>,
    places: HashMap<String, Range<usize>>,
}

impl PerfData {
    /// Returns `None` if the bytes are not performance counters. The JVM may be adding counters, so
    /// an incomplete entry ends the list.
    pub(crate) fn parse(bytes: Vec<u8>) -> Option<Self> {
        if !bytes.starts_with(&MAGIC) {
            return None;
        }
        let mut entry = word(&bytes, 24)?;
        let count = word(&bytes, 28)?;
        let mut places = HashMap::new();
        for _ in 0..count {
            let Some((name, place, length)) = parse_entry(&bytes, entry) else {
                break;
            };
            places.insert(name, place);
            entry += length;
        }
        Some(Self { bytes, places })
    }

    pub(crate) fn place(&self, name: &str) -> Option<Range<usize>> {
        self.places.get(name).cloned()
    }

    pub(crate) fn text(&self, name: &str) -> Option<String> {
        Some(until_nul(&self.bytes[self.place(name)?]))
    }

    #[cfg(feature = "monitor")]
    pub(crate) fn program(&self) -> Option<String> {
        program_of(&self.text("sun.rt.javaCommand")?)
    }

    /// Returns the feature release, such as 8, 11 or 17.
    #[cfg(feature = "monitor")]
    pub(crate) fn release(&self) -> Option<u32> {
        let version = self.text("java.property.java.version")?;
        version
            .trim_start_matches("1.")
            .split(|c: char| !c.is_ascii_digit())
            .next()?
            .parse()
            .ok()
    }

    #[cfg(feature = "monitor")]
    pub(crate) fn number(&self, name: &str) -> Option<u64> {
        Some(i64::from_ne_bytes(*self.bytes[self.place(name)?].first_chunk()?).max(0) as u64)
    }

    /// Returns `None` for a collector that the agent does not support, such as CMS.
    pub(crate) fn collector(&self) -> Option<Collector> {
        let options = self.text("java.rt.vmArgs").unwrap_or_default();
        let name = (0..3).find_map(|at| self.text(&format!("sun.gc.collector.{at}.name")));
        // The ZGC of JDK 11 has no counters of its own.
        let name = name.or_else(|| options.contains("+UseZGC").then(|| "Z".into()))?;
        let marks = [
            ("G1", Collector::G1),
            ("PSScavenge", Collector::Parallel),
            ("Parallel", Collector::Parallel),
            ("Copy", Collector::Serial),
            ("Serial", Collector::Serial),
            ("Z", Collector::Zgc),
            ("Shenandoah", Collector::Shenandoah),
        ];
        marks
            .into_iter()
            .find(|(mark, _)| name.starts_with(mark))
            .map(|(_, collector)| collector)
    }
}

/// Returns the main class or jar, without its folder or arguments.
pub(crate) fn program_of(command: &str) -> Option<String> {
    Some(command.split(' ').next()?.rsplit('/').next()?.to_owned()).filter(|name| !name.is_empty())
}

/// Returns a name such as `HotSpot 21 G1`.
pub(crate) fn runtime_name(release: Option<u32>, collector: Option<Collector>) -> String {
    let release = release.map(|release| release.to_string());
    let parts = [
        Some("HotSpot"),
        release.as_deref(),
        collector.map(Collector::name),
    ];
    parts.into_iter().flatten().collect::<Vec<_>>().join(" ")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Collector {
    G1,
    Parallel,
    Serial,
    Zgc,
    Shenandoah,
}

impl Collector {
    fn name(self) -> &'static str {
        match self {
            Self::G1 => "G1",
            Self::Parallel => "Parallel",
            Self::Serial => "Serial",
            Self::Zgc => "ZGC",
            Self::Shenandoah => "Shenandoah",
        }
    }

    pub(crate) fn is_concurrent(self) -> bool {
        matches!(self, Self::Zgc | Self::Shenandoah)
    }
}

/// Returns an entry's name, the place of its value, and its length.
fn parse_entry(bytes: &[u8], entry: usize) -> Option<(String, Range<usize>, usize)> {
    let length = word(bytes, entry).filter(|&length| length > 0)?;
    let body = bytes.get(entry..entry + length)?;
    let name = word(body, 4)?;
    let elements = word(body, 8)?;
    let value = word(body, 16)?;
    // A counter with no elements is one 64-bit number; the others are text.
    let end = value + if elements == 0 { 8 } else { elements };
    (end <= length).then_some((
        until_nul(body.get(name..)?),
        entry + value..entry + end,
        length,
    ))
}

fn word(bytes: &[u8], at: usize) -> Option<usize> {
    Some(u32::from_ne_bytes(*bytes.get(at..)?.first_chunk()?) as usize)
}

pub(crate) fn until_nul(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}
