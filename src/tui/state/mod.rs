//! What the screen shows, and how events change it. Nothing here does I/O itself.

mod commands;
mod holders;
mod input;
mod navigation;
mod playback;
mod requests;
mod sites;
mod threads;

use std::borrow::Cow;
use std::collections::{BTreeSet, VecDeque};
use std::ops::Range;
use std::time::{Duration, Instant};

pub(super) use input::choosable;
pub(super) use playback::{Motion, Playback};
pub(super) use threads::{COUNTS, ThreadList, ThreadRow};

use crate::analysis::{
    Column, Filter, Findings, HeapHistory, HolderColumn, HolderKey, HolderQuery, Query, Row,
    RowKey, SiteMeasure, Sort, Table, Verdict,
};
use crate::archive::{Archive, Stored};
use crate::error::{Error, Result};
use crate::model::{Action, Class, Description, HeapInfo, Message, Request, TICK, printable};

const NOTICE: Duration = Duration::from_secs(5);
const OUTPUT_LINES: usize = 5000;
/// A live target that is silent for this long is stopped, or stuck in a collection.
const SILENCE: Duration = Duration::from_secs(3);

/// Holds what the command line chose.
#[derive(Clone, Default)]
pub(crate) struct Settings {
    pub filter: Filter,
    pub sort: Sort,
    pub heap: Option<String>,
}

pub(super) enum Event {
    Terminal(crossterm::event::Event),
    Message(Stored),
    Output(Vec<String>),
    Suspend,
    /// The time that [`App::wake_at`] asked for has come.
    Time,
}

/// The screen asks for these effects outside itself.
#[derive(Debug, PartialEq)]
pub(super) enum Effect {
    Quit { stop_program: bool },
    Suspend,
    ToggleRecording,
    Request(Request),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum View {
    Classes,
    /// The detail shows the selected row, and belongs to the Classes tab.
    Detail,
    Holders,
    Sites,
    /// The flame graph belongs to the Sites tab.
    Flame,
    Timeline,
    Threads,
    Collections,
    Output,
}

/// An overlay takes the keys in place of the view.
pub(super) enum Overlay {
    Filter {
        text: String,
        hint: Option<String>,
        before: Filter,
    },
    Help {
        scroll: usize,
    },
    Columns {
        selected: usize,
    },
    Confirm(Action),
    Leaving,
}

pub(super) struct Recording {
    pub bytes: u64,
}

/// Records where the last frame put things, for the mouse and for paging.
#[derive(Clone, Default)]
pub(super) struct Geometry {
    /// The lines that the rows of the list are on, and the first row that is shown.
    pub lines: Range<u16>,
    pub first_row: usize,
    /// How far the detail or the help can scroll.
    pub max_scroll: usize,
    pub targets: Vec<(ratatui::layout::Rect, Target)>,
}

#[derive(Clone, Copy)]
pub(super) enum Target {
    Tab(View),
    Column(Column),
    HolderColumn(HolderColumn),
    SiteMeasure(SiteMeasure),
    /// This is a block of the flame graph.
    Block(usize),
    ThreadColumn(usize),
}

pub(super) struct App {
    pub playback: Playback,
    /// This names the heap that is shown. The default is the main one.
    heap_name: Option<String>,
    /// Until the user chooses a heap, the screen goes to the one that has the worst leak.
    leading_heap: Option<u32>,
    pub view: View,
    pub overlay: Option<Overlay>,
    /// The footer shows this line until the next key or the given time.
    pub notice: Option<(String, Option<Instant>)>,

    pub query: Query,
    pub hidden_columns: BTreeSet<Column>,
    selected: RowKey,
    pub detail_scroll: usize,
    pub holder_query: HolderQuery,
    pub holder_filter: Filter,
    /// The default is the first row.
    selected_holder: Option<HolderKey>,
    pub sites: sites::Sites,
    pub survival_by_bytes: bool,
    pub threads: ThreadList,
    /// This is the `seq` of the selected collection. The default is the latest.
    pub collection: Option<u64>,
    /// What a program that we started has written, and how many lines up from its end we are.
    pub output: Option<(VecDeque<String>, usize)>,

    /// [`refresh`](Self::refresh) derives the table from the history and the query.
    pub table: Option<Table>,
    earlier_table: Option<Table>,
    pub findings: Option<Findings>,
    /// Says whether records have come since the table was built. With many classes it cannot be
    /// rebuilt for each record.
    pub is_table_stale: bool,
    pub are_findings_stale: bool,

    pending: Vec<requests::Pending>,
    pub recording: Option<Recording>,
    pub program_runs: bool,
    pub program_status: Option<u8>,
    pub geometry: Geometry,
    pub drawn_at: Option<Instant>,
    /// These are the times of the last message and of the last event.
    heard_at: Option<Instant>,
    now: Option<Instant>,
}

impl App {
    pub(super) fn new(settings: Settings, archive: Archive, live: bool, has_output: bool) -> Self {
        Self {
            playback: Playback::new(archive, live),
            heap_name: settings.heap,
            leading_heap: None,
            view: View::Classes,
            overlay: None,
            notice: None,
            query: Query {
                filter: settings.filter,
                sort: settings.sort,
                ..Query::default()
            },
            hidden_columns: BTreeSet::new(),
            selected: RowKey::Total,
            detail_scroll: 0,
            holder_query: HolderQuery::default(),
            holder_filter: Filter::default(),
            selected_holder: None,
            sites: sites::Sites::default(),
            survival_by_bytes: false,
            threads: ThreadList::default(),
            collection: None,
            output: has_output.then(Default::default),
            table: None,
            earlier_table: None,
            findings: None,
            is_table_stale: false,
            are_findings_stale: false,
            pending: Vec::new(),
            recording: None,
            program_runs: false,
            program_status: None,
            geometry: Geometry::default(),
            drawn_at: None,
            heard_at: None,
            now: None,
        }
    }

    pub(super) fn update(&mut self, event: Event, now: Instant) -> Option<Effect> {
        self.now = Some(now);
        self.notice
            .take_if(|(_, until)| until.is_some_and(|until| until <= now));
        if self.playback.advance(now) {
            self.history_changed();
        }
        match event {
            Event::Terminal(event) => return self.on_input(event, now),
            Event::Suspend => return Some(Effect::Suspend),
            Event::Message(message) => {
                let heap = self.heap_id().ok();
                self.heard_at = Some(now);
                let ends_search = self.ends_search(&message.message);
                self.forget_answered(&message.message);
                self.playback.push(&message);
                if heap != self.heap_id().ok() {
                    self.history_changed();
                } else if self.playback.motion() == Motion::Following {
                    (self.is_table_stale, self.are_findings_stale) = (true, true);
                    if matches!(&message.message, Message::Record(record) if record.walk.is_some())
                    {
                        self.history_changed();
                    }
                    if ends_search && self.view != View::Holders {
                        return self.who_holds(heap?);
                    }
                }
            }
            Event::Output(more) => {
                let (lines, scroll) = self.output.as_mut()?;
                // Someone who has scrolled up is reading, so their lines stay put.
                *scroll += if *scroll > 0 { more.len() } else { 0 };
                lines.extend(more);
                lines.drain(..lines.len().saturating_sub(OUTPUT_LINES));
                *scroll = (*scroll).min(lines.len());
            }
            Event::Time => {}
        }
        None
    }

    /// Returns when the screen next changes with no input.
    pub(super) fn wake_at(&self) -> Option<Instant> {
        let overdue = self
            .heard_at
            .zip(self.now)
            .map(|(heard, now)| (heard + SILENCE).max(now + TICK));
        let notice_ends = self.notice.as_ref().and_then(|notice| notice.1);
        [
            self.playback.due(),
            overdue.filter(|_| self.target_runs()),
            notice_ends,
        ]
        .into_iter()
        .flatten()
        .min()
    }

    /// Returns for how long a live target has sent nothing, if that is too long.
    pub(super) fn silence(&self) -> Option<Duration> {
        Some(self.now?.duration_since(self.heard_at?))
            .filter(|&silence| silence >= SILENCE && self.playback.is_live())
    }

    pub(super) fn tell(&mut self, notice: impl AsRef<str>) {
        self.notice = Some((
            printable(notice.as_ref()).into(),
            self.now.map(|now| now + NOTICE),
        ));
    }

    /// A failure stays until a key shows that someone has been there to see it.
    pub(super) fn warn(&mut self, error: &Error) {
        self.notice = Some((error.cause().into(), None));
    }

    fn history_changed(&mut self) {
        (self.table, self.earlier_table, self.findings) = (None, None, None);
    }

    fn query_changed(&mut self) {
        self.earlier_table = self.table.take();
    }

    /// Builds the table and the verdict if they are missing. This is put off until a frame or a key
    /// needs them.
    pub(super) fn refresh(&mut self) {
        if self.table.is_none() {
            let earlier = self.earlier_table.take();
            self.table = self
                .heap()
                .map(|heap| Table::of(heap, &self.query).after(earlier));
        }
        if self.findings.is_none() {
            self.renew_findings();
        }
    }

    pub(super) fn renew_table(&mut self) {
        self.table = self.heap().map(|heap| Table::of(heap, &self.query));
        (self.earlier_table, self.is_table_stale) = (None, false);
        // The next picture needs it, and this is where the time for that is counted.
        if let Some(((table, heap), row)) = self
            .table
            .as_ref()
            .zip(self.heap())
            .zip(self.selected_row())
        {
            table.histograms(heap, &row);
        }
    }

    pub(super) fn renew_findings(&mut self) {
        // Until a heap is chosen, the verdict is on all of them.
        self.findings = self.heap().map(|heap| match self.heap_name {
            Some(_) => Findings::of(heap),
            None => Findings::of_target(self.playback.shown(), heap),
        });
        self.are_findings_stale = false;
        // Someone who has selected a row is reading it.
        let is_idle = self.selected == RowKey::Total && self.selected_holder.is_none();
        if is_idle
            && self
                .holder_findings()
                .first()
                .is_some_and(|first| first.verdict == Verdict::Leaking)
        {
            self.go_to_heap_of_first_finding();
        }
    }

    /// Returns the heap that is shown, or why there is none.
    pub(super) fn heap_id(&self) -> Result<u32> {
        let description = &self.playback.present().description;
        match self
            .leading_heap
            .filter(|&id| self.heap_name.is_none() && description.heap(id).is_some())
        {
            Some(id) => Ok(id),
            None => description.choose_heap(self.heap_name.as_deref()),
        }
    }

    /// Returns the description of the process that is shown.
    pub(super) fn target(&self) -> Cow<'_, Description> {
        self.playback
            .present()
            .description
            .of_heap(self.heap_id().unwrap_or(0))
    }

    fn go_to_heap_of_first_finding(&mut self) {
        let heaps = self
            .holder_findings()
            .first()
            .map_or(&[][..], |first| &first.heaps);
        let is_shown = heaps
            .iter()
            .any(|heap| self.heap_id().ok() == Some(heap.id));
        let Some(id) = heaps.first().map(|heap| heap.id).filter(|_| !is_shown) else {
            return;
        };
        self.leading_heap = Some(id);
        self.heap_changed();
        self.refresh();
    }

    /// Class ids mean something else in another heap.
    fn heap_changed(&mut self) {
        (self.selected, self.query.baseline) = (RowKey::Total, None);
        self.query.opened.clear();
        self.history_changed();
    }

    pub(super) fn heap_info(&self) -> Option<&HeapInfo> {
        self.playback
            .present()
            .description
            .heap(self.heap_id().ok()?)
    }

    pub(super) fn heap(&self) -> Option<&HeapHistory> {
        self.playback.shown().heap(self.heap_id().ok()?)
    }

    pub(super) fn row(&self, index: usize) -> Option<Row> {
        self.table.as_ref()?.row(self.heap()?, index)
    }

    /// The total stands in while the selected row is filtered out or does not exist yet.
    pub(super) fn selected_index(&self) -> usize {
        let shown = self.table.as_ref().zip(self.heap());
        shown
            .and_then(|(table, heap)| table.index_of(heap, &self.selected))
            .unwrap_or(0)
    }

    pub(super) fn selected_row(&self) -> Option<Row> {
        self.row(self.selected_index())
    }

    /// Returns `None` for a row of several classes.
    pub(super) fn selected_class(&self) -> Option<&Class> {
        let RowKey::Class(id) = self.selected_row()?.key else {
            return None;
        };
        self.heap()?.state.class(id).map(|class| &**class)
    }

    /// Returns the columns that are present and not hidden.
    pub(super) fn columns(&self) -> Vec<Column> {
        let Some(table) = &self.table else {
            return Vec::new();
        };
        let shown =
            |column: &Column| !self.hidden_columns.contains(column) || *column == table.sort.column;
        table.columns.iter().copied().filter(shown).collect()
    }

    pub(super) fn tabs(&self) -> Vec<View> {
        let tabs = [
            View::Classes,
            View::Holders,
            View::Sites,
            View::Timeline,
            View::Threads,
            View::Collections,
        ];
        tabs.into_iter()
            .filter(|&tab| tab != View::Holders || self.has_walks())
            .filter(|&tab| tab != View::Sites || self.has_sites())
            .chain(self.output.as_ref().map(|_| View::Output))
            .collect()
    }

    /// Returns the tab that the view belongs to.
    pub(super) fn tab(&self) -> View {
        match self.view {
            View::Detail => View::Classes,
            View::Flame => View::Sites,
            view => view,
        }
    }
}
