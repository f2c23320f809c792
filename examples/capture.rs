//! Runs the release build in a terminal emulator until it names a leak, and prints the screen as SVG:
//! `cargo build --release && cargo run -r --example capture -- PID > assets/screen.svg`.

use std::error::Error;
use std::fmt::Write as _;
use std::io::{Read, Write};

use portable_pty::{CommandBuilder, PtySize, native_pty_system};
use vt100::{Cell, Color, Screen};

const SIZE: PtySize = PtySize {
    cols: 120,
    rows: 30,
    pixel_width: 0,
    pixel_height: 0,
};
const CELL: (u16, u16) = (9, 18);
const INK: &str = "#d4d4d4";
const PAPER: &str = "#161616";

fn main() -> Result<(), Box<dyn Error>> {
    let pty = native_pty_system().openpty(SIZE)?;
    let mut command = CommandBuilder::new(concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/target/release/heaptop"
    ));
    command.args(std::env::args_os().skip(1));
    command.env_remove("NO_COLOR");
    let mut child = pty.slave.spawn_command(command)?;
    drop(pty.slave);
    let mut output = pty.master.try_clone_reader()?;
    let mut keyboard = pty.master.take_writer()?;
    let mut emulator = vt100::Parser::new(SIZE.rows.try_into()?, SIZE.cols.try_into()?, 0);
    let mut bytes = [0; 1 << 16];
    while !emulator.screen().contents().contains(" is leaking") {
        match output.read(&mut bytes)? {
            0 => return Err("heaptop has ended".into()),
            count => emulator.process(&bytes[..count]),
        }
    }
    // The last picture is whole just before the terminal is given back.
    let mut rest = Vec::new();
    keyboard.write_all(b"q")?;
    output.read_to_end(&mut rest)?;
    let leaving = rest.windows(8).position(|bytes| bytes == b"\x1b[?1049l");
    emulator.process(&rest[..leaving.ok_or("heaptop kept the terminal")?]);
    print!("{}", svg(emulator.screen())?);
    child.wait()?;
    Ok(())
}

fn svg(screen: &Screen) -> Result<String, std::fmt::Error> {
    let width = SIZE.cols * CELL.0;
    let height = SIZE.rows * CELL.1;
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='-8 -8 {} {}' font-size='15' \
         font-family='DejaVu Sans Mono, Menlo, Consolas, monospace'>\n\
         <rect x='-8' y='-8' width='100%' height='100%' rx='6' fill='{PAPER}'/>\n",
        width + 16,
        height + 16,
    );
    for row in 0..SIZE.rows {
        let cells: Vec<(u16, &Cell)> = (0..SIZE.cols)
            .filter_map(|at| Some((at, screen.cell(row, at)?)))
            .collect();
        let look = |cell: &Cell| (cell.fgcolor(), cell.bold(), cell.inverse(), eighths(cell));
        for run in cells.chunk_by(|a, b| look(a.1) == look(b.1)) {
            let (colour, bold, inverse, block) = look(run[0].1);
            let bottom = (row + 1) * CELL.1;
            let ink = css(colour);
            if let Some(eighths) = block.or(inverse.then_some(8)) {
                let x = run[0].0 * CELL.0;
                let width = run.len() as u16 * CELL.0;
                let height = eighths * CELL.1 / 8;
                let y = bottom - height;
                writeln!(
                    svg,
                    "<rect x='{x}' y='{y}' width='{width}' height='{height}' fill='{ink}' shape-rendering='crispEdges'/>"
                )?;
            }
            // Each word is given its place and width, so that any font lines up.
            let blank =
                |(_, cell): &(u16, &Cell)| block.is_some() || cell.contents().trim().is_empty();
            let fill = if inverse { PAPER } else { &ink };
            let weight = if bold { " font-weight='bold'" } else { "" };
            for word in run.split(blank).filter(|word| !word.is_empty()) {
                let text: String = word.iter().map(|(_, cell)| cell.contents()).collect();
                let text = text.replace('&', "&amp;").replace('<', "&lt;");
                let x = word[0].0 * CELL.0;
                let y = bottom - 4;
                let width = word.len() as u16 * CELL.0;
                writeln!(
                    svg,
                    "<text x='{x}' y='{y}' textLength='{width}' fill='{fill}'{weight}>{text}</text>"
                )?;
            }
        }
    }
    Ok(svg + "</svg>\n")
}

/// The height of a block character.
fn eighths(cell: &Cell) -> Option<u16> {
    cell.contents()
        .chars()
        .next()
        .filter(|c| ('▁'..='█').contains(c))
        .map(|glyph| glyph as u16 - 0x2580)
}

/// In xterm's palette of 256.
fn css(colour: Color) -> String {
    let level = |step: u8| if step == 0 { 0 } else { 55 + 40 * step };
    let [red, green, blue] = match colour {
        Color::Idx(grey @ 232..) => [8 + 10 * (grey - 232); 3],
        Color::Idx(cube @ 16..) => [36, 6, 1].map(|place| level((cube - 16) / place % 6)),
        _ => return INK.into(),
    };
    format!("#{red:02x}{green:02x}{blue:02x}")
}
