//! Reads what stands above the data in a file of separated fields: title lines and a header.

use flume_clickhouse_core::config::{Format, Input, Source};
use flume_clickhouse_core::map::field_order;
use flume_clickhouse_core::parse::delimited::Splitter;
use flume_clickhouse_core::parse::{decode, trim_line};
use flume_clickhouse_core::schema::Schema;

use crate::Result;

/// The usual separators, by the names that `fieldSeparator` takes.
pub const SEPARATORS: [(&str, &str); 4] = [("tab", "\t"), ("comma", ","), ("semicolon", ";"), ("pipe", "|")];

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum HeaderMode {
    /// A line that names the table's columns is the header
    Auto,
    /// The first line gives the order of the fields
    Use,
    /// The first line is left out, and the sink's order applies
    Skip,
    /// The sink's order applies, as in an agent
    None,
}

pub struct Header {
    /// Which of the first records it is.
    pub index: usize,
    /// `None` if the sink's own order applies.
    pub columns: Option<Vec<String>>,
}

/// The names that a header can be known by.
#[derive(Default)]
pub struct Expected {
    /// The sink's own order of fields.
    order: Vec<String>,
    /// Every field that a column takes.
    taken: Vec<String>,
    computed: Vec<String>,
}

impl Expected {
    pub fn new(input: &Input, schema: Option<&Schema>) -> Self {
        let order = schema.map_or(input.columns.clone().unwrap_or_default(), |schema| field_order(input, schema));
        let fields = schema.iter().flat_map(|schema| &schema.columns).filter_map(|column| {
            match input.rules.get(column.name()).and_then(|rule| rule.source.as_ref()) {
                None => Some(column.name().to_owned()),
                Some(Source::Field(path)) => Some(path.clone()),
                Some(_) => None,
            }
        });
        let taken = order.iter().filter(|name| *name != "-").cloned().chain(fields).collect();
        Expected { order, taken, computed: schema.map_or(Vec::new(), |schema| schema.computed.clone()) }
    }

    /// `records` are the first of the file that are not blank.
    pub fn find_header(&self, mode: HeaderMode, input: &Input, records: &[&[u8]]) -> Result<Option<Header>> {
        let rows: Vec<_> = records.iter().map(|record| cells(input, record)).collect();
        let first = rows.iter().position(|row| filled(row) > 0);
        let index = match mode {
            HeaderMode::None => None,
            HeaderMode::Skip => return Ok(first.map(|index| Header { index, columns: None })),
            HeaderMode::Use => first,
            HeaderMode::Auto => self.header_among(&rows),
        };
        let Some(index) = index else {
            return if mode == HeaderMode::Auto {
                self.check_separator(input, records).map(|()| None)
            } else {
                Ok(None)
            };
        };
        let titles = &rows[index];
        let own = |title: &String| if title.is_empty() { "-".into() } else { title.clone() };
        let names: Vec<_> = titles.iter().map(|title| self.field_for(title).unwrap_or_else(|| own(title))).collect();
        if names.len() == self.order.len() && names.iter().zip(&self.order).all(|(a, b)| a == b || b == "-") {
            return Ok(Some(Header { index, columns: None }));
        }
        let is_unknown = |name: &&String| *name != "-" && !self.taken.contains(name) && !self.computed.contains(name);
        let unfilled = self.order.iter().find(|name| *name != "-" && !names.contains(name));
        if let (HeaderMode::Auto, Some(unknown), Some(unfilled)) = (mode, names.iter().find(is_unknown), unfilled) {
            return Err(format!(
                "its header has {unknown:?}, which no column takes, and lacks {unfilled:?}; \
                 --header use goes by the names all the same, and --header skip by the sink's order, {}",
                self.order.join(",")
            ));
        }
        Ok(Some(Header { index, columns: Some(names) }))
    }

    fn header_among(&self, rows: &[Vec<String>]) -> Option<usize> {
        let index = rows.iter().position(|row| {
            let mut named: Vec<_> = row.iter().filter_map(|title| self.field_for(title)).collect();
            named.sort();
            named.dedup();
            let needed = filled(row).min(self.order.len());
            !named.is_empty() && named.len() >= self.order.len().min(2) && named.len() * 2 >= needed
        })?;
        rows[..index].iter().all(|row| is_title(row, &rows[index])).then_some(index)
    }

    fn check_separator(&self, input: &Input, records: &[&[u8]]) -> Result<()> {
        for (name, separator) in SEPARATORS {
            let other = Input { separator: separator.into(), ..input.clone() };
            let rows: Vec<_> = records.iter().map(|record| cells(&other, record)).collect();
            if self.header_among(&rows).is_some() {
                return Err(format!("its header is separated by {separator:?}; add --set fieldSeparator={name}"));
            }
        }
        Ok(())
    }

    fn field_for(&self, title: &str) -> Option<String> {
        let exact = self.taken.iter().find(|name| *name == title);
        let folded = Some(fold(title)).filter(|folded| !folded.is_empty());
        exact.or_else(|| self.taken.iter().find(|name| Some(fold(name)) == folded)).cloned()
    }
}

/// `User ID` is a title for `user_id`.
fn fold(name: &str) -> String {
    underscored(name).to_lowercase()
}

/// The words of a name, joined by underscores.
pub fn underscored(name: &str) -> String {
    let words = name.split(|character: char| !character.is_alphanumeric() && character != '_');
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

pub fn filled(row: &[String]) -> usize {
    row.iter().filter(|cell| !cell.is_empty()).count()
}

/// Whether a line above the header is too narrow to be data, or is a comment.
pub fn is_title(row: &[String], header: &[String]) -> bool {
    filled(row) < filled(header) && filled(row) <= 2 || row.first().is_some_and(|cell| cell.starts_with('#'))
}

/// The trimmed fields of a record. One that cannot be split is a single field.
pub fn cells(input: &Input, record: &[u8]) -> Vec<String> {
    let text = decode(record, input.charset).unwrap_or(record.into());
    let (text, mut fields, mut scratch) = (trim_line(&text), Vec::new(), Vec::new());
    let cell = |bytes: &[u8]| String::from_utf8_lossy(bytes).trim().to_owned();
    if Splitter::new(input.format, &input.separator, input.format != Format::Csv).split(text, &mut fields).is_err() {
        return vec![cell(text)];
    }
    fields.iter().map(|field| cell(field.value(text).plain(&mut scratch).unwrap_or_default())).collect()
}
