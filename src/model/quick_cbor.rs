//! Decodes the tallies and histograms of a class, which are nearly all of a stream's bytes.
//!
//! minicbor checks the type and the range of each number separately, and that was most of a
//! monitor's time for a changed class. These functions read the one form that our encoder writes,
//! and leave any other form to minicbor.

use minicbor::decode::Error;
use minicbor::{Decode, Decoder};

use super::Tally;

/// The first byte of an array of fewer than 24 items is this plus its length.
const ARRAY: u8 = 0x80;
const FLOAT_32: u8 = 0xfa;

pub(super) fn tally<C>(decoder: &mut Decoder<'_>, _: &mut C) -> Result<Option<Tally>, Error> {
    quickly(decoder, |bytes| {
        let length = bytes.split_off_first()?.wrapping_sub(ARRAY);
        let objects = unsigned(bytes)?;
        let size = unsigned(bytes)?;
        let error = match length {
            2 => None,
            3 if *bytes.split_off_first()? == FLOAT_32 => Some(f32::from_be_bytes(take(bytes)?)),
            _ => return None,
        };
        Some(Tally {
            objects,
            bytes: size,
            error,
        })
    })
}

pub(super) fn counts<C, const N: usize>(
    decoder: &mut Decoder<'_>,
    _: &mut C,
) -> Result<Option<[u64; N]>, Error> {
    quickly(decoder, |bytes| {
        if *bytes.split_off_first()? != ARRAY + N as u8 {
            return None;
        }
        let mut counts = [0; N];
        for count in &mut counts {
            *count = unsigned(bytes)?;
        }
        Some(counts)
    })
}

#[inline]
fn quickly<'b, T: Decode<'b, ()>>(
    decoder: &mut Decoder<'b>,
    read: impl FnOnce(&mut &[u8]) -> Option<T>,
) -> Result<Option<T>, Error> {
    let mut rest = decoder
        .input()
        .get(decoder.position()..)
        .unwrap_or_default();
    match read(&mut rest) {
        Some(value) => {
            decoder.set_position(decoder.input().len() - rest.len());
            Ok(Some(value))
        }
        None => decoder.decode(),
    }
}

#[inline]
fn unsigned(bytes: &mut &[u8]) -> Option<u64> {
    match *bytes.split_off_first()? {
        small @ ..24 => Some(small.into()),
        24 => take(bytes).map(u8::from_be_bytes).map(u64::from),
        25 => take(bytes).map(u16::from_be_bytes).map(u64::from),
        26 => take(bytes).map(u32::from_be_bytes).map(u64::from),
        27 => take(bytes).map(u64::from_be_bytes),
        _ => None,
    }
}

#[inline]
fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*first)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Both must give the same value and stop at the same byte, or both must fail.
    fn agree<T: for<'b> Decode<'b, ()> + std::fmt::Debug>(
        bytes: &[u8],
        quick: fn(&mut Decoder, &mut ()) -> Result<Option<T>, Error>,
    ) {
        let [mut ours, mut theirs] = [(); 2].map(|()| Decoder::new(bytes));
        let ours = quick(&mut ours, &mut ())
            .ok()
            .map(|value| (value, ours.position()));
        let theirs = theirs
            .decode::<Option<T>>()
            .ok()
            .map(|value| (value, theirs.position()));
        assert_eq!(format!("{ours:?}"), format!("{theirs:?}"), "{bytes:x?}");
    }

    #[test]
    fn it_agrees_with_minicbor_on_sound_cut_and_damaged_input() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..5000 {
            let numbers: [u64; 8] = std::array::from_fn(|_| random.u64(..) >> random.u32(..64));
            let error = random.bool().then(|| random.f32());
            let mut bytes = if random.bool() {
                minicbor::to_vec(Tally {
                    objects: numbers[0],
                    bytes: numbers[1],
                    error,
                })
                .unwrap()
            } else {
                minicbor::to_vec(numbers).unwrap()
            };
            let at = random.usize(..bytes.len());
            match random.u8(..3) {
                0 => bytes.truncate(at),
                1 => bytes[at] = random.u8(..),
                _ => {}
            }
            agree(&bytes, tally);
            agree::<[u64; 8]>(&bytes, counts);
        }
    }
}
