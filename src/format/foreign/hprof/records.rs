//! The tags of a dump, and the heads of the records that hold objects.

/// These are the tags of the records at the top level.
pub(super) mod top {
    pub const SYMBOL: u8 = 0x01;
    pub const LOAD_CLASS: u8 = 0x02;
    pub const WHOLE_HEAP: u8 = 0x0c;
    pub const HEAP_SEGMENT: u8 = 0x1c;
    pub const HEAP_END: u8 = 0x2c;
}

/// These are the tags of the records within the heap.
pub(super) mod inner {
    pub const JNI_GLOBAL: u8 = 0x01;
    pub const JNI_LOCAL: u8 = 0x02;
    pub const JAVA_FRAME: u8 = 0x03;
    pub const NATIVE_STACK: u8 = 0x04;
    pub const STICKY_CLASS: u8 = 0x05;
    pub const THREAD_BLOCK: u8 = 0x06;
    pub const MONITOR: u8 = 0x07;
    pub const THREAD: u8 = 0x08;
    pub const CLASS: u8 = 0x20;
    pub const INSTANCE: u8 = 0x21;
    pub const OBJECT_ARRAY: u8 = 0x22;
    pub const PRIMITIVE_ARRAY: u8 = 0x23;
    pub const UNKNOWN_ROOT: u8 = 0xff;
}

/// This is the type of a value that is a reference.
pub(super) const REFERENCE: u8 = 2;
pub(super) const CHAR: u8 = 5;
pub(super) const MAX_HEAD_BYTES: usize = 25;

/// Returns the name and the size of a type that is no reference.
#[inline]
pub(super) fn primitive(kind: u8) -> Option<(&'static str, u64)> {
    const FROM_FOUR: [(&str, u64); 8] = [
        ("boolean", 1),
        ("char", 2),
        ("float", 4),
        ("double", 8),
        ("byte", 1),
        ("short", 2),
        ("int", 4),
        ("long", 8),
    ];
    FROM_FOUR.get(usize::from(kind).checked_sub(4)?).copied()
}

#[inline(always)]
pub(super) fn number(bytes: &[u8]) -> u64 {
    match bytes.try_into() {
        Ok(word) => u64::from_be_bytes(word),
        Err(_) => bytes
            .iter()
            .fold(0, |number, &byte| number << 8 | u64::from(byte)),
    }
}

#[derive(Clone, Copy)]
pub(super) enum Shape {
    Instance { class: u64 },
    Objects { class: u64, length: u64 },
    Primitives { kind: u8, length: u64 },
}

/// Holds the start of an object's record. The id of an object is its address.
#[derive(Clone, Copy)]
pub(super) struct Head {
    pub id: u64,
    pub shape: Shape,
    pub head_bytes: u64,
    pub body_bytes: u64,
}

impl Head {
    /// Returns `None` unless the bytes begin with the whole head of an object.
    #[inline(always)]
    pub(super) fn read(bytes: &[u8], id_bytes: usize) -> Option<Self> {
        // A constant size makes each number one load.
        if id_bytes == 8 {
            Self::read_with::<8>(bytes)
        } else {
            Self::read_with::<4>(bytes)
        }
    }

    #[inline(always)]
    fn read_with<const ID: usize>(bytes: &[u8]) -> Option<Self> {
        let id_at = |at: usize| bytes.get(at..at + ID).map(number);
        let count_at = |at: usize| {
            Some(u64::from(u32::from_be_bytes(
                *bytes.get(at..)?.first_chunk()?,
            )))
        };
        // The tag and the id are followed by the number of a stack trace.
        let rest = 1 + ID + 4;
        let (shape, head_bytes, body_bytes) = match *bytes.first()? {
            inner::INSTANCE => (
                Shape::Instance {
                    class: id_at(rest)?,
                },
                rest + ID + 4,
                count_at(rest + ID)?,
            ),
            inner::OBJECT_ARRAY => {
                let length = count_at(rest)?;
                (
                    Shape::Objects {
                        class: id_at(rest + 4)?,
                        length,
                    },
                    rest + 4 + ID,
                    length * ID as u64,
                )
            }
            inner::PRIMITIVE_ARRAY => {
                let (length, kind) = (count_at(rest)?, *bytes.get(rest + 4)?);
                (
                    Shape::Primitives { kind, length },
                    rest + 5,
                    length * primitive(kind)?.1,
                )
            }
            _ => return None,
        };
        Some(Self {
            id: id_at(1)?,
            shape,
            head_bytes: head_bytes as u64,
            body_bytes,
        })
    }

    pub(super) fn record_bytes(&self) -> u64 {
        self.head_bytes + self.body_bytes
    }
}
