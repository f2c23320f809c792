//! The list of `heaptop ps`.

use std::io::{self, Write};

use super::units;
use crate::format::json::write_line;
use crate::model::printable;
use crate::source::Candidate;

pub(crate) fn write_json(out: impl Write, candidates: &[Candidate]) -> io::Result<()> {
    write_line(out, &candidates)
}

pub(crate) fn write_text(mut out: impl Write, candidates: &[Candidate]) -> io::Result<()> {
    writeln!(
        out,
        "{:>7} {:>6} {:>10}  {:<22} NAME",
        "PID", "UID", "RESIDENT", "RUNTIME"
    )?;
    candidates.iter().try_for_each(|candidate| {
        let Candidate {
            pid,
            name,
            runtime,
            uid,
            resident_bytes,
            ..
        } = candidate;
        let resident = units::bytes(*resident_bytes);
        let name = printable(name);
        writeln!(
            out,
            "{pid:>7} {uid:>6} {resident:>10}  {runtime:<22} {name}{}",
            candidate.role_in_brackets()
        )
    })
}
