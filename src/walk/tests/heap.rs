//! A small heap in memory, with a collector that moves objects in the middle of a walk.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::walk::{
    Address, CHUNK_BYTES, Changes, Class, ClassId, ClassRole, Failure, Fate, Field, FieldId,
    FieldRole, Names, Object, Reader, Reference, Slot, Stop, Strength,
};

/// The chunks below this one are young.
const FIRST_OLD_CHUNK: u64 = 4;
const REFERENCES_IN_A_PART: usize = 3;

#[derive(Clone)]
pub(super) struct Item {
    pub class: ClassId,
    pub bytes: u64,
    /// Each reference is a field and the index of an item.
    pub references: Vec<(FieldId, usize)>,
    address: Address,
}

#[derive(Default)]
pub(super) struct Heap {
    pub names: Names,
    pub items: Vec<Item>,
    pub roots: Vec<(FieldId, usize)>,
    pub samples: Vec<usize>,
    /// Each collection comes after this many more reads. The last in the list comes first.
    pub collections: Vec<u32>,
    /// Says whether the collector only pauses the program, as it does to end a concurrent marking.
    pub only_pauses: bool,
    /// Says whether a collection leaves the new places of the old objects that it moves.
    pub forgets_moves: bool,
    by_address: BTreeMap<Address, usize>,
    changes: Option<Changes>,
    moved: BTreeMap<Address, Address>,
    epoch: u64,
}

impl Heap {
    pub(super) fn class(&mut self, name: &str, role: ClassRole) -> ClassId {
        self.names.add_class(Class::new(name, role))
    }

    pub(super) fn field(&mut self, name: &str, role: FieldRole, strength: Strength) -> FieldId {
        self.names.add_field(Field {
            strength,
            ..Field::new(name, role)
        })
    }

    pub(super) fn add(&mut self, class: ClassId, bytes: u64, is_young: bool) -> usize {
        let index = self.items.len();
        let address = self.place(index, is_young);
        self.by_address.insert(address, index);
        self.items.push(Item {
            class,
            bytes,
            references: Vec::new(),
            address,
        });
        index
    }

    /// Each collection uses other chunks. Items are spread over two chunks of each kind.
    fn place(&self, index: usize, is_young: bool) -> Address {
        let chunk = if is_young {
            self.epoch % 2 * 2
        } else {
            FIRST_OLD_CHUNK + self.epoch * 2
        };
        (chunk + index as u64 % 2) * CHUNK_BYTES + index as u64 * 8
    }

    /// Promotes a third of the young items, moves the rest, and empties one old chunk.
    fn collect(&mut self) {
        if self.only_pauses {
            self.changes = Some(Changes::default());
            return;
        }
        let emptied = FIRST_OLD_CHUNK + self.epoch;
        self.epoch += 1;
        self.moved.clear();
        self.by_address.clear();
        for index in 0..self.items.len() {
            let was = self.items[index].address;
            let now = match was / CHUNK_BYTES {
                ..FIRST_OLD_CHUNK => {
                    self.place(index, !(index as u64 + self.epoch).is_multiple_of(3))
                }
                chunk if chunk == emptied => self.place(index, false),
                _ => was,
            };
            self.moved.insert(was, now);
            self.by_address.insert(now, index);
            self.items[index].address = now;
        }
        let range = emptied * CHUNK_BYTES..(emptied + 1) * CHUNK_BYTES;
        self.changes = Some(Changes {
            has_collected: true,
            emptied: vec![range],
        });
    }

    fn read(&mut self) -> Result<(), Stop> {
        if self.changes.is_none() {
            match self.collections.last_mut() {
                Some(0) => {
                    self.collections.pop();
                    self.collect();
                }
                Some(reads) => *reads -= 1,
                None => {}
            }
        }
        self.changes
            .as_ref()
            .map_or(Ok(()), |_| Err(Stop::Collected))
    }

    fn reference(&self, position: usize, (field, target): (FieldId, usize)) -> Reference {
        Reference {
            target: self.items[target].address,
            field,
            position: position as u64,
        }
    }
}

impl Reader for Heap {
    fn names(&self) -> &Names {
        &self.names
    }

    fn refresh(&mut self) -> Result<Changes, Failure> {
        Ok(self.changes.take().unwrap_or_default())
    }

    fn used_bytes(&self) -> u64 {
        0
    }

    fn is_young(&self, range: Range<Address>) -> bool {
        range.start < FIRST_OLD_CHUNK * CHUNK_BYTES
    }

    fn roots(&mut self) -> Result<Vec<Reference>, Stop> {
        self.read()?;
        Ok(self
            .roots
            .iter()
            .map(|&root| self.reference(0, root))
            .collect())
    }

    fn samples(&mut self) -> Result<Vec<Option<Address>>, Stop> {
        self.read()?;
        Ok(self
            .samples
            .iter()
            .map(|&index| Some(self.items[index].address))
            .collect())
    }

    fn prefetch(&mut self, _: impl Iterator<Item = Address>, _: bool) -> Result<(), Stop> {
        self.read()
    }

    fn scan(
        &mut self,
        object: Address,
        part: u32,
        references: &mut Vec<Reference>,
    ) -> Result<Option<Object>, Stop> {
        self.read()?;
        let item = &self.items[self.by_address[&object]];
        let first = part as usize * REFERENCES_IN_A_PART;
        let all = item.references.iter().enumerate();
        for (position, &reference) in all.skip(first).take(REFERENCES_IN_A_PART) {
            references.push(self.reference(position, reference));
        }
        Ok(Some(Object {
            outside: 0,
            class: item.class,
            bytes: item.bytes,
            has_more: item.references.len() > first + REFERENCES_IN_A_PART,
        }))
    }

    fn reread(&mut self, slots: &[Slot]) -> Result<Vec<Option<Address>>, Stop> {
        self.read()?;
        let target = |slot: &Slot| {
            let item = &self.items[self.by_address[&slot.object]];
            Some(self.items[item.references[slot.position as usize].1].address)
        };
        Ok(slots.iter().map(target).collect())
    }

    fn fates(&mut self, objects: &[Address]) -> Result<Vec<Fate>, Stop> {
        let fate = |object| match self.moved.get(object) {
            Some(&now) if !self.forgets_moves => Fate::Moved(now),
            _ => Fate::Unknown,
        };
        Ok(objects.iter().map(fate).collect())
    }
}
