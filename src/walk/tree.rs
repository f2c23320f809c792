//! Puts the segments together as the tree of holders, and keeps its largest part.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use super::dominators::Groups;
use super::graph::{Node, ROOT_NODE};
use super::marks::NodeId;
use super::names::{ClassId, ClassRole, Field, FieldId, FieldRole, Link, Names, Strength};
use super::paths::{ANCESTORS_FOR_FOLDING, MAX_DEPTH, Path, PathId, Paths, ROOT_PATH, period_of};
use super::placement::Placements;
use crate::model::{Holder, Pool, Tally, Walk};

/// A walk keeps this many holders, the largest ones.
const MAX_HOLDERS: usize = 1000;
const MAX_CLASSES_OF_A_HOLDER: usize = 3;
const MAX_LINKS_OF_A_CHAIN: usize = 6;
const ROOT: usize = 0;
/// The scopes at the top level make one holder, whatever leads to each of them.
const ALL_SCOPES: FieldId = FieldId::MAX;

#[derive(Clone, Copy, Default)]
struct Sums {
    objects: f64,
    bytes: f64,
    new_bytes: f64,
    /// The index is that in [`Pool::OWNED`].
    outside: [f64; Pool::OWNED.len()],
}

impl std::ops::AddAssign for Sums {
    fn add_assign(&mut self, other: Self) {
        self.objects += other.objects;
        self.bytes += other.bytes;
        self.new_bytes += other.new_bytes;
        self.outside = std::array::from_fn(|pool| self.outside[pool] + other.outside[pool]);
    }
}

#[derive(Clone, Copy, Default)]
struct Branch {
    parent: usize,
    field: FieldId,
    /// A shared holder at the top level has no parent to tell it from others, so this does.
    container: Option<FieldId>,
    class: ClassId,
    depth: u8,
    instances: f64,
    /// These cover only the holder's own objects, until [`Tree::largest`] adds those under it.
    sums: Sums,
    /// If several references lead to the holder, this is the first path that reached it.
    shared_by: Option<PathId>,
    awaits_collector: bool,
}

struct Tree<'a> {
    /// A branch comes after its parent.
    branches: Vec<Branch>,
    steps: FxHashMap<(usize, Link, ClassId), usize>,
    /// This maps the holder of a node and a path in its segment to the holder of that path.
    resolved: FxHashMap<(usize, PathId), usize>,
    /// These are the bytes of each class among the own objects of each holder.
    contents: FxHashMap<(usize, ClassId), f64>,
    paths: &'a Paths,
    names: &'a Names,
}

/// Returns the walk, and for each of the `sampled` nodes the index of its holder in it.
pub(super) fn build(
    nodes: &[Node],
    placements: &Placements,
    paths: &Paths,
    names: &Names,
    sampled: &[Option<NodeId>],
) -> (Walk, Vec<Option<u32>>) {
    let mut tree = Tree {
        branches: vec![Branch::default()],
        steps: FxHashMap::default(),
        resolved: FxHashMap::default(),
        contents: FxHashMap::default(),
        paths,
        names,
    };
    let mut branch_of_node = vec![ROOT as u32; nodes.len()];
    let mut segments: FxHashMap<(PathId, usize), Sums> = FxHashMap::default();
    for &id in &placements.dominators.order[1..] {
        let node = &nodes[id as usize];
        let place = &placements.places[id as usize];
        let dominator = placements.dominators.immediate[id as usize];
        let base = branch_of_node[dominator as usize] as usize;
        let above = tree.resolve(base, place.anchor);
        let has_one_way = place.source().is_some_and(|path| {
            dominator == ROOT_NODE || !place.has_several_fields && tree.resolve(base, path) == above
        });
        let link = if has_one_way {
            Link::of(place.field)
        } else {
            place.link()
        };
        let branch = tree.step(above, link, paths.get(node.path).class);
        if !has_one_way && branch != above && tree.branches[branch].field == place.field {
            tree.branches[branch].shared_by.get_or_insert(node.path);
        }
        branch_of_node[id as usize] = branch as u32;
        let sums = segments.entry((node.path, branch)).or_default();
        sums.objects += f64::from(node.objects);
        sums.bytes += node.bytes as f64;
    }
    tree.add_segments(segments);
    let (walk, indices) = tree.largest();
    let holder_of = |node: &Option<NodeId>| indices[branch_of_node[(*node)? as usize] as usize];
    (walk, sampled.iter().map(holder_of).collect())
}

impl Tree<'_> {
    /// Returns the holder of an object that `link` leads to from an object of the holder `above`.
    fn step(&mut self, above: usize, link: Link, class: ClassId) -> usize {
        let role = self.names.class(class).role;
        let field_role = self.names.field(link.field).role;
        let is_part =
            field_role == FieldRole::Inner || matches!(role, ClassRole::Part | ClassRole::Scope);
        let is_global = field_role == FieldRole::Global;
        let (above, link) = match above {
            _ if role == ClassRole::Module => (ROOT, Link::of(ALL_SCOPES)),
            ROOT if role == ClassRole::Scope => (ROOT, Link::of(ALL_SCOPES)),
            ROOT => (ROOT, link),
            _ if self.branches[above].field == ALL_SCOPES
                && (is_global || link.container.is_some() && !is_part) =>
            {
                return self.step(ROOT, link, class);
            }
            _ if is_part && (!is_global || role == ClassRole::Scope) => return above,
            _ => (above, Link::of(link.field)),
        };
        if let Some(&known) = self.steps.get(&(above, link, class)) {
            return known;
        }
        let branch = self.fold(above, class).unwrap_or_else(|| {
            self.branches.push(Branch {
                parent: above,
                field: link.field,
                container: link.container,
                class,
                depth: self.branches[above].depth + 1,
                ..Branch::default()
            });
            self.branches.len() - 1
        });
        self.steps.insert((above, link, class), branch);
        branch
    }

    fn fold(&self, above: usize, class: ClassId) -> Option<usize> {
        if self.branches[above].depth >= MAX_DEPTH {
            return Some(above);
        }
        let ancestors = std::iter::successors(Some(above), |&at| Some(self.branches[at].parent))
            .take_while(|&at| at != ROOT)
            .take(ANCESTORS_FOR_FOLDING);
        let ancestors = Vec::from_iter(ancestors);
        let classes = Vec::from_iter(ancestors.iter().map(|&at| self.branches[at].class));
        Some(ancestors[period_of(class, &classes, self.names)? - 1])
    }

    /// Returns the holder of the objects at `path`, in a segment whose node is in the holder `base`.
    fn resolve(&mut self, base: usize, path: PathId) -> usize {
        let step = *self.paths.get(path);
        if step.segment == path {
            return base;
        }
        if let Some(&known) = self.resolved.get(&(base, path)) {
            return known;
        }
        let above = self.resolve(base, step.parent);
        let branch = self.step(above, Link::of(step.field), step.class);
        self.resolved.insert((base, path), branch);
        branch
    }

    /// Nodes with one path can have different holders. Each holder then gets its exact total, and
    /// divides it as all of those segments together are divided.
    fn add_segments(&mut self, segments: FxHashMap<(PathId, usize), Sums>) {
        let all = &self.paths.all;
        let members = Groups::new(all.len(), all.iter().map(|path| path.segment));
        let names = self.names;
        let outside = |path: &Path| {
            Pool::OWNED.map(|pool| {
                match path.outside > 0 && names.class(path.class).pool == Some(pool) {
                    true => path.outside as f64,
                    false => 0.0,
                }
            })
        };
        let mut totals = vec![Sums::default(); all.len()];
        for path in all {
            totals[path.segment as usize] += Sums {
                objects: path.objects as f64,
                bytes: path.bytes as f64,
                new_bytes: 0.0,
                outside: outside(path),
            };
        }
        for ((segment, base), sums) in segments {
            let total = totals[segment as usize];
            if total.bytes == 0.0 {
                continue;
            }
            let share_of_objects = sums.objects / total.objects;
            let share_of_bytes = sums.bytes / total.bytes;
            // Dividing a few objects among many paths would take long, and tell nothing.
            if sums.bytes < total.bytes && members.of(segment).len() as f64 > 4.0 * sums.objects {
                let outside = total.outside.map(|bytes| bytes * share_of_bytes);
                self.branches[base].sums += Sums { outside, ..sums };
                continue;
            }
            for &member in members.of(segment) {
                let path = &all[member as usize];
                let at = self.resolve(base, member);
                let branch = &mut self.branches[at];
                let objects = path.objects as f64 * share_of_objects;
                branch.sums += Sums {
                    objects,
                    bytes: path.bytes as f64 * share_of_bytes,
                    new_bytes: path.new_bytes as f64 * share_of_bytes,
                    outside: outside(path).map(|bytes| bytes * share_of_bytes),
                };
                *self.contents.entry((at, path.class)).or_default() +=
                    path.bytes as f64 * share_of_bytes;
                if path.class == branch.class {
                    branch.instances += objects;
                }
                branch.awaits_collector |= self.names.class(path.class).awaits_collector;
            }
        }
    }

    /// Returns the largest holders, and for each branch the index of the nearest one that is kept.
    fn largest(mut self) -> (Walk, Vec<Option<u32>>) {
        for at in (1..self.branches.len()).rev() {
            let Branch { parent, sums, .. } = self.branches[at];
            self.branches[parent].sums += sums;
        }
        let bytes = |at: usize| self.branches[at].sums.bytes.round() as u64;
        let mut order = Vec::from_iter((1..self.branches.len()).filter(|&at| bytes(at) > 0));
        order.sort_unstable_by_key(|&at| (Reverse(bytes(at)), at));
        let mut walk = Walk {
            largest_left_out: order.get(MAX_HOLDERS).map_or(0, |&at| bytes(at)),
            ..Walk::default()
        };
        let mut indices = vec![None; self.branches.len()];
        for &at in order.iter().take(MAX_HOLDERS) {
            let branch = &self.branches[at];
            indices[at] = Some(walk.holders.len() as u32);
            walk.holders
                .push(self.holder(branch, indices[branch.parent]));
        }
        let mut contents = Vec::from_iter(
            self.contents
                .iter()
                .filter(|((at, _), _)| indices[*at].is_some()),
        );
        contents.sort_unstable_by(|a, b| b.1.total_cmp(a.1).then(a.0.cmp(b.0)));
        for (&(at, class), &bytes) in contents {
            let made_of = &mut walk.holders[indices[at].unwrap_or_default() as usize].made_of;
            if made_of.len() < MAX_CLASSES_OF_A_HOLDER && bytes >= 1.0 {
                made_of.push((self.names.class(class).name.clone(), bytes.round() as u64));
            }
        }
        for at in 1..indices.len() {
            indices[at] = indices[at].or(indices[self.branches[at].parent]);
        }
        (walk, indices)
    }

    fn holder(&self, branch: &Branch, parent: Option<u32>) -> Holder {
        let scopes = Field::new(self.names.scopes, FieldRole::Root);
        let (field, shared_by) = match branch.field {
            ALL_SCOPES => (&scopes, None),
            field => (self.names.field(field), branch.shared_by),
        };
        let sums = branch.sums;
        let reached_by = shared_by.filter(|_| parent.is_none());
        let container = branch.container.map(|field| self.names.field(field));
        let mut outside = Vec::from_iter(
            Pool::OWNED
                .into_iter()
                .zip(sums.outside.map(|bytes| bytes.round() as u64)),
        );
        outside.retain(|&(_, bytes)| bytes > 0);
        outside.sort_by_key(|&(_, bytes)| Reverse(bytes));
        Holder {
            outside,
            parent,
            link: match container {
                Some(container) => format!("{} of {}", field.name, container.qualified_name()),
                None => field.name.clone(),
            },
            declared_in: field.declared_in.clone().filter(|_| container.is_none()),
            class: self.names.class(branch.class).name.clone(),
            instances: branch.instances.round() as u64,
            retained: Tally {
                objects: sums.objects.round() as u64,
                bytes: sums.bytes.round() as u64,
                error: Some((sums.new_bytes / sums.bytes) as f32),
            },
            is_named: field.role <= FieldRole::Global || container.is_some(),
            is_shared: shared_by.is_some(),
            is_soft: field.strength == Strength::Soft,
            is_guess: field.is_guess,
            is_unheld: field.strength == Strength::Unseen,
            awaits_collector: branch.awaits_collector,
            reached_by: reached_by.map_or_else(Vec::new, |path| self.chain_to(path)),
            sites: Vec::new(),
            made_of: Vec::new(),
        }
    }

    /// Names the fields from a root to `path`. A long chain loses its middle.
    fn chain_to(&self, path: PathId) -> Vec<String> {
        let mut links = Vec::new();
        for step in self.paths.ancestors(path).map(|at| self.paths.get(at)) {
            let field = self.names.field(step.field);
            let is_part = self.names.class(step.class).role == ClassRole::Part;
            if field.role != FieldRole::Inner && !is_part || step.parent == ROOT_PATH {
                links.push(field.name.clone());
            }
            if field.role <= FieldRole::Global {
                break;
            }
        }
        links.reverse();
        if links.len() > MAX_LINKS_OF_A_CHAIN {
            let middle = 2..links.len() - (MAX_LINKS_OF_A_CHAIN - 3);
            links.splice(middle, ["…".to_owned()]);
        }
        links
    }
}
