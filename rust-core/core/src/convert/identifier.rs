//! Values that name something: UUIDs, IP addresses and enum members.

use std::net::Ipv6Addr;

use super::Why;
use crate::parse::scan::{HEX, digits, eat};

/// With or without dashes, and perhaps in braces.
pub(super) fn write_uuid(text: &[u8], out: &mut Vec<u8>) -> Result<(), Why> {
    const WHY: Why = "is not a UUID";
    const DASHED: [usize; 16] = [0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34];
    let text = text.strip_prefix(b"{").and_then(|text| text.strip_suffix(b"}")).unwrap_or(text);
    let mut all_digits = 0;
    let mut byte = |high: u8, low: u8| {
        let (high, low) = (HEX[usize::from(high)], HEX[usize::from(low)]);
        all_digits |= high | low;
        high << 4 | low
    };
    // ClickHouse keeps each half as a little-endian number.
    let bytes: [u8; 16] = match (<&[u8; 36]>::try_from(text), <&[u8; 32]>::try_from(text)) {
        (Ok(text), _) if [8, 13, 18, 23].iter().all(|&at| text[at] == b'-') => {
            std::array::from_fn(|index| byte(text[DASHED[index ^ 7]], text[DASHED[index ^ 7] + 1]))
        }
        (_, Ok(text)) => std::array::from_fn(|index| byte(text[2 * (index ^ 7)], text[2 * (index ^ 7) + 1])),
        _ => return Err(WHY),
    };
    out.extend(bytes);
    if all_digits < 16 { Ok(()) } else { Err(WHY) }
}

#[inline]
fn ipv4(mut text: &[u8]) -> Option<u32> {
    let mut address = 0;
    for index in 0..4 {
        // Some read a leading zero as octal and some as decimal.
        if index > 0 && !eat(&mut text, b'.') || matches!(text, [b'0', b'0'..=b'9', ..]) {
            return None;
        }
        address = address << 8 | digits(&mut text, 1, 3).filter(|part| *part < 256)? as u32;
    }
    text.is_empty().then_some(address)
}

fn ipv6(text: &[u8]) -> Option<Ipv6Addr> {
    let text = text.strip_prefix(b"[").and_then(|text| text.strip_suffix(b"]")).unwrap_or(text);
    str::from_utf8(text).ok()?.parse().ok()
}

#[inline]
pub(super) fn write_ipv4(text: &[u8], out: &mut Vec<u8>) -> Result<(), Why> {
    let address = ipv4(text).or_else(|| ipv6(text)?.to_ipv4_mapped().map(u32::from));
    out.extend(address.ok_or("is not an IPv4 address")?.to_le_bytes());
    Ok(())
}

pub(super) fn write_ipv6(text: &[u8], out: &mut Vec<u8>) -> Result<(), Why> {
    let address = ipv4(text).map(|address| std::net::Ipv4Addr::from(address).to_ipv6_mapped()).or_else(|| ipv6(text));
    out.extend(address.ok_or("is not an IP address")?.octets());
    Ok(())
}

/// By label, failing that by the one label that differs only in case or padding, and failing that by number.
pub(super) fn write_enum(text: &[u8], bytes: usize, members: &[(String, i16)], out: &mut Vec<u8>) -> Result<(), Why> {
    let trimmed = text.trim_ascii();
    let member = match members.binary_search_by(|(label, _)| label.as_bytes().cmp(text)) {
        Ok(index) => Some(&members[index]),
        Err(_) if trimmed.is_empty() => return Ok(()),
        Err(_) => {
            let mut alike = members.iter().filter(|(label, _)| label.as_bytes().eq_ignore_ascii_case(trimmed));
            let number = str::from_utf8(trimmed).ok().and_then(|text| text.parse::<i16>().ok());
            alike
                .next()
                .filter(|_| alike.next().is_none())
                .or_else(|| members.iter().find(|member| Some(member.1) == number))
        }
    };
    out.extend(&member.ok_or("is not one of the labels")?.1.to_le_bytes()[..bytes]);
    Ok(())
}
