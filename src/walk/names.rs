//! The classes and fields that a reader has met, and what each means for the tree of holders.

use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::model::Pool;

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
    /// Its objects are scopes or code that belong to the whole program, whatever leads to them.
    Module,
}

/// Classes with equal values count as one, such as the copies that two class loaders have made.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Class {
    pub name: String,
    pub role: ClassRole,
    /// Says whether its objects stay reachable until the collector finds another object dead, as
    /// the entries of a weak map do.
    pub awaits_collector: bool,
    /// Its objects can own memory in this pool.
    pub pool: Option<Pool>,
    /// If this is set, the class is a subtype in the class table. Its name is that of its row, a
    /// space, and its own.
    pub subtype_of: Option<SubtypeOf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SubtypeOf {
    pub row: &'static str,
    pub axis: &'static str,
}

impl Class {
    pub(crate) fn new(name: impl Into<String>, role: ClassRole) -> Self {
        Self {
            name: name.into(),
            role,
            awaits_collector: false,
            pool: None,
            subtype_of: None,
        }
    }

    /// Returns the name of its row in the class table.
    pub(super) fn row(&self) -> &str {
        self.subtype_of.map_or(&self.name, |subtype| subtype.row)
    }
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
    /// A function that has not returned has the reference. One with a higher number returns sooner.
    Local(u8),
    /// The collector clears the reference when memory runs out.
    Soft,
    /// The reference stands in for one that must exist, and that the reader cannot find.
    Unseen,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Field {
    pub name: String,
    pub declared_in: Option<String>,
    pub role: FieldRole,
    pub strength: Strength,
    /// Of several fields with one role, that with the lowest number names the holder.
    pub precedence: u8,
    /// Says whether the reference is only a word that looks like one, and may lead to no object.
    pub is_guess: bool,
    /// A container changes this field as it rearranges itself, so the engine reads it again.
    pub is_watched: bool,
    /// The field is a variable of a module. Its target becomes a node, so that its size is exact.
    pub is_of_a_module: bool,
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
            precedence: 0,
            is_guess: false,
            is_watched: false,
            is_of_a_module: false,
            is_common: false,
        }
    }

    /// Returns the name with that of its class, as in `Session.attributes`.
    pub(super) fn qualified_name(&self) -> String {
        let class = self.declared_in.as_deref();
        match class.and_then(|class| class.rsplit('.').next()) {
            Some(class) if self.role > FieldRole::Global => format!("{class}.{}", self.name),
            _ => self.name.clone(),
        }
    }
}

#[derive(Default)]
pub(crate) struct Names {
    classes: Interned<Class>,
    fields: Interned<Field>,
    /// This is the link of the holder that stands for all scopes at the top level.
    pub scopes: &'static str,
    /// Says whether a young object's reference to an old one is as weak as a local variable. The
    /// closures of a request that is under way then do not share what the program keeps.
    pub are_young_local: bool,
}

impl Names {
    pub(crate) fn new(scopes: &'static str) -> Self {
        Self {
            scopes,
            ..Self::default()
        }
    }

    pub(crate) fn add_class(&mut self, class: Class) -> ClassId {
        self.classes.add(class)
    }

    pub(crate) fn add_field(&mut self, field: Field) -> FieldId {
        self.fields.add(field)
    }

    pub(crate) fn class(&self, id: ClassId) -> &Class {
        &self.classes.values[id as usize]
    }

    pub(super) fn class_count(&self) -> usize {
        self.classes.values.len()
    }

    #[inline]
    pub(crate) fn field(&self, id: FieldId) -> &Field {
        &self.fields.values[id as usize]
    }

    /// Orders the fields by how well each names a holder. The order is the same in every walk,
    /// which ids are not.
    pub(super) fn rank(&self, id: FieldId) -> Rank {
        let field = self.field(id);
        (
            field.role,
            field.precedence,
            self.fields.hashes[id as usize],
        )
    }

    pub(super) fn rank_of(&self, link: Link) -> (Rank, bool, Option<Rank>) {
        let container = link.container.map(|field| self.rank(field));
        (self.rank(link.field), container.is_none(), container)
    }
}

type Rank = (FieldRole, u8, u64);

/// Says how a reference names its target.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Link {
    pub field: FieldId,
    /// A field such as `element` says little, so this is the nearest one above it that says more.
    pub container: Option<FieldId>,
}

impl Link {
    pub(super) fn of(field: FieldId) -> Self {
        Self {
            field,
            container: None,
        }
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
