//! V8's instance types and field offsets, from the constants that each build exports.

use super::small_integer;

/// Reads one of the `v8dbg_` numbers that a build exports for debuggers, by the rest of its name.
pub(crate) type Constants<'a> = &'a dyn Fn(&str) -> Option<u64>;

/// Says how the size of an object is found, where its map does not have it.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Extent {
    Fixed(u32),
    /// The object has a header, and then as many units as the upper half of its second word says.
    Counted {
        header: u8,
        unit: u8,
    },
    Properties,
    Descriptors {
        header: u8,
    },
    BigInt,
    /// It reaches to the next word that points to a map.
    Unknown,
}

impl Extent {
    /// Returns the size of an object that has this second word.
    #[inline]
    pub(crate) fn bytes(self, second: u64) -> Option<u64> {
        Some(match self {
            Self::Fixed(bytes) => bytes.into(),
            Self::Counted { header, unit } => {
                (u64::from(header) + u64::from(unit) * small_integer(second)).next_multiple_of(8)
            }
            Self::Properties => 16 + 8 * (small_integer(second) & 0x3ff),
            Self::Descriptors { header } => u64::from(header) + 24 * (second & 0xffff),
            Self::BigInt => 16 + 8 * ((second >> 1) & 0x3fff_ffff),
            Self::Unknown => return None,
        })
    }
}

/// Says what kind of objects a row counts.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Sort {
    /// It is named for its constructor.
    Receiver,
    Closure,
    /// The names are those of a heap snapshot.
    Internal(&'static str),
    Gap,
}

pub(crate) struct Layout {
    /// The index is the instance type, up to the first type of JavaScript's own objects.
    internal: Vec<(Sort, Extent)>,
    first_function: u64,
    pub map: u64,
    pub scope_info: u64,
    /// These are indices of words.
    pub function_shared: u64,
    pub shared_name: u64,
    pub scope_variables: u64,
}

pub(crate) const FIRST_NON_STRING: u64 = 128;
pub(crate) const ONE_BYTE: u64 = 8;
pub(crate) const THIN: u64 = 5;
/// In all supported versions, the instance types of functions are this many consecutive numbers.
const FUNCTION_TYPES: u64 = 17;
pub(crate) const CLOSURE: &str = "(closure)";
const SYSTEM: Sort = Sort::Internal("(system)");
const STORE: Sort = Sort::Internal("(array)");
pub(crate) const CODE: Sort = Sort::Internal("(compiled code)");
pub(crate) const SHAPE: Sort = Sort::Internal("(object shape)");
const WORDS: Extent = counted(16, 8);

const fn counted(header: u8, unit: u8) -> Extent {
    Extent::Counted { header, unit }
}

/// Looks up a constant such as `type_FixedArray__FIXED_ARRAY_TYPE` for `FixedArray`.
pub(crate) fn type_of(constant: Constants, class: &str) -> Option<u64> {
    let mut upper = String::new();
    for (at, letter) in class.replace("JS", "Js").char_indices() {
        upper.extend((at > 0 && letter.is_uppercase()).then_some('_'));
        upper.push(letter.to_ascii_uppercase());
    }
    constant(&format!("type_{class}__{upper}_TYPE"))
}

pub(crate) fn descriptors_header(constant: Constants) -> Option<u64> {
    constant("class_DescriptorArray__header_size__uintptr_t")
}

impl Layout {
    /// Returns `None` for a build that lacks the constants, or compresses its pointers.
    pub(crate) fn find(constant: Constants) -> Option<Self> {
        let type_of = |class| type_of(constant, class);
        let assumed = [
            ("TaggedSize", 8),
            ("SmiShiftSize", 31),
            ("class_Map__instance_size_in_words__char", 8),
            ("class_Map__instance_type__uint16_t", 12),
            ("class_Map__prototype__Object", 24),
            ("bit_field3_is_dictionary_map_shift", 21),
            ("class_String__length__int32_t", 12),
            ("FirstNonstringType", FIRST_NON_STRING),
        ];
        if !assumed
            .iter()
            .all(|&(name, value)| constant(name) == Some(value))
        {
            return None;
        }
        let shared_name = ["Object", "Tagged_Object_", "Tagged_NameOrScopeInfoT_"]
            .iter()
            .find_map(|kind| {
                constant(&format!(
                    "class_SharedFunctionInfo__name_or_scope_info__{kind}"
                ))
            })?;
        Some(Self {
            internal: Self::internal_types(constant)?,
            first_function: constant("FirstJSFunctionType").or_else(|| type_of("JSFunction"))?,
            map: type_of("Map")?,
            scope_info: type_of("ScopeInfo")?,
            function_shared: constant("class_JSFunction__shared__SharedFunctionInfo")? / 8,
            shared_name: shared_name / 8,
            scope_variables: constant("scopeinfo_idx_first_vars")? + 1,
        })
    }

    fn internal_types(constant: Constants) -> Option<Vec<(Sort, Extent)>> {
        let type_of = |class| type_of(constant, class);
        let descriptors = Extent::Descriptors {
            header: descriptors_header(constant)? as u8,
        };
        let mut types = vec![(SYSTEM, Extent::Unknown); type_of("JSProxy")? as usize];
        let mut set = |at: u64, to| {
            if let Some(entry) = types.get_mut(at as usize) {
                *entry = to;
            }
        };
        for string in 0..FIRST_NON_STRING {
            let name = match string & 7 {
                1 => "(concatenated string)",
                3 => "(sliced string)",
                _ => "(string)",
            };
            set(
                string,
                (
                    Sort::Internal(name),
                    counted(16, if string & ONE_BYTE == 0 { 2 } else { 1 }),
                ),
            );
        }
        // Hash tables and dictionaries are subtypes of this type.
        for at in type_of("FixedArray")?..type_of("ByteArray")? {
            set(at, (STORE, WORDS));
        }
        for at in constant("FirstContextType")?..=constant("LastContextType")? {
            set(at, (Sort::Internal("(context)"), WORDS));
        }
        let bytecode = counted(constant("class_BytecodeArray__data__uintptr_t")? as u8, 1);
        // The versions that have no constant for free space count its size in words.
        let free_unit = if type_of("FreeSpace").is_some() { 1 } else { 8 };
        // Some have no constant, and follow a type that has. Not each version has all.
        for (class, after, sort, extent) in [
            ("Symbol", 0, Sort::Internal("(symbol)"), Extent::Unknown),
            ("Symbol", 1, Sort::Internal("(bigint)"), Extent::BigInt),
            ("HeapNumber", 0, Sort::Internal("(number)"), Extent::Unknown),
            ("ByteArray", 0, STORE, counted(16, 1)),
            ("FixedDoubleArray", 0, STORE, WORDS),
            ("PropertyArray", 0, STORE, Extent::Properties),
            ("FeedbackVector", 1, Sort::Gap, Extent::Unknown),
            ("FeedbackVector", 2, Sort::Gap, counted(0, free_unit)),
            ("Map", 0, SHAPE, Extent::Unknown),
            ("DescriptorArray", 0, SHAPE, descriptors),
            ("StrongDescriptorArray", 0, SHAPE, descriptors),
            ("WeakFixedArray", 0, SYSTEM, WORDS),
            ("WeakFixedArray", 1, SHAPE, WORDS),
            ("WeakArrayList", 0, SYSTEM, counted(24, 8)),
            ("ArrayList", 0, SYSTEM, counted(24, 8)),
            ("BytecodeArray", 0, CODE, bytecode),
            ("TrustedByteArray", 0, CODE, counted(16, 1)),
            ("TrustedFixedArray", 0, CODE, WORDS),
            ("TrustedWeakFixedArray", 0, CODE, WORDS),
            ("ProtectedFixedArray", 0, CODE, WORDS),
            ("ClosureFeedbackCellArray", 0, CODE, WORDS),
        ] {
            if let Some(at) = type_of(class) {
                set(at + after, (sort, extent));
            }
        }
        let of_code = [
            "Code",
            "InstructionStream",
            "SharedFunctionInfo",
            "ScopeInfo",
            "FeedbackVector",
            "FeedbackCell",
        ];
        for at in of_code.into_iter().filter_map(type_of) {
            set(at, (CODE, Extent::Unknown));
        }
        Some(types)
    }

    pub(crate) fn is_function(&self, instance_type: u64) -> bool {
        instance_type.wrapping_sub(self.first_function) < FUNCTION_TYPES
    }

    /// `words` is the size that its map gives, or zero.
    pub(crate) fn of(&self, instance_type: u64, words: u32) -> (Sort, Extent) {
        let is_function = self.is_function(instance_type);
        let (sort, extent) = match self.internal.get(instance_type as usize) {
            Some(&internal) => internal,
            None => (
                if is_function {
                    Sort::Closure
                } else {
                    Sort::Receiver
                },
                Extent::Unknown,
            ),
        };
        (
            sort,
            if words == 0 {
                extent
            } else {
                Extent::Fixed(8 * words)
            },
        )
    }
}
