//! Reads a file as Java's `Properties.load(InputStream)` does.

use std::collections::BTreeMap;

const BLANKS: [char; 3] = [' ', '\t', '\x0c'];

/// Each byte is a Latin-1 character. Of two values for one key, the later counts.
pub fn read(bytes: &[u8]) -> Result<BTreeMap<String, String>, String> {
    let text = encoding_rs::mem::decode_latin1(bytes).replace("\r\n", "\n").replace('\r', "\n");
    let mut properties = BTreeMap::new();
    let mut entry = String::new();
    for (number, line) in (1..).zip(text.split('\n').chain([""])) {
        let line = line.trim_start_matches(BLANKS);
        if entry.is_empty() && (line.is_empty() || line.starts_with(['#', '!'])) {
            continue;
        }
        entry += line;
        if (line.len() - line.trim_end_matches('\\').len()) % 2 == 1 {
            entry.pop();
            continue;
        }
        let (key, value) = split(&entry);
        let pair = unescape(key).zip(unescape(value));
        properties.extend([pair.ok_or_else(|| format!("line {number} has a \\u without four hex digits"))?]);
        entry.clear();
    }
    Ok(properties)
}

fn split(entry: &str) -> (&str, &str) {
    let mut escaped = false;
    let ends_key = |character: char| {
        let ends = !escaped && (matches!(character, '=' | ':') || BLANKS.contains(&character));
        escaped = !escaped && character == '\\';
        ends
    };
    let (key, rest) = entry.split_at(entry.find(ends_key).unwrap_or(entry.len()));
    let rest = rest.trim_start_matches(BLANKS);
    (key, rest.strip_prefix(['=', ':']).unwrap_or(rest).trim_start_matches(BLANKS))
}

fn unescape(text: &str) -> Option<String> {
    let (mut units, mut characters) = (Vec::new(), text.chars());
    while let Some(character) = characters.next() {
        units.push(match if character == '\\' { characters.next() } else { None } {
            None => character as u16,
            Some('t') => 9,
            Some('n') => 10,
            Some('f') => 12,
            Some('r') => 13,
            Some('u') => (0..4).try_fold(0, |unit, _| Some(unit << 4 | characters.next()?.to_digit(16)? as u16))?,
            Some(other) => other as u16,
        });
    }
    Some(String::from_utf16_lossy(&units))
}

/// A value as it must be written for Flume to read it back, if it has no blank at either end.
pub fn write_value(text: &str) -> String {
    let written = text.replace('\\', "\\\\").replace("${", "$${");
    let escape =
        |c: char| if matches!(c, ' '..='~') { c.into() } else { crate::terminal::utf16_escapes(&c.to_string()) };
    written.chars().map(escape).collect()
}
