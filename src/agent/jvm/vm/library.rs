//! Calls methods of the Java library.

use std::ptr::null_mut;

use jni_simple::{jfieldID, jmethodID, jobject};

use super::{Jni, Jvmti, Local, Weak};

impl Jni {
    pub(super) fn fine<T>(self, value: *mut T) -> Option<*mut T> {
        // SAFETY: this call is allowed whether or not an exception is pending.
        (!unsafe { self.0.ExceptionCheck() } && !value.is_null()).then_some(value)
    }

    /// Returns the used size and the limit of the heap, as `java.lang.Runtime` reports them.
    pub(in crate::agent) fn heap_used_and_limit(self) -> Option<(u64, u64)> {
        let env = self.0;
        // SAFETY: the names and signatures are those of the JDK, and `fine` checks each result
        // before it is used.
        self.in_frame(|_| unsafe {
            let fine = |value| self.fine(value);
            let class = fine(env.FindClass("java/lang/Runtime"))?;
            let get = fine(env.GetStaticMethodID(class, "getRuntime", "()Ljava/lang/Runtime;"))?;
            let runtime = fine(env.CallStaticObjectMethod0(class, get))?;
            let call = |name: &str| {
                let bytes =
                    env.CallLongMethod0(runtime, fine(env.GetMethodID(class, name, "()J"))?);
                (!env.ExceptionCheck()).then_some(bytes as u64)
            };
            Some((
                call("totalMemory")?.saturating_sub(call("freeMemory")?),
                call("maxMemory")?,
            ))
        })
    }
}

/// Wraps a `GarbageCollectorMXBean`. It leaks unless it is released.
pub(in crate::agent) struct CycleCounter {
    pub name: String,
    /// The collector collects this many memory pools.
    pub pools: i32,
    bean: jobject,
    count: jmethodID,
}

impl CycleCounter {
    /// Returns `None` if the JVM lacks the module `java.management`.
    pub(in crate::agent) fn all(jni: Jni) -> Option<Vec<Self>> {
        let env = jni.0;
        let fine = |value| jni.fine(value);
        // SAFETY: the names and signatures are those of the JDK, and `fine` checks each result
        // before it is used.
        jni.in_frame(|_| unsafe {
            let method = |class: &str, name: &str, signature: &str| {
                fine(env.GetMethodID(fine(env.FindClass(class))?, name, signature))
            };
            let factory = fine(env.FindClass("java/lang/management/ManagementFactory"))?;
            let get = fine(env.GetStaticMethodID(
                factory,
                "getGarbageCollectorMXBeans",
                "()Ljava/util/List;",
            ))?;
            let list = fine(env.CallStaticObjectMethod0(factory, get))?;
            let beans = fine(env.CallObjectMethod0(
                list,
                method("java/util/List", "toArray", "()[Ljava/lang/Object;")?,
            ))?;
            let get_name = method(
                "java/lang/management/MemoryManagerMXBean",
                "getName",
                "()Ljava/lang/String;",
            )?;
            let count = method(
                "java/lang/management/GarbageCollectorMXBean",
                "getCollectionCount",
                "()J",
            )?;
            let get_pools = method(
                "java/lang/management/MemoryManagerMXBean",
                "getMemoryPoolNames",
                "()[Ljava/lang/String;",
            )?;
            let counter = |at| {
                let bean = fine(env.GetObjectArrayElement(beans, at))?;
                let name =
                    env.GetStringUTFChars_as_string(fine(env.CallObjectMethod0(bean, get_name))?)?;
                let pools = env.GetArrayLength(fine(env.CallObjectMethod0(bean, get_pools))?);
                Some(Self {
                    name,
                    pools,
                    bean: fine(env.NewGlobalRef(bean))?,
                    count,
                })
            };
            Some((0..env.GetArrayLength(beans)).map_while(counter).collect())
        })
    }

    pub(in crate::agent) fn finished(&self, jni: Jni) -> Option<u64> {
        // SAFETY: the method takes no argument and returns a `long`. The global reference keeps its
        // class loaded.
        unsafe {
            let count = jni.0.CallLongMethod0(self.bean, self.count);
            let failed = jni.0.ExceptionCheck();
            if failed {
                jni.0.ExceptionClear();
            }
            u64::try_from(count).ok().filter(|_| !failed)
        }
    }

    pub(in crate::agent) fn release(self, jni: Jni) {
        // SAFETY: taking it by value makes this its only deletion.
        unsafe { jni.0.DeleteGlobalRef(self.bean) }
    }
}

/// Reads the spare capacity of the JDK's growable classes from their fields.
pub(in crate::agent) struct Containers {
    reference_bytes: u32,
    layouts: Vec<Layout>,
}

/// The class belongs to the boot loader, so it is never unloaded and its field ids stay valid.
struct Layout {
    name: &'static str,
    class: Weak,
    array: jfieldID,
    filled: Filled,
}

enum Filled {
    Size(jfieldID),
    Ring { head: jfieldID, tail: jfieldID },
    Text { count: jfieldID, coder: jfieldID },
}

impl Containers {
    /// It leaks unless it is released. A class whose fields are not as expected is left out.
    pub(in crate::agent) fn find(jni: Jni, jvmti: Jvmti) -> Self {
        let env = jni.0;
        let fine = |value| jni.fine(value);
        // SAFETY: the names and signatures are those of the JDK, and `fine` checks each result
        // before it is used.
        let reference_bytes = jni.in_frame(|_| unsafe {
            let object = fine(env.FindClass("java/lang/Object"))?;
            let size = |length| {
                jvmti.size(Local::new(fine(env.NewObjectArray(
                    length,
                    object,
                    null_mut(),
                ))?))
            };
            Some((size(18)? - size(2)?) as u32 / 16)
        });
        let layout = |(name, array, signature): (&'static str, &str, &str)| {
            // SAFETY: the names and signatures are those of the JDK, and `fine` checks each result
            // before it is used.
            jni.in_frame(|_| unsafe {
                let class = fine(env.FindClass(name.replace('.', "/")))?;
                let field =
                    |name: &str, signature: &str| fine(env.GetFieldID(class, name, signature));
                let filled = match array {
                    "elements" => Filled::Ring {
                        head: field("head", "I")?,
                        tail: field("tail", "I")?,
                    },
                    "value" => Filled::Text {
                        count: field("count", "I")?,
                        coder: field("coder", "B")?,
                    },
                    _ => Filled::Size(field("size", "I")?),
                };
                Some(Layout {
                    name,
                    array: field(array, signature)?,
                    filled,
                    class: jni.weak(Local::new(class))?,
                })
            })
        };
        let known = [
            ("java.util.ArrayList", "elementData", "[Ljava/lang/Object;"),
            ("java.util.HashMap", "table", "[Ljava/util/HashMap$Node;"),
            ("java.util.ArrayDeque", "elements", "[Ljava/lang/Object;"),
            ("java.lang.StringBuilder", "value", "[B"),
        ];
        let layouts = known
            .into_iter()
            .filter(|_| reference_bytes.is_some())
            .filter_map(layout);
        Self {
            reference_bytes: reference_bytes.unwrap_or(0),
            layouts: layouts.collect(),
        }
    }

    pub(in crate::agent) fn knows(&self, class: &str) -> bool {
        self.layouts.iter().any(|layout| layout.name == class)
    }

    /// This makes the object reachable for a moment, so a marking cycle under way will keep it.
    pub(in crate::agent) fn spare_bytes(
        &self,
        jni: Jni,
        class: &str,
        object: &Weak,
    ) -> Option<u32> {
        let env = jni.0;
        let layout = self.layouts.iter().find(|layout| layout.name == class)?;
        // SAFETY: the fields are read only from a live instance of their class. The program may be
        // changing them, so the numbers are not trusted to agree.
        jni.in_frame(|_| unsafe {
            let object = jni.fine(env.NewLocalRef(object.0))?;
            let class = jni.fine(env.NewLocalRef(layout.class.0))?;
            if !env.IsInstanceOf(object, class) {
                return None;
            }
            let array = jni.fine(env.GetObjectField(object, layout.array));
            let length = array.map_or(0, |array| i64::from(env.GetArrayLength(array)));
            let int = |field| i64::from(env.GetIntField(object, field));
            let (filled, unit) = match layout.filled {
                Filled::Size(size) => (int(size), self.reference_bytes),
                Filled::Ring { head, tail } => (
                    (int(tail) - int(head)).rem_euclid(length.max(1)),
                    self.reference_bytes,
                ),
                Filled::Text { count, coder } => {
                    (int(count) << (env.GetByteField(object, coder) & 1), 1)
                }
            };
            Some(((length - filled).max(0) as u32).saturating_mul(unit))
        })
    }

    pub(in crate::agent) fn release(self, mut jni: Jni) {
        for layout in self.layouts {
            super::Watcher::release(&mut jni, layout.class);
        }
    }
}
