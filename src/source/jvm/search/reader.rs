//! Gives the engine the graph of a search, with the names and the roots that a walk would have.

use rustc_hash::FxHashMap;

use super::graph::{Edge, Graph};
use crate::ipc::search::{Legend, Way};
use crate::model::clip_name;
use crate::terms::java::{self, DeclaredField, Implicit};
use crate::walk::{Address, ClassId, Field, FieldId, Names, Object, Reference, StillHeap, Stop};

const EDGES_IN_A_PART: usize = 4096;

pub(super) struct GraphReader<'a> {
    graph: &'a Graph,
    legend: &'a Legend,
    names: Names,
    /// The indices are those of the legend. A way that holds nothing has no field.
    classes: Vec<ClassId>,
    fields: Vec<Option<FieldId>>,
    /// An object keeps its loader alive. The key is a class whose loader is not built in.
    loaders: FxHashMap<u32, Address>,
    /// The key is a `ThreadLocal`, and the field names its values.
    thread_locals: FxHashMap<Address, FieldId>,
    roots: Vec<Reference>,
    loader: FieldId,
    unnamed_thread_local: FieldId,
}

fn declared(way: &Way) -> Option<(&str, DeclaredField)> {
    let Way::Field {
        declared_in,
        name,
        signature,
        is_static,
    } = way
    else {
        return None;
    };
    let field = DeclaredField::of_a_still_heap(name, signature, *is_static);
    Some((declared_in, field))
}

fn field_of(way: &Way) -> Option<Field> {
    let implicit = match way {
        Way::Field { .. } => {
            return declared(way).map(|(class, field)| java::field(class, &field));
        }
        Way::Weak | Way::Mirror(_) | Way::Loader => return None,
        Way::Element => Implicit::Element,
        Way::SoftReferent => Implicit::SoftReferent,
        Way::PartOfClass => Implicit::Constants,
        Way::Thread(name) => Implicit::Thread(name),
        Way::Local(thread) => Implicit::Local(thread),
        Way::NativeGlobal => Implicit::NativeGlobal,
        Way::Other => Implicit::Hidden,
    };
    Some(java::certain(implicit))
}

impl<'a> GraphReader<'a> {
    pub(super) fn new(graph: &'a Graph, legend: &'a Legend) -> Self {
        let mut names = Names::new(java::SCOPES);
        let class = |(name, is_reference): &(String, bool)| {
            names.add_class(java::class(clip_name(name), *is_reference))
        };
        let classes = legend.classes.iter().map(class).collect();
        let fields = legend
            .ways
            .iter()
            .map(|way| Some(names.add_field(field_of(way)?)));
        let mut reader = Self {
            graph,
            legend,
            classes,
            fields: fields.collect(),
            loaders: FxHashMap::default(),
            thread_locals: FxHashMap::default(),
            roots: Vec::new(),
            loader: names.add_field(java::implicit(Implicit::Loader)),
            unnamed_thread_local: names.add_field(java::implicit(Implicit::UnnamedThreadLocal)),
            names,
        };
        reader.find_roots();
        reader.name_thread_locals();
        reader
    }

    fn way(&self, edge: Edge) -> Option<&'a Way> {
        self.legend.ways.get(edge.way())
    }

    fn field(&self, edge: Edge) -> Option<FieldId> {
        *self.fields.get(edge.way())?
    }

    fn class_name(&self, class: u32) -> &str {
        self.legend
            .classes
            .get(class as usize)
            .map_or("", |(name, _)| name)
    }

    fn find_roots(&mut self) {
        let class = self.names.add_field(java::implicit(Implicit::Class));
        let the_jvm = self.names.add_field(java::certain(Implicit::Internal));
        for &root in &self.graph.roots {
            let field = match self.way(root) {
                Some(&Way::Mirror(of)) => match self.own_loader(root.target()) {
                    Some(loader) => {
                        self.loaders.insert(of, loader);
                        None
                    }
                    None => Some(class),
                },
                Some(Way::Other) => Some(the_jvm),
                _ => self.field(root),
            };
            self.roots
                .extend(field.map(|field| Reference::to(root.target(), field)));
        }
    }

    /// Returns the loader of the class that `mirror` stands for, unless it is built in.
    fn own_loader(&self, mirror: Address) -> Option<Address> {
        let mut edges = self.graph.edges_of(self.graph.node(mirror)?).iter();
        let loader = edges
            .find(|&&edge| matches!(self.way(edge), Some(Way::Loader)))?
            .target();
        let name = self.class_name(self.graph.node(loader)?.class);
        (!java::BUILT_IN_LOADERS.contains(&name)).then_some(loader)
    }

    fn name_thread_locals(&mut self) {
        let name_of = |way| {
            let (class, field) = declared(way)?;
            Some(self.names.add_field(java::thread_local(class, &field)?))
        };
        let of_ways = Vec::from_iter(self.legend.ways.iter().map(name_of));
        for edge in &self.graph.edges {
            if let Some(&Some(name)) = of_ways.get(edge.way()) {
                // Of several fields, the same one must be chosen in every search.
                let known = self.thread_locals.entry(edge.target()).or_insert(name);
                *known = std::cmp::min_by_key(*known, name, |&field| &self.names.field(field).name);
            }
        }
    }

    /// The value of an entry is named after the field that has the entry's `ThreadLocal`.
    fn value_of_thread_local(&self, edges: &[Edge]) -> Option<Reference> {
        let is_key = |edge: &&Edge| matches!(self.way(**edge), Some(Way::Weak));
        let is_value = |edge: &&Edge| matches!(self.way(**edge), Some(Way::Field { name, .. }) if name == "value");
        let name = edges
            .iter()
            .filter(is_key)
            .find_map(|key| self.thread_locals.get(&key.target()));
        let value = edges.iter().find(is_value)?;
        Some(Reference::to(
            value.target(),
            *name.unwrap_or(&self.unnamed_thread_local),
        ))
    }
}

impl StillHeap for GraphReader<'_> {
    fn names(&self) -> &Names {
        &self.names
    }

    fn used_bytes(&self) -> u64 {
        self.graph.bytes
    }

    fn roots(&self) -> Vec<Reference> {
        self.roots.clone()
    }

    fn samples(&self) -> Vec<Option<Address>> {
        let numbers = (1..).take(self.legend.samples.objects.len());
        numbers
            .map(|number| self.graph.samples.get(&number).copied())
            .collect()
    }

    fn scan(
        &mut self,
        object: Address,
        part: u32,
        references: &mut Vec<Reference>,
    ) -> Result<Option<Object>, Stop> {
        let node = self.graph.node(object);
        let Some((node, &class)) =
            node.and_then(|node| Some((node, self.classes.get(node.class as usize)?)))
        else {
            return Ok(None);
        };
        let edges = self.graph.edges_of(node);
        let mut parts = edges.chunks(EDGES_IN_A_PART).skip(part as usize);
        let edges_of_part = parts.next().unwrap_or_default();
        if self.class_name(node.class) == java::THREAD_LOCAL_ENTRY {
            references.extend(self.value_of_thread_local(edges));
        } else {
            let follow = |&edge: &Edge| Some(Reference::to(edge.target(), self.field(edge)?));
            references.extend(edges_of_part.iter().filter_map(follow));
        }
        if let Some(&loader) = self.loaders.get(&node.class) {
            references.push(Reference::to(loader, self.loader));
        }
        Ok(Some(Object {
            outside: 0,
            class,
            bytes: u64::from(node.words) * 8,
            has_more: parts.next().is_some(),
        }))
    }
}
