//! Turns the stack of an allocating thread into text. That is done at once, on that thread: later
//! the classes may have been unloaded, and asking about their methods can crash the JVM.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, Mutex};

use rustc_hash::FxHashMap;

use super::names::class_name;
use super::vm::{Jni, Jvmti, Position};
use crate::agent::frames::{MAX_STACK_DEPTH, stack_builder};
use crate::model::clip_name;
use crate::probe::sampled::Stack;
use crate::probe::sampled::{Author, StackBuilder};
use crate::support::{is_of_the_jdk, lock};

/// A stack is first read to this depth, which is enough for most stacks.
const SHALLOW: usize = 8;
const MAX_FRAMES: usize = 8192;
const MAX_STACKS: usize = 8192;
/// A full table is searched for unused entries once in this many misses.
const MISSES: u32 = 1024;
/// A class in one of these packages belongs to a framework or a library, and not to the program.
const LIBRARIES: &str = "akka. ch.qos. clojure. com.amazonaws. com.fasterxml. com.github.benmanes. \
    com.google. com.mongodb. com.mysql. com.zaxxer. groovy. io.grpc. io.lettuce. io.micrometer. \
    io.micronaut. io.netty. io.quarkus. io.reactivex. io.undertow. io.vertx. jakarta. kotlin. \
    kotlinx. net.bytebuddy. okhttp3. okio. org.apache. org.codehaus. org.eclipse. org.glassfish. \
    org.h2. org.hibernate. org.jboss. org.jooq. org.junit. org.postgresql. org.slf4j. \
    org.springframework. reactor. redis.clients. scala. software.amazon.";

#[derive(Clone)]
struct Frame {
    text: Arc<str>,
    author: Author,
}

/// The locks are never held during a call to the JVM.
#[derive(Default)]
pub(super) struct Stacks {
    /// `None` is a frame that the JVM made up, which no source file has.
    frames: Mutex<Table<Position, Option<Frame>>>,
    stacks: Mutex<Table<u64, Arc<Stack>>>,
}

struct Table<K, V> {
    entries: FxHashMap<K, V>,
    misses: u32,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self {
            entries: FxHashMap::default(),
            misses: 0,
        }
    }
}

impl<K: Hash + Eq, V> Table<K, V> {
    /// Returns whether one more entry fits, after the entries that are not `in_use` have been
    /// dropped.
    fn has_room(&mut self, most: usize, in_use: impl Fn(&V) -> bool) -> bool {
        if self.entries.len() >= most {
            if self.misses.is_multiple_of(MISSES) {
                self.entries.retain(|_, value| in_use(value));
            }
            self.misses = if self.entries.len() < most - MISSES as usize {
                0
            } else {
                self.misses.wrapping_add(1)
            };
        }
        self.entries.len() < most
    }
}

impl Stacks {
    /// Returns `None` if the table is full of stacks that samples still need.
    pub(super) fn of_this_thread(&self, jvmti: Jvmti, jni: Jni) -> Option<Arc<Stack>> {
        // Each frame costs, and the line that matters is mostly among the first.
        let mut builder = self.read(jvmti, jni, &mut [Position::default(); SHALLOW])?;
        if !builder.is_complete() {
            builder = self.read(jvmti, jni, &mut [Position::default(); MAX_STACK_DEPTH])?;
        }
        let mut hasher = DefaultHasher::new();
        let mut stack = builder.finish(|(position, text)| {
            position.hash(&mut hasher);
            text
        });
        let key = hasher.finish();
        let mut stacks = lock(&self.stacks);
        if let Some(known) = stacks.entries.get(&key) {
            return Some(known.clone());
        }
        stack.frames.shrink_to_fit();
        let fits = !stack.frames.is_empty()
            && stacks.has_room(MAX_STACKS, |known| Arc::strong_count(known) > 1);
        fits.then(|| stacks.entries.entry(key).or_insert(Arc::new(stack)).clone())
    }

    fn read(
        &self,
        jvmti: Jvmti,
        jni: Jni,
        buffer: &mut [Position],
    ) -> Option<StackBuilder<(Position, Arc<str>)>> {
        let mut builder = stack_builder();
        for &position in jvmti.stack(buffer) {
            if builder.is_complete() {
                break;
            }
            if let Some(Frame { text, author }) = self.frame(jvmti, jni, position)? {
                builder.push((position, text), author);
            }
        }
        Some(builder)
    }

    fn frame(&self, jvmti: Jvmti, jni: Jni, position: Position) -> Option<Option<Frame>> {
        let mut frames = lock(&self.frames);
        if let Some(known) = frames.entries.get(&position) {
            return Some(known.clone());
        }
        if frames.entries.len() >= MAX_FRAMES && frames.misses.is_multiple_of(MISSES) {
            lock(&self.stacks)
                .entries
                .retain(|_, stack| Arc::strong_count(stack) > 1);
        }
        let in_use = |frame: &Option<Frame>| {
            frame
                .as_ref()
                .is_some_and(|frame| Arc::strong_count(&frame.text) > 1)
        };
        if !frames.has_room(MAX_FRAMES, in_use) {
            return None;
        }
        drop(frames);
        let frame = describe(jvmti, jni, position)?;
        lock(&self.frames).entries.insert(position, frame.clone());
        Some(frame)
    }

    /// Returns whether new stacks are being turned away.
    pub(super) fn is_full(&self) -> bool {
        lock(&self.frames).entries.len() >= MAX_FRAMES
            || lock(&self.stacks).entries.len() >= MAX_STACKS
    }

    pub(super) fn clear(&self) {
        (*lock(&self.frames), *lock(&self.stacks)) = Default::default();
    }
}

fn author(class: &str, method: &str) -> Author {
    let is_in = |package| class.starts_with(package);
    if is_of_the_jdk(class) {
        Author::Runtime
    } else if LIBRARIES.split(' ').any(is_in) {
        Author::Library
    } else if method == "<init>" {
        Author::Constructor
    } else {
        Author::Program
    }
}

/// Formats a frame as a Java stack trace does.
fn describe(jvmti: Jvmti, jni: Jni, position: Position) -> Option<Option<Frame>> {
    jni.in_frame(|frame| {
        let class = jvmti.declaring_class(frame, position.method)?;
        let name = class_name(&jvmti.signature(class)?);
        let method = jvmti.method_name(position.method)?;
        let place = match (jvmti.source_file(class), jvmti.line(position)) {
            _ if position.bytecode < 0 => "Native Method".into(),
            (Some(file), Some(line)) => format!("{file}:{line}"),
            (file, _) => file.unwrap_or_else(|| "Unknown Source".into()),
        };
        let text = clip_name(&format!("{name}.{method}({place})")).into();
        Some((!name.contains('/')).then(|| Frame {
            text,
            author: author(&name, &method),
        }))
    })
}
