//! The key bindings. This one table drives dispatch, the footer and the help.

use crossterm::event::KeyCode::{self, Char};
use crossterm::event::{KeyEvent, KeyModifiers};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Command {
    /// Moves by rows, by pages, or to an end. A negative number moves up.
    Move(Stride, isize),
    Open(bool),
    Detail,
    Back,
    NextView(isize),
    NextHeap,
    NextSuspect,
    Filter,
    SortBy(isize),
    Invert,
    Flame,
    SurvivalByBytes,
    Packages,
    Columns,
    Baseline,
    Zero,
    Pause,
    /// Steps through past collections. A negative number steps back.
    Step(Stride, isize),
    Speed(i8),
    Record,
    Census,
    Collect,
    Sites,
    Holders,
    Help,
    Suspend,
    Quit,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stride {
    One,
    Page,
    End,
}

#[derive(Clone, Copy)]
enum Key {
    Plain(KeyCode),
    Control(char),
}

pub(super) struct Binding {
    keys: &'static [(Key, Command)],
    pub label: &'static str,
    /// The footer shows this word for the key, if it lists the key.
    pub brief: &'static str,
    pub help: &'static str,
}

impl Binding {
    pub(super) fn command(&self) -> Command {
        self.keys[0].1
    }
}

const fn key(character: char) -> Key {
    Key::Plain(Char(character))
}

const fn bind(
    label: &'static str,
    brief: &'static str,
    help: &'static str,
    keys: &'static [(Key, Command)],
) -> Binding {
    Binding {
        keys,
        label,
        brief,
        help,
    }
}

/// Footer entries that don't fit are dropped from the end, sparing help and quit.
#[rustfmt::skip]
pub(super) static BINDINGS: &[Binding] = {
    use {Command::*, Key::*, KeyCode as K, Stride::*};
    &[
        bind("↑ ↓ j k", "", "move", &[
            (Plain(K::Up), Move(One, -1)), (key('k'), Move(One, -1)),
            (Plain(K::Down), Move(One, 1)), (key('j'), Move(One, 1)),
        ]),
        bind("PgUp PgDn", "", "move a page", &[(Plain(K::PageUp), Move(Page, -1)), (Plain(K::PageDown), Move(Page, 1))]),
        bind("Home End", "", "first, last (also g G)", &[
            (Plain(K::Home), Move(End, -1)), (key('g'), Move(End, -1)),
            (Plain(K::End), Move(End, 1)), (key('G'), Move(End, 1)),
        ]),
        bind("Esc", "back", "cancel; back; clear filter", &[(Plain(K::Esc), Back)]),
        bind("/", "filter", "filter as you type", &[(key('/'), Filter)]),
        bind("< >", "sort", "sort by another column", &[(key('<'), SortBy(-1)), (key('>'), SortBy(1))]),
        bind("I", "turn", "invert the order or graph", &[(key('I'), Invert)]),
        bind("Enter", "detail", "detail of the class", &[(Plain(K::Enter), Detail)]),
        bind("w", "who holds", "who holds these? walk now", &[(key('w'), Holders)]),
        bind("f", "flame graph", "flame graph of the lines", &[(key('f'), Flame)]),
        bind("S", "sites", "allocation sites on or off", &[(key('S'), Sites)]),
        bind("z", "zero", "zero a count of a thread", &[(key('z'), Zero)]),
        bind("space", "pause", "pause, resume or play", &[(key(' '), Pause)]),
        bind("r", "record", "start or stop recording", &[(key('r'), Record)]),
        bind("[ ]", "step", "step through collections", &[(key('['), Step(One, -1)), (key(']'), Step(One, 1))]),
        bind("{ } ( )", "", "jump a tenth; to an end", &[
            (key('{'), Step(Page, -1)), (key('}'), Step(Page, 1)),
            (key('('), Step(End, -1)), (key(')'), Step(End, 1)),
        ]),
        bind("- +", "speed", "replay slower, faster", &[(key('-'), Speed(-1)), (key('+'), Speed(1)), (key('='), Speed(1))]),
        bind("b", "baseline", "set or clear the baseline", &[(key('b'), Baseline)]),
        bind("Tab", "view", "next view (Shift-Tab: back)", &[(Plain(K::Tab), NextView(1)), (Plain(K::BackTab), NextView(-1))]),
        bind("s", "suspect", "go to the next suspect", &[(key('s'), NextSuspect)]),
        bind("p", "packages", "group by package", &[(key('p'), Packages)]),
        bind("→ ← l h", "", "open, close a group or class", &[
            (Plain(K::Right), Open(true)), (key('l'), Open(true)),
            (Plain(K::Left), Open(false)), (key('h'), Open(false)),
        ]),
        bind("c", "columns", "choose the columns", &[(key('c'), Columns)]),
        bind("B", "", "survival by bytes or objects", &[(key('B'), SurvivalByBytes)]),
        bind("H", "heap", "next heap", &[(key('H'), NextHeap)]),
        bind("C", "census", "census (asks first)", &[(key('C'), Census)]),
        bind("M", "collect", "major collection (asks first)", &[(key('M'), Collect)]),
        bind("Ctrl-Z", "", "suspend", &[(Control('z'), Suspend)]),
        bind("?", "help", "this help", &[(key('?'), Help), (Plain(K::F(1)), Help)]),
        bind("q", "quit", "quit (also Ctrl-C)", &[(key('q'), Quit), (Control('c'), Quit)]),
    ]
};

pub(super) fn command_for(pressed: KeyEvent) -> Option<Command> {
    let control = pressed.modifiers.contains(KeyModifiers::CONTROL);
    let is_pressed = |key: Key| match key {
        Key::Plain(code) => !control && pressed.code == code,
        Key::Control(character) => control && pressed.code == Char(character),
    };
    let mut keys = BINDINGS.iter().flat_map(|binding| binding.keys);
    keys.find(|(key, _)| is_pressed(*key))
        .map(|&(_, command)| command)
}

impl Stride {
    /// Returns where a move from `from` ends, in a list of `length` rows that shows `page` at a
    /// time.
    pub(super) fn apply(self, from: usize, direction: isize, page: usize, length: usize) -> usize {
        let rows = match self {
            Self::One => 1,
            Self::Page => page.max(1),
            Self::End => length,
        };
        from.saturating_add_signed(direction * rows as isize)
            .min(length.saturating_sub(1))
    }
}
