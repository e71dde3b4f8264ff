//! Maps fields that are known by their place.

use super::Rows;
use super::check::is_skip_marker;
use super::fields::Fields;
use super::row::RowMapper;
use crate::config::Input;
use crate::event::{Event, Rejection};
use crate::parse::delimited::{Field, Splitter};
use crate::parse::{Kind, Value};

pub(super) struct Positional {
    splitter: Splitter,
    /// The order in force, then those from before the table was altered, which events may still have.
    orders: Vec<Order>,
    allow_missing: bool,
    found: Vec<Field>,
}

struct Order {
    names: Vec<String>,
    /// `None` where a field is skipped.
    fields: Vec<Option<usize>>,
}

impl Positional {
    pub fn new(input: &Input, order: &[String], earlier: &[Vec<String>], fields: &mut Fields) -> Self {
        let orders = [order].into_iter().chain(earlier.iter().map(Vec::as_slice)).map(|names| Order {
            names: names.to_vec(),
            fields: names.iter().map(|name| (!is_skip_marker(name)).then(|| fields.pinned(name, false))).collect(),
        });
        Positional {
            splitter: Splitter::new(input.format, &input.separator, input.multiline.is_some()),
            orders: orders.collect(),
            allow_missing: input.allow_missing_fields,
            found: Vec::new(),
        }
    }

    #[inline]
    pub fn map(&mut self, event: &Event, row: &mut RowMapper, rows: &mut impl Rows) -> Result<(), Rejection> {
        let mut rest = event.body;
        while !rest.is_empty() {
            let record = rest;
            rest = &rest[self.splitter.split(record, &mut self.found).map_err(Rejection::new)?..];
            let values = self.found.iter().map(|field| field.value(record));
            if values.clone().all(is_blank) {
                continue;
            }
            let order =
                self.orders.iter().find(|order| order.names.len() == self.found.len()).unwrap_or(&self.orders[0]);
            let (found, expected) = (self.found.len(), order.names.len());
            if found < expected && !self.allow_missing || !values.clone().skip(expected).all(is_blank) {
                return Err(order.wrong_count(found));
            }
            if order.is_header(values.clone().take(expected))? {
                continue;
            }
            for (field, value) in order.fields.iter().zip(values) {
                if let Some(field) = *field {
                    row.field(field, value, rows)?;
                }
            }
            row.end(event, rows)?;
        }
        Ok(())
    }
}

#[inline]
fn is_blank(value: Value) -> bool {
    value.bytes.trim_ascii_start().is_empty()
}

/// As a person would write a column's name above a table.
#[inline]
fn is_title_of(text: &[u8], name: &str) -> bool {
    let fold = |byte: u8| if matches!(byte, b' ' | b'-') { b'_' } else { byte.to_ascii_lowercase() };
    text.len() == name.len() && text.iter().zip(name.bytes()).all(|(a, b)| fold(*a) == fold(b))
}

impl Order {
    #[inline]
    fn is_header<'a>(&self, values: impl ExactSizeIterator<Item = Value<'a>> + Clone) -> Result<bool, Rejection> {
        let titles = values.map(|value| if value.kind == Kind::Null { b"" } else { value.bytes.trim_ascii() });
        let mut wanted = titles.clone().zip(&self.names).filter(|(_, name)| !is_skip_marker(name)).peekable();
        if !wanted.peek().is_some_and(|(first, _)| self.names.iter().any(|name| is_title_of(first, name))) {
            return Ok(false);
        }
        if wanted.all(|(title, name)| is_title_of(title, name)) {
            return Ok(true);
        }
        if self.names.iter().all(|name| is_skip_marker(name) || titles.clone().any(|title| is_title_of(title, name))) {
            let order = self.names.join(",");
            return Err(Rejection::new(format!(
                "a header line has the columns in another order than {order}; set `columns`"
            )));
        }
        Ok(false)
    }

    #[cold]
    fn wrong_count(&self, found: usize) -> Rejection {
        let expected = self.names.len();
        let hint = match found {
            1 => "is `fieldSeparator` right?",
            _ if found < expected => "`allowMissingFields` would accept it",
            _ => "the surplus would be lost",
        };
        Rejection::new(format!(
            "the event has {found} field{}, not {expected}; {hint}",
            if found == 1 { "" } else { "s" }
        ))
    }
}
