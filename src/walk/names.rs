//! The classes and fields that a reader has met, and what each means for the tree of holders.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};

pub(crate) type ClassId = u32;
pub(crate) type FieldId = u32;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum ClassRole {
    /// The class belongs to the program or to a library.
    Own,
    BuiltIn,
    /// The class is a piece of a built-in container, such as the node of a map. Its objects count
    /// as part of their container.
    Part,
    /// Its objects hold global variables, as the object of a class does. They are parts of what
    /// holds them, and where nothing does, their variables are shown as roots.
    Scope,
}

/// Classes with equal values count as one, such as the copies that two class loaders have made.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Class {
    pub name: String,
    pub role: ClassRole,
    /// Says whether its objects stay reachable until the collector finds another object dead, as
    /// the entries of a weak map do.
    pub awaits_collector: bool,
}

/// Of several references to an object, the one whose role comes first here names the holder.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum FieldRole {
    Root,
    /// This is a field whose name says all, such as a static field.
    Global,
    Own,
    BuiltIn,
    /// The target counts as part of the object that has the field, as the array of a list does.
    Inner,
}

/// A reference holds only those objects that no stronger chain of references reaches.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Strength {
    Strong,
    /// A running function has the reference. It may be a guess, and lead to no object.
    Local,
    /// The collector clears the reference when memory runs out.
    Soft,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Field {
    pub name: String,
    pub declared_in: Option<String>,
    pub role: FieldRole,
    pub strength: Strength,
    /// A container changes this field as it rearranges itself, so the engine reads it again.
    pub is_watched: bool,
    /// Very many objects have this reference in one common slot, as they do that to their class.
    pub is_common: bool,
}

impl Field {
    pub(crate) fn new(name: impl Into<String>, role: FieldRole) -> Self {
        Self {
            name: name.into(),
            declared_in: None,
            role,
            strength: Strength::Strong,
            is_watched: false,
            is_common: false,
        }
    }
}

#[derive(Default)]
pub(crate) struct Names {
    classes: Interned<Class>,
    fields: Interned<Field>,
}

impl Names {
    pub(crate) fn add_class(&mut self, class: Class) -> ClassId {
        self.classes.add(class)
    }

    pub(crate) fn add_field(&mut self, field: Field) -> FieldId {
        self.fields.add(field)
    }

    pub(crate) fn class(&self, id: ClassId) -> &Class {
        &self.classes.values[id as usize]
    }

    #[inline]
    pub(crate) fn field(&self, id: FieldId) -> &Field {
        &self.fields.values[id as usize]
    }

    /// Orders the fields by how well each names a holder. The order is the same in every walk,
    /// which ids are not.
    pub(super) fn rank(&self, id: FieldId) -> (FieldRole, u64) {
        (self.field(id).role, self.fields.hashes[id as usize])
    }
}

/// Values are told apart by their hashes, which spares a second copy of each.
struct Interned<T> {
    values: Vec<T>,
    hashes: Vec<u64>,
    ids: FxHashMap<u64, u32>,
}

impl<T> Default for Interned<T> {
    fn default() -> Self {
        Self {
            values: Vec::new(),
            hashes: Vec::new(),
            ids: FxHashMap::default(),
        }
    }
}

impl<T: Hash> Interned<T> {
    fn add(&mut self, value: T) -> u32 {
        let hash = FxBuildHasher.hash_one(&value);
        *self.ids.entry(hash).or_insert_with(|| {
            self.values.push(value);
            self.hashes.push(hash);
            self.values.len() as u32 - 1
        })
    }
}
