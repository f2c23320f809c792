//! The bytes that a thread has left to allocate before its next sample.
//!
//! HotSpot seeds the one generator behind all these from the address of each thread that it makes.
//! Addresses are reused, so where threads come and go it draws the same few numbers over and over,
//! for every thread. No interface sets the seed, so a thread overwrites its own countdown.

use std::ops::{Range, RangeInclusive};
use std::ptr::{null_mut, with_exposed_provenance_mut};

use jni_simple::JavaVM;
use jni_simple::jvmtiEvent::JVMTI_EVENT_SAMPLED_OBJECT_ALLOC;
use jni_simple::jvmtiEventMode::{JVMTI_DISABLE, JVMTI_ENABLE};

use super::structs::read;
use super::tlab::Tlab;
use super::{Jni, Jvmti};
use crate::agent::guard::panic_if_told;
use crate::support::spawn;

/// These JDKs are known to use the word for nothing else.
const RELEASES: RangeInclusive<u32> = 11..=25;
/// A word counts as the countdown only if it holds the predicted number at each of these intervals.
const TRIAL_INTERVALS: [u32; 3] = [1 << 21, 1 << 20, 1 << 19];
/// A thread's JNI environment is within this many bytes of the start of its structure.
const MAX_THREAD_BYTES: usize = 4096;

#[derive(Clone, Copy, PartialEq)]
pub(in crate::agent) struct Countdown {
    /// The countdown lies this many bytes before a thread's JNI environment.
    before_env: usize,
    pub tlab: Tlab,
}

impl Countdown {
    /// It writes no word. Sampling must not be on yet, and the interval is left changed.
    pub(in crate::agent) fn find(vm: JavaVM, jvmti: Jvmti, release: u32) -> Option<Self> {
        if !RELEASES.contains(&release) {
            return None;
        }
        // JDK 11 fills in its table of logarithms when sampling is first turned on.
        for mode in [JVMTI_ENABLE, JVMTI_DISABLE] {
            jvmti.switch(JVMTI_EVENT_SAMPLED_OBJECT_ALLOC, mode);
        }
        let [first, second, third] = TRIAL_INTERVALS.map(|interval| {
            jvmti.set_sampling_interval(interval);
            let look = move || {
                panic_if_told("countdown");
                Jni::attached(vm, |jni| Self::in_new_thread(jni, jvmti, interval))?
            };
            spawn("heaptop", look).ok()?.join().ok()?
        });
        the_one_in_all([first?, second?, third?])
    }

    /// Finds each word that holds the number which HotSpot would have drawn for a countdown at that
    /// address.
    fn in_new_thread(jni: Jni, jvmti: Jvmti, interval: u32) -> Option<Vec<Self>> {
        let thread = thread_up_to_env(jni, jvmti)?;
        let tlab = Tlab::within(&thread)?;
        let is_foretold = |&address: &usize| {
            // SAFETY: it is an aligned word within this thread's own structure.
            let word = unsafe { read::<u64>(address) };
            word > 8 && word.abs_diff(first_draw(address, interval)) <= 8
        };
        let at = |address| Self {
            before_env: thread.end - address,
            tlab,
        };
        let addresses = thread.clone().step_by(8);
        Some(addresses.filter(is_foretold).map(at).collect())
    }

    /// This is for the callbacks of a thread's start and of a sample, which come after HotSpot's
    /// own draw.
    pub(in crate::agent) fn set(self, jni: Jni, bytes: u64) {
        let word = with_exposed_provenance_mut::<u64>(jni.address() - self.before_env);
        // SAFETY: `find` has shown that the word is the countdown, in the structure that all Java
        // threads have. It is this thread's, no other uses it, and any positive number is good.
        unsafe { word.write_volatile(bytes.max(1)) };
    }
}

/// In a single trial, another word can hold its predicted number by chance.
fn the_one_in_all<T: PartialEq + Copy>([mut found, second, third]: [Vec<T>; 3]) -> Option<T> {
    found.retain(|word| second.contains(word) && third.contains(word));
    match found[..] {
        [word] => Some(word),
        _ => None,
    }
}

/// Returns the current thread's structure, from its start to its JNI environment.
fn thread_up_to_env(jni: Jni, jvmti: Jvmti) -> Option<Range<usize>> {
    // SAFETY: the field is read from the current thread's object, if its class has such a field.
    let start = jni.in_frame(|_| unsafe {
        let mut thread = null_mut();
        if !jvmti.0.GetCurrentThread(&mut thread).is_ok() {
            return None;
        }
        let class = jni.fine(jni.0.FindClass("java/lang/Thread"))?;
        let field = jni.fine(jni.0.GetFieldID(class, "eetop", "J"))?;
        Some(jni.0.GetLongField(jni.fine(thread)?, field) as usize)
    })?;
    Some(start..jni.address())
        .filter(|thread| start.is_multiple_of(8) && thread.len() < MAX_THREAD_BYTES)
}

/// Returns the number that HotSpot draws for a new thread whose countdown is at `address`. HotSpot
/// takes one step of `lrand48` from the address, and makes the result exponential with a logarithm
/// that looks at ten bits.
fn first_draw(address: usize, interval: u32) -> u64 {
    let state = u64::from(address as u32)
        .wrapping_mul(0x5_DEEC_E66D)
        .wrapping_add(0xB);
    let uniform = (state << 16 >> 38) as f64 + 1.0;
    let rounded = f64::from_bits(uniform.to_bits() >> 42 << 42 | 1 << 41);
    exponential(rounded / f64::from(1 << 26), interval)
}

/// Turns a uniform number between 0 and 1 into a distance between two samples.
pub(in crate::agent) fn exponential(uniform: f64, mean: u32) -> u64 {
    1 + (-uniform.ln() * f64::from(mean)) as u64
}

#[cfg(test)]
mod tests {
    use super::the_one_in_all;

    #[test]
    fn a_chance_match_neither_hides_the_countdown_nor_passes_for_it() {
        let (once, never) = (vec![304], Vec::new());
        let twice = vec![48, 304];
        assert_eq!(
            the_one_in_all([twice.clone(), once.clone(), twice.clone()]),
            Some(304)
        );
        assert_eq!(the_one_in_all([once.clone(), once, never]), None);
        assert_eq!(the_one_in_all([twice.clone(), twice.clone(), twice]), None);
    }
}
