//! Numbers as people read them.

use std::time::{Duration, UNIX_EPOCH};

use bytesize::ByteSize;

use crate::model::Accuracy;

/// Formats a size, such as `812 B`, `1.2 MiB` or `142 MiB`.
pub(crate) fn bytes(bytes: u64) -> String {
    let leading = bytes >> (bytes.max(1).ilog2() / 10 * 10);
    format!(
        "{:.*}",
        usize::from(leading < 100),
        ByteSize(bytes).display().iec()
    )
}

/// Formats a size with its sign. No change is shown as a dot.
pub(crate) fn change(change: i64) -> String {
    match change {
        0 => "·".into(),
        1.. => format!("+{}", bytes(change.unsigned_abs())),
        _ => format!("−{}", bytes(change.unsigned_abs())),
    }
}

/// Formats a count, such as `9120`, `410 k` or `1.2 M`.
pub(crate) fn count(count: u64) -> String {
    let units = [(1e12, "T"), (1e9, "G"), (1e6, "M"), (1e3, "k")];
    let unit = units
        .into_iter()
        .find(|&(size, _)| count >= 10_000 && count as f64 >= size * 0.9995);
    unit.map_or(count.to_string(), |(size, unit)| {
        scaled(count as f64 / size, unit)
    })
}

/// Formats a count with its noun, such as `1 record` or `2 records`.
pub(crate) fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// Formats a duration, such as `84 µs`, `2.1 ms` or `3.5 min`.
pub(crate) fn duration(nanos: u64) -> String {
    let units = [
        (864e11, "d"),
        (36e11, "h"),
        (6e10, "min"),
        (1e9, "s"),
        (1e6, "ms"),
    ];
    match units.into_iter().find(|&(size, _)| nanos as f64 >= size) {
        Some((size, unit)) => scaled(nanos as f64 / size, unit),
        None if nanos >= 1000 => format!("{} µs", nanos / 1000),
        None => format!("{nanos} ns"),
    }
}

fn scaled(value: f64, unit: &str) -> String {
    format!("{value:.*} {unit}", usize::from(value < 9.95))
}

pub(crate) fn percent(share: f64) -> String {
    match share * 100.0 {
        small if small > 0.0 && small < 0.5 => "<1 %".into(),
        large if (99.5..100.0).contains(&large) => ">99 %".into(),
        percent => format!("{percent:.0} %"),
    }
}

/// Formats a time as RFC 3339 in UTC, to the millisecond.
pub(crate) fn timestamp(time_ns: u64) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_nanos(time_ns)).to_string()
}

/// Returns the sign that goes before a number of this accuracy.
pub(crate) fn mark(accuracy: Option<Accuracy>) -> &'static str {
    match accuracy {
        Some(Accuracy::Estimated) => "~",
        Some(Accuracy::UpperBound) => "≤",
        _ => "",
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_stay_short() {
        assert_eq!(
            [0, 1023, 1300, 142 << 20].map(bytes),
            ["0 B", "1023 B", "1.3 KiB", "142 MiB"]
        );
        assert_eq!(
            [9_999, 10_000, 999_600, 1_240_000].map(count),
            ["9999", "10 k", "1.0 M", "1.2 M"]
        );
        assert_eq!(
            [84_200, 2_100_000, 210e9 as u64].map(duration),
            ["84 µs", "2.1 ms", "3.5 min"]
        );
        assert_eq!(
            [0.0, 0.001, 0.999, 1.0].map(percent),
            ["0 %", "<1 %", ">99 %", "100 %"]
        );
    }
}
