//! All output. Text from events, files and servers is escaped here, so that it cannot steer a terminal.

use std::io::{self, Write};
use std::path::Path;
use std::sync::{LazyLock, OnceLock};

use comfy_table::Table;
use indicatif::{HumanCount, MultiProgress};
use log::Level;
use regex::{Captures, Regex};
use serde::Serialize;

/// Controls, line separators, and invisible characters such as those that turn the writing direction.
static UNSAFE: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"[\p{Cc}\p{Cf}\p{Zl}\p{Zp}]").unwrap());

/// Draws on standard error, and only if that is a terminal.
pub static BARS: LazyLock<MultiProgress> = LazyLock::new(MultiProgress::new);

static MUTED: OnceLock<String> = OnceLock::new();

/// The outcome of a command.
pub trait Report: Serialize {
    fn describe(&self, page: &mut Page);

    fn exit_code(&self) -> u8 {
        0
    }
}

#[derive(Default)]
pub struct Page(String);

impl Page {
    pub fn line(&mut self, text: impl AsRef<str>) {
        self.0 += escape(text.as_ref()).trim_end();
        self.0.push('\n');
    }

    pub fn table(&mut self, titles: impl IntoIterator<Item = impl AsRef<str>>, rows: Vec<Vec<String>>) {
        let mut table = Table::new();
        table.load_style(comfy_table::presets::UTF8_FULL_CONDENSED);
        table.set_header(titles.into_iter().map(|title| escape(title.as_ref())));
        table.add_rows(rows.iter().map(|row| row.iter().map(|cell| escape(cell))));
        self.0 += &format!("{table}\n");
    }
}

pub fn escape(text: &str) -> String {
    UNSAFE.replace_all(text, |found: &Captures| found[0].escape_default().to_string()).into_owned()
}

/// Replaces what [`escape`] would with `\uXXXX`, which JSON reads back.
fn escape_json(json: &str) -> String {
    UNSAFE.replace_all(json, |found: &Captures| utf16_escapes(&found[0])).into_owned()
}

pub fn utf16_escapes(text: &str) -> String {
    text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect()
}

pub fn shorten(text: &str, most: usize) -> String {
    text.char_indices().nth(most).map_or_else(|| text.to_owned(), |(end, _)| format!("{}…", &text[..end]))
}

/// Such as `1 row` or `1,200 rows`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", HumanCount(number as u64), if number == 1 { "" } else { "s" })
}

pub fn print(report: &impl Report, as_json: bool) -> u8 {
    let mut page = Page::default();
    if as_json {
        page.0 = escape_json(&serde_json::to_string(report).expect("a report has only text and numbers")) + "\n";
    } else {
        report.describe(&mut page);
    }
    match io::stdout().write_all(page.0.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            log::error!("cannot write the report: {error}");
            2
        }
        _ => report.exit_code(),
    }
}

/// For a folder that will be gone by the time anyone looks.
pub fn mute_warnings_about(folder: &Path) {
    _ = MUTED.set(folder.display().to_string());
}

/// Warnings and errors, unless `RUST_LOG` asks for more.
pub fn start_log() {
    let mut builder = env_logger::Builder::from_env(env_logger::Env::default().default_filter_or("warn"));
    builder.format(|out, record| {
        let text = record.args().to_string();
        let is_muted = record.level() == Level::Warn && MUTED.get().is_some_and(|folder| text.contains(folder));
        // The HTTP library's traces show each request's headers, and so the password.
        if is_muted || record.target().starts_with("ureq") {
            return Ok(());
        }
        let level =
            if record.level() == Level::Warn { "warning".into() } else { record.level().as_str().to_lowercase() };
        let lines: Vec<_> = text.split('\n').map(escape).collect();
        writeln!(out, "{level}: {}", lines.join("\n  "))
    });
    builder.target(env_logger::Target::Pipe(Box::new(AboveBars))).init();
}

struct AboveBars;

impl Write for AboveBars {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        BARS.suspend(|| io::stderr().write(bytes))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
