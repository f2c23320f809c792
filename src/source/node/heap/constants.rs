//! The instance types and offsets that the walk needs beyond those of the shared layout.

use super::sources::EXTERNAL;
use crate::layouts::v8::{self, Layout, descriptors_header};
use crate::source::image::Images;

/// Says how the references of an object are found.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Body {
    /// It has no references, or none that keeps an object of the program alive.
    Data,
    /// It is one of JavaScript's own objects.
    Receiver,
    Function,
    /// It is a generator or an asynchronous function.
    Generator,
    /// Each of its words that points to an object is a reference.
    Internal,
    /// As with `Internal`, but only this many words after its map count.
    Header(u8),
    /// As with `Internal`, but for the word with this index, which is weak.
    Except(u8),
    Elements,
    Properties,
    Dictionary,
    MapTable,
    WeakTable,
    Context,
    ScopeInfo,
    FeedbackVector,
    Module,
    Cell,
    PropertyCell,
    Reaction,
}

/// The hash tables have no constants, and follow `FixedArray` in this order.
mod after_fixed_array {
    pub const WEAK_TABLE: u64 = 2;
    pub const GLOBAL_DICTIONARY: u64 = 3;
    pub const NAME_DICTIONARY: u64 = 4;
    pub const MAP_TABLE: u64 = 7;
}

/// The contexts are in the order of their names.
pub(super) mod after_first_context {
    pub const FUNCTION: u64 = 5;
    pub const MODULE: u64 = 6;
    pub const NATIVE: u64 = 7;
    pub const SCRIPT: u64 = 8;
}

const FLAGS_OF_CODE_IN_NODE_20: u64 = 48;

/// Holds what the decoding of a frame needs.
pub(super) struct CodeConstants {
    pub code: u64,
    pub stream: u64,
    pub bytecode: u64,
    pub byte_arrays: [Option<u64>; 2],
    pub bytecode_header: u64,
    pub flags_offset: u64,
    /// This is a kind of code, which is in the flags.
    pub maglev: u64,
    /// These are indices in the data that optimised code has for deoptimising.
    pub function_of_data: u64,
    pub literals_of_data: u64,
    pub inlinings_of_data: u64,
}

impl CodeConstants {
    fn find(constant: v8::Constants) -> Option<Self> {
        let type_of = |class| v8::type_of(constant, class);
        let index = |name| constant(&format!("DeoptimizationData{name}Index"));
        Some(Self {
            code: type_of("Code")?,
            stream: type_of("InstructionStream")?,
            bytecode: type_of("BytecodeArray")?,
            byte_arrays: ["ByteArray", "TrustedByteArray"].map(type_of),
            bytecode_header: constant("class_BytecodeArray__data__uintptr_t")?,
            flags_offset: constant("class_Code__flags__uint32_t")
                .unwrap_or(FLAGS_OF_CODE_IN_NODE_20),
            maglev: constant("CodeKindBaseline")? + 1,
            function_of_data: index("SharedFunctionInfo").or(index("WrappedSharedFunctionInfo"))?,
            literals_of_data: index("LiteralArray")?,
            inlinings_of_data: index("InliningPositions")?,
        })
    }
}

pub(super) struct Constants {
    pub code: CodeConstants,
    /// This is the file that has V8.
    pub file: String,
    pub layout: Layout,
    /// The index is the instance type, up to the first type of JavaScript's own objects.
    bodies: Vec<Body>,
    generators: std::ops::RangeInclusive<u64>,
    pub first_context: u64,
    pub script: u64,
    pub shared_info: u64,
    pub symbol: u64,
    pub weak_list: u64,
    pub weak_reference: u64,
    pub array: u64,
    pub array_buffer: u64,
    pub plain_object: u64,
    pub global_dictionary: u64,
    /// These are indices of words.
    pub shared_script: u64,
    pub first_descriptor: u64,
    pub buffer_length: u64,
    pub buffer_data: u64,
}

impl Constants {
    pub(super) fn read(images: &Images) -> Option<Self> {
        let mut candidates = images.matching(|mapping| {
            mapping.path == images.executable || mapping.file_name().starts_with("libnode")
        });
        let image = candidates.find(|image| image.symbol("v8dbg_TaggedSize").is_some())?;
        let file = images
            .mapping_at(image.symbol("v8dbg_SmiShiftSize")?)?
            .path
            .clone();
        Self::find(file, &|name| {
            let bytes = images
                .memory
                .bytes(image.symbol(&format!("v8dbg_{name}"))?)?;
            i32::from_le_bytes(bytes).try_into().ok()
        })
    }

    fn find(file: String, constant: v8::Constants) -> Option<Self> {
        let assumed = [
            ("bit_field3_number_of_own_descriptors_shift", 10),
            ("prop_index_shift", 19),
            ("prop_location_mask", 32),
            ("namedictionaryshape_prefix_size", 3),
            ("class_JSObject__elements__Object", 16),
            ("class_Script__name__Object", 16),
        ];
        if (assumed.iter()).any(|&(name, value)| constant(name).is_some_and(|own| own != value)) {
            return None;
        }
        let type_of = |class| v8::type_of(constant, class);
        let layout = Layout::find(constant)?;
        let async_function = type_of("JSAsyncFunctionObject")?;
        Some(Self {
            code: CodeConstants::find(constant)?,
            file,
            bodies: Self::bodies(constant)?,
            // The type of plain generators has no constant.
            generators: async_function - 1..=type_of("JSAsyncGeneratorObject")?,
            first_context: constant("FirstContextType")?,
            script: type_of("Script")?,
            shared_info: type_of("SharedFunctionInfo")?,
            symbol: type_of("Symbol")?,
            weak_list: type_of("WeakArrayList")?,
            weak_reference: type_of("JSWeakRef")?,
            array: type_of("JSArray")?,
            array_buffer: type_of("JSArrayBuffer")?,
            buffer_length: constant("class_JSArrayBuffer__byte_length__size_t")? / 8,
            buffer_data: constant("class_JSArrayBuffer__backing_store__uintptr_t")? / 8,
            plain_object: type_of("JSObject")?,
            global_dictionary: type_of("FixedArray")? + after_fixed_array::GLOBAL_DICTIONARY,
            shared_script: layout.shared_name + 2,
            first_descriptor: descriptors_header(constant)? / 8,
            layout,
        })
    }

    fn bodies(constant: v8::Constants) -> Option<Vec<Body>> {
        let type_of = |class| v8::type_of(constant, class);
        let mut bodies = vec![Body::Internal; type_of("JSProxy")? as usize];
        let mut set = |at: u64, body| {
            if let Some(entry) = bodies.get_mut(at as usize) {
                *entry = body;
            }
        };
        for string in 0..v8::FIRST_NON_STRING {
            // Only concatenated, sliced and thin strings have an odd type, and refer to others.
            set(
                string,
                if string & 1 == 1 {
                    Body::Internal
                } else {
                    Body::Data
                },
            );
        }
        for at in type_of("FixedArray")?..type_of("ByteArray")? {
            set(at, Body::Elements);
        }
        for at in constant("FirstContextType")?..=constant("LastContextType")? {
            set(at, Body::Context);
        }
        let bytecode_header = constant("class_BytecodeArray__data__uintptr_t")? / 8;
        for (class, after, body) in [
            ("FixedArray", after_fixed_array::WEAK_TABLE, Body::WeakTable),
            (
                "FixedArray",
                after_fixed_array::NAME_DICTIONARY,
                Body::Dictionary,
            ),
            ("FixedArray", after_fixed_array::MAP_TABLE, Body::MapTable),
            ("PropertyArray", 0, Body::Properties),
            ("ScopeInfo", 0, Body::ScopeInfo),
            ("FeedbackVector", 0, Body::FeedbackVector),
            ("SourceTextModule", 0, Body::Module),
            ("Cell", 0, Body::Cell),
            ("PropertyCell", 0, Body::PropertyCell),
            ("PromiseReaction", 0, Body::Reaction),
            ("BytecodeArray", 0, Body::Header(bytecode_header as u8 - 1)),
            // A cell of a `FinalizationRegistry` has that first, and its weak target among the rest.
            ("WeakCell", 0, Body::Header(1)),
            // Each site links to the next of the whole heap.
            ("AllocationSite", 0, Body::Except(5)),
            ("Symbol", 1, Body::Data),
            ("HeapNumber", 0, Body::Data),
            ("ByteArray", 0, Body::Data),
            ("FixedDoubleArray", 0, Body::Data),
            ("TrustedByteArray", 0, Body::Data),
            ("Foreign", 0, Body::Data),
            ("Code", 0, Body::Data),
            ("InstructionStream", 0, Body::Data),
        ] {
            if let Some(at) = type_of(class) {
                set(at + after, body);
            }
        }
        Some(bodies)
    }

    /// Returns whether such an object has its data outside the heap.
    pub(super) fn is_external(&self, instance_type: u64) -> bool {
        instance_type == self.array_buffer
            || instance_type < v8::FIRST_NON_STRING && instance_type & 7 == EXTERNAL
    }

    pub(super) fn body(&self, instance_type: u64) -> Body {
        match self.bodies.get(instance_type as usize) {
            Some(&body) => body,
            None if self.layout.is_function(instance_type) => Body::Function,
            None if self.generators.contains(&instance_type) => Body::Generator,
            None => Body::Receiver,
        }
    }
}
