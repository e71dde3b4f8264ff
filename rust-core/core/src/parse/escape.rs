//! Removes each format's escapes, and writes JSON's.

use super::scan::{find_either, hex};

/// Copies up to the next backslash and steps over it.
#[inline(always)]
fn copy_to_backslash(text: &mut &[u8], out: &mut Vec<u8>) -> bool {
    let at = find_either(text, b'\\', b'\\');
    out.extend_from_slice(&text[..at.unwrap_or(text.len())]);
    *text = &text[at.map_or(text.len(), |at| at + 1)..];
    at.is_some()
}

/// Half a surrogate pair, which a logger leaves when it cuts a message, becomes U+FFFD. `\xHH` is how nginx escapes.
pub fn json(mut text: &[u8], out: &mut Vec<u8>) -> Result<(), &'static str> {
    const BAD: &str = "holds a backslash that starts no JSON escape";
    while copy_to_backslash(&mut text, out) {
        let byte = match text.split_off_first().ok_or(BAD)? {
            same @ (b'"' | b'\\' | b'/' | b'\'') => *same,
            b'n' => b'\n',
            b't' => b'\t',
            b'r' => b'\r',
            b'b' => 8,
            b'f' => 12,
            b'x' => hex(&mut text, 2).ok_or(BAD)? as u8,
            b'u' => {
                let character = unicode(&mut text).ok_or(BAD)?;
                out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                continue;
            }
            _ => return Err(BAD),
        };
        out.push(byte);
    }
    Ok(())
}

fn unicode(text: &mut &[u8]) -> Option<char> {
    let mut code = hex(text, 4)?;
    if let (0xd800..0xdc00, Some(mut rest)) = (code, text.strip_prefix(b"\\u"))
        && let Some(low @ 0xdc00..0xe000) = hex(&mut rest, 4)
    {
        code = 0x10000 + ((code - 0xd800) << 10) + (low - 0xdc00);
        *text = rest;
    }
    Some(char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER))
}

/// The escapes of TabSeparated and of string literals. As in ClickHouse, an unknown one keeps its backslash.
pub fn clickhouse(mut text: &[u8], out: &mut Vec<u8>) {
    while copy_to_backslash(&mut text, out) {
        let mut rest = text;
        let byte = match rest.split_off_first() {
            Some(same @ (b'\\' | b'\'' | b'"' | b'`' | b'/' | b'=' | 0..0x20)) => Some(*same),
            Some(b'n') => Some(b'\n'),
            Some(b't') => Some(b'\t'),
            Some(b'r') => Some(b'\r'),
            Some(b'0') => Some(0),
            Some(b'a') => Some(7),
            Some(b'b') => Some(8),
            Some(b'v') => Some(11),
            Some(b'f') => Some(12),
            Some(b'e') => Some(27),
            Some(b'x') => hex(&mut rest, 2).map(|byte| byte as u8),
            _ => None,
        };
        out.push(byte.unwrap_or(b'\\'));
        if byte.is_some() {
            text = rest;
        }
    }
}

pub fn doubled_quotes(mut text: &[u8], out: &mut Vec<u8>) {
    while let Some(at) = find_either(text, b'"', b'"') {
        out.extend_from_slice(&text[..=at]);
        text = text.get(at + 2..).unwrap_or_default();
    }
    out.extend_from_slice(text);
}

/// Writes a JSON string. Bytes that are not UTF-8 pass through.
pub fn write_json_string(mut text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    while let Some(at) = text.iter().position(|&byte| byte < 0x20 || byte == b'"' || byte == b'\\') {
        out.extend_from_slice(&text[..at]);
        match text[at] {
            b'\n' => out.extend(b"\\n"),
            b'\t' => out.extend(b"\\t"),
            b'\r' => out.extend(b"\\r"),
            control @ ..0x20 => out.extend(format!("\\u{control:04x}").bytes()),
            other => out.extend([b'\\', other]),
        }
        text = &text[at + 1..];
    }
    out.extend_from_slice(text);
    out.push(b'"');
}
