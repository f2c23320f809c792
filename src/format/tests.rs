use std::io::Cursor;
use std::sync::Arc;

use super::*;
use crate::error::Result;
use crate::model::{Description, Message, Record};

/// A recording of three records, and where each frame ends.
fn recording() -> (Vec<u8>, Vec<u64>) {
    let folder = tempfile::tempdir().unwrap();
    let destination = Destination { path: folder.path().join("r"), overwrite: false };
    let mut recorder = Recorder::create(&destination).unwrap();
    let description = Message::Description(Arc::new(Description::new("program", "runtime")));
    let records = (1..=3).map(|seq| Message::Record(Arc::new(Record { seq, ..Record::default() })));
    let ends = [description].into_iter().chain(records).map(|message| {
        recorder.write(&message).unwrap();
        recorder.bytes()
    });
    let ends = ends.collect();
    (std::fs::read(destination.path).unwrap(), ends)
}

fn read(bytes: &[u8]) -> Result<(usize, Option<String>)> {
    let mut reader = Reader::new(Box::new(Cursor::new(bytes.to_vec())), "r".into())?;
    Ok((reader.by_ref().count(), reader.warning().map(str::to_owned)))
}

#[test]
fn a_file_cut_anywhere_gives_its_whole_records_and_a_warning() {
    let (bytes, ends) = recording();
    for length in 0..=bytes.len() as u64 {
        let frames = ends.iter().filter(|&&end| end <= length).count();
        let outcome = read(&bytes[..length as usize]);
        if frames == 0 {
            assert!(outcome.is_err());
        } else {
            let (records, warning) = outcome.unwrap();
            assert_eq!((records, warning.is_some()), (frames - 1, !ends.contains(&length)));
        }
    }
}

#[test]
fn no_flipped_bit_goes_unnoticed() {
    let (bytes, _) = recording();
    for bit in 0..bytes.len() * 8 {
        let mut damaged = bytes.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        assert!(!matches!(read(&damaged), Ok((_, None))), "bit {bit}");
    }
}

#[test]
fn a_later_version_and_a_text_transfer_are_named() {
    let (mut bytes, _) = recording();
    let as_text: Vec<u8> = bytes.iter().copied().filter(|&byte| byte != b'\r').collect();
    assert!(read(&as_text).unwrap_err().cause().contains("as if it were text"));
    bytes[MAGIC.len()] = 9;
    assert!(read(&bytes).unwrap_err().cause().contains("format version 9"));
}
