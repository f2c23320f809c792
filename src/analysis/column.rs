//! The columns of the class table. This one list drives the header, sorting and the filter's fields.

use super::Figures;
use crate::model::Measure;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Column {
    Class,
    Live,
    Objects,
    Change,
    Rate,
    Allocated,
    Freed,
    New,
    Old,
    Promoted,
    Average,
    OverAllocated,
    Generations,
    Trend,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Unit {
    Name,
    Bytes,
    Change,
    Count,
}

pub(crate) struct Spec {
    pub column: Column,
    /// `--sort` and the filter use this name.
    pub name: &'static str,
    pub title: &'static str,
    pub meaning: &'static str,
    pub unit: Unit,
    /// The column has the accuracy of this measure.
    pub measure: Measure,
    /// On a narrow terminal, the column with the highest rank is dropped first.
    pub rank: u8,
}

macro_rules! columns {
    ($($column:ident $name:literal $title:literal $unit:ident $measure:ident $rank:literal $meaning:literal)*) => {
        [$(Spec {
            column: Column::$column,
            name: $name,
            title: $title,
            meaning: $meaning,
            unit: Unit::$unit,
            measure: Measure::$measure,
            rank: $rank,
        }),*]
    };
}

/// The entries are in the order of [`Column`].
static SPECS: [Spec; 14] = columns! {
    Class         "class"       "CLASS"     Name   Live           0 "the name"
    Live          "live"        "LIVE"      Bytes  Live           1 "bytes left after the collection"
    Objects       "objects"     "OBJECTS"   Count  Live           5 "objects left after it"
    Change        "change"      "Δ LIVE"    Change Live           3 "since the last one, or the baseline"
    Rate          "rate"        "ALLOC/s"   Bytes  Allocated      6 "bytes allocated a second, of late"
    Allocated     "allocated"   "ALLOCATED" Bytes  Allocated      7 "bytes ever allocated"
    Freed         "freed"       "FREED"     Bytes  Freed          8 "bytes ever freed"
    New           "new"         "NEW"       Bytes  Spaces        10 "live bytes in the new space"
    Old           "old"         "OLD"       Bytes  Spaces         9 "live bytes in the old space"
    Promoted      "promoted"    "PROMOTED"  Bytes  Spaces        11 "bytes ever moved to the old space"
    Average       "average"     "AVERAGE"   Bytes  Live          12 "mean live bytes after major collections"
    OverAllocated "spare"       "SPARE"     Bytes  OverAllocated 11 "over-allocated: capacity held, not used"
    Generations   "generations" "GENS"      Count  Generations    4 "collections that live objects were born in"
    Trend         "trend"       "TREND"     Change Live           2 "live bytes over the whole history"
};

impl Column {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        SPECS.iter().map(|spec| spec.column)
    }

    pub(crate) fn spec(self) -> &'static Spec {
        &SPECS[self as usize]
    }

    /// Finds a column by its name, or by a start of its name or title that no other column has.
    pub(crate) fn named(name: &str) -> Result<Self, String> {
        let name = name.to_lowercase();
        let mut starting = SPECS.iter().filter(|spec| spec.name.starts_with(&name));
        let only = starting.next().filter(|_| starting.next().is_none());
        let titled = || {
            SPECS
                .iter()
                .find(|spec| spec.title.eq_ignore_ascii_case(&name))
        };
        only.or_else(titled).map(|spec| spec.column).ok_or_else(|| {
            let names: Vec<&str> = SPECS.iter().map(|spec| spec.name).collect();
            format!("the columns are {}", names.join(", "))
        })
    }

    /// Returns `None` where the measure is absent, and for the name column.
    pub(crate) fn value(self, figures: &Figures) -> Option<i128> {
        match self {
            Self::Class => None,
            Self::Live => figures.live.map(|live| live.bytes.into()),
            Self::Objects => figures.live.map(|live| live.objects.into()),
            Self::Change => figures.change.map(i128::from),
            Self::Rate => figures.rate.map(i128::from),
            Self::Allocated => figures.allocated.map(i128::from),
            Self::Freed => figures.freed.map(i128::from),
            Self::New => figures.new.map(i128::from),
            Self::Old => figures.old.map(i128::from),
            Self::Promoted => figures.promoted.map(i128::from),
            Self::Average => figures.average.map(i128::from),
            Self::OverAllocated => figures.over_allocated.map(i128::from),
            Self::Generations => figures.generations.map(i128::from),
            Self::Trend => figures.growth.map(i128::from),
        }
    }
}
