//! Names the variables of modules and closures, each with its file.
//!
//! A context does not know its script. The first pass learns that from the functions that use it.

use std::rc::Rc;

use rustc_hash::FxHashMap;

use super::constants::{Body, after_first_context};
use super::objects::Objects;
use super::shapes::Shape;
use crate::layouts::v8::{ANONYMOUS, INLINED_NAMES, Words, is_pointer, small_integer};
use crate::terms::javascript::{self, Owner};
use crate::walk::{Class, ClassId, ClassRole, FieldId};

/// These are indices of words in a context.
const SCOPE: u64 = 2;
const OUTER_CONTEXT: u64 = 3;
pub(super) const FIRST_VARIABLE: u64 = 4;
/// These are indices of words in a `ScopeInfo`.
pub(super) const VARIABLE_COUNT: u64 = 3;
/// The entries of a plain hash table begin here, and each has a key and a value.
pub(super) const FIRST_PAIR: u64 = 5;
/// A module has its table of exports first. Its code and its own cells are within this many words.
const MODULE_WORDS: u64 = 12;
/// These bound the loops over what may be garbage.
const MAX_NESTING: usize = 64;
const MAX_VARIABLES: u64 = 1 << 16;

/// Holds what is known of one function of the source, which can have many closures.
pub(super) struct Function {
    pub name: Rc<str>,
    pub class: ClassId,
    pub owner: Owner,
    /// This is the last map that one of its closures had, with the fields of that map.
    pub fields: Option<(Rc<Shape>, Rc<[FieldId]>)>,
}

#[derive(Default)]
pub(super) struct Contexts {
    /// The key is a `SharedFunctionInfo`.
    pub functions: FxHashMap<u64, Function>,
    /// The key of these two is a `ScopeInfo`.
    files: FxHashMap<u64, Rc<str>>,
    variables: FxHashMap<u64, Rc<[FieldId]>>,
    /// The key is the cell of a module's export.
    pub exports: FxHashMap<u64, FieldId>,
}

impl Objects<'_> {
    /// Returns the function of a closure.
    #[inline]
    pub(super) fn function_of(&mut self, closure: u64) -> Option<&mut Function> {
        let shared = self
            .memory
            .word(closure, self.shapes.constants.layout.function_shared)?;
        if !self.contexts.functions.contains_key(&shared) {
            self.learn_function(closure, shared)?;
        }
        self.contexts.functions.get_mut(&shared)
    }

    #[cold]
    fn learn_function(&mut self, closure: u64, shared: u64) -> Option<()> {
        let layout = &self.shapes.constants.layout;
        let name = self.memory.function_name(layout, shared);
        let name: Rc<str> = name.as_deref().unwrap_or(ANONYMOUS).into();
        let file: Option<Rc<str>> = self.shapes.file_of(&mut self.memory, shared).map(Rc::from);
        let mut scopes = Vec::from_iter(self.memory.word(shared, layout.shared_name));
        let mut context = self.memory.word(closure, layout.function_shared + 1);
        while let Some(at) = context.filter(|&at| is_pointer(at) && scopes.len() < MAX_NESTING) {
            scopes.extend(self.memory.word(at, SCOPE));
            context = self.memory.word(at, OUTER_CONTEXT);
        }
        self.memory.checked(()).ok()?;
        for (scope, file) in scopes.into_iter().zip(file.iter().cycle()) {
            self.contexts
                .files
                .entry(scope)
                .or_insert_with(|| file.clone());
        }
        let owner = match file {
            Some(file) if !file.starts_with("node:") && &*name != ANONYMOUS => {
                Owner::Named(name.clone())
            }
            _ => Owner::BuiltIn,
        };
        let function = Function {
            class: self
                .shapes
                .names
                .add_class(javascript::class_of_closures(&name)),
            name,
            owner,
            fields: None,
        };
        self.contexts.functions.insert(shared, function);
        Some(())
    }

    /// Returns whether the context has the variables at the top level of a file.
    pub(super) fn is_of_a_module(&mut self, context: u64, shape: &Shape) -> bool {
        match shape.instance_type - self.shapes.constants.first_context {
            after_first_context::MODULE | after_first_context::SCRIPT => true,
            // CommonJS wraps each file in a function.
            after_first_context::FUNCTION => {
                self.memory.word(context, OUTER_CONTEXT) == Some(shape.constructor)
            }
            _ => false,
        }
    }

    pub(super) fn class_of_modules(&mut self, shape: &Shape) -> ClassId {
        let name = self.shapes.names.class(shape.class).name.clone();
        self.shapes
            .names
            .add_class(Class::new(name, ClassRole::Module))
    }

    /// Returns the fields of a context's variables, which are its last words.
    pub(super) fn variables(
        &mut self,
        context: u64,
        is_of_a_module: bool,
    ) -> Option<Rc<[FieldId]>> {
        let scope = self.memory.word(context, SCOPE)?;
        if let Some(known) = self.contexts.variables.get(&scope) {
            return Some(known.clone());
        }
        let names = self.variable_names(scope)?;
        self.memory.checked(()).ok()?;
        let file = self.contexts.files.get(&scope).cloned();
        let field = |name: Option<String>| {
            let field =
                name.and_then(|name| javascript::variable(&name, file.as_deref(), is_of_a_module));
            field.map_or(self.shapes.fields.internal, |field| {
                self.shapes.names.add_field(field)
            })
        };
        let fields: Rc<[FieldId]> = names.into_iter().map(field).collect();
        self.contexts.variables.insert(scope, fields.clone());
        Some(fields)
    }

    fn variable_names(&mut self, scope: u64) -> Option<Vec<Option<String>>> {
        let memory = &mut self.memory;
        let count = small_integer(memory.word(scope, VARIABLE_COUNT)?).min(MAX_VARIABLES);
        // From Node 22 on, the scope of a module has one more number before its names.
        let mut first = self.shapes.constants.layout.scope_variables;
        first += u64::from(!is_pointer(memory.word(scope, first)?));
        if count < INLINED_NAMES {
            let name = |at| memory.word(scope, at).and_then(|name| memory.text(name));
            return Some((first..first + count).map(name).collect());
        }
        let mut names = vec![None; count as usize];
        let table = memory.word(scope, first)?;
        for (name, index) in self.pairs(table) {
            if let Some(place) = names.get_mut(small_integer(index) as usize) {
                *place = Some(name);
            }
        }
        Some(names)
    }

    /// Returns the entries of a hash table whose keys are strings.
    fn pairs(&mut self, table: u64) -> Vec<(String, u64)> {
        let memory = &mut self.memory;
        let length = memory
            .word(table, 1)
            .map_or(0, small_integer)
            .min(4 * MAX_VARIABLES);
        let pair = |at| {
            let key = memory.word(table, at)?;
            Some((memory.text(key)?, memory.word(table, at + 1)?))
        };
        (FIRST_PAIR..length + 2)
            .step_by(2)
            .filter_map(pair)
            .collect()
    }

    /// An export is in a cell, which each module that imports or re-exports it refers to as well.
    pub(super) fn learn_exports(&mut self, module: u64) -> Option<()> {
        let constants = self.shapes.constants;
        let (at, shared) = (2..MODULE_WORDS).find_map(|at| {
            let mut code = self.memory.word(module, at)?;
            if constants.body(self.memory.type_of(code)?) == Body::Generator {
                code = self.memory.word(code, super::objects::GENERATOR_FUNCTION)?;
            }
            if constants.body(self.memory.type_of(code)?) == Body::Function {
                code = self.memory.word(code, constants.layout.function_shared)?;
            }
            (self.memory.type_of(code)? == constants.shared_info).then_some((at, code))
        })?;
        let file = self.shapes.file_of(&mut self.memory, shared)?;
        let own = self.memory.word(module, at + 1)?;
        let count = small_integer(self.memory.word(own, 1)?).min(MAX_VARIABLES);
        let own_cells = Vec::from_iter((0..count).filter_map(|at| self.memory.word(own, 2 + at)));
        let table = self.memory.word(module, 1)?;
        let mut exports = self.pairs(table);
        self.memory.checked(()).ok()?;
        exports.retain(|(_, cell)| own_cells.contains(cell));
        for (name, cell) in exports {
            let field = self
                .shapes
                .names
                .add_field(javascript::export(&name, &file));
            self.contexts.exports.insert(cell, field);
        }
        Some(())
    }
}
