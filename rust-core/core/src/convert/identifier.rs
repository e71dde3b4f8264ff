//! Values that name something: UUIDs, IP addresses and enum members.

use std::net::Ipv6Addr;

use super::Why;
use crate::parse::scan::{load_short, non_digits};

/// With or without dashes, and perhaps in braces.
pub(super) fn write_uuid(text: &[u8], out: &mut Vec<u8>) -> Result<(), Why> {
    const WHY: Why = "is not a UUID";
    let text = text.strip_prefix(b"{").and_then(|text| text.strip_suffix(b"}")).unwrap_or(text);
    let mut hex = [0; 32];
    match text.len() {
        36 if [8, 13, 18, 23].iter().all(|&at| text[at] == b'-') => {
            for (to, from, length) in [(0, 0, 8), (8, 9, 4), (12, 14, 4), (16, 19, 4), (20, 24, 12)] {
                hex[to..to + length].copy_from_slice(&text[from..from + length]);
            }
        }
        32 => hex.copy_from_slice(text),
        _ => return Err(WHY),
    }
    let (mut halves, mut wrong) = ([0u64; 2], 0);
    for (index, chunk) in hex.as_chunks().0.iter().enumerate() {
        let (number, faults) = eight_hex_digits(u64::from_be_bytes(*chunk));
        halves[index / 2] = halves[index / 2] << 32 | number;
        wrong |= faults;
    }
    // ClickHouse keeps each half as a little-endian number.
    out.extend_from_slice(halves.map(u64::to_le_bytes).as_flattened());
    if wrong == 0 { Ok(()) } else { Err(WHY) }
}

/// Their value, and the top bit of each byte that is no hex digit.
#[inline(always)]
fn eight_hex_digits(bytes: u64) -> (u64, u64) {
    const EACH: u64 = 0x0101_0101_0101_0101;
    let within = |bytes: u64, low: u64, high: u64| (bytes + (0x80 - low) * EACH) & !(bytes + (0x7f - high) * EACH);
    let ascii = bytes & (0x7f * EACH);
    let valid = (within(ascii, 0x30, 0x39) | within(ascii | (0x20 * EACH), 0x61, 0x66)) & !bytes;
    let digits = ((bytes & (0x0f * EACH)) + 9 * (bytes >> 6 & EACH)) & (0x0f * EACH);
    let pairs = (digits | digits >> 4) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs | pairs >> 8) & 0x0000_ffff_0000_ffff;
    ((fours | fours >> 16) & 0xffff_ffff, !valid & (0x80 * EACH))
}

/// The lengths of the parts are as good as random, so nothing here branches on them.
#[inline]
fn ipv4(text: &[u8]) -> Option<u32> {
    let (head, tail) = text.split_at_checked(text.len().min(8)).filter(|_| text.len() <= 15)?;
    let mut rest = u128::from(load_short(head)) | u128::from(load_short(tail)) << 64;
    let mut ends = non_digits(rest.to_le_bytes());
    let (mut address, mut used, mut valid) = (0, 0, true);
    for index in 0..4 {
        let length = (ends | 0x10).trailing_zeros();
        let [_, hundreds, tens, ones] = (((rest as u64) << (32 - 8 * length)) as u32 & 0x0f0f_0f0f).to_le_bytes();
        let part = u32::from(hundreds) * 100 + u32::from(tens) * 10 + u32::from(ones);
        // Some read a leading zero as octal and some as decimal.
        valid &= (1..=3).contains(&length) & (part < 256) & ((rest as u8 != b'0') | (length == 1));
        valid &= (index == 3) | ((rest >> (8 * length)) as u8 == b'.');
        (address, used) = (address << 8 | part, used + length + 1);
        (rest, ends) = (rest >> (8 * length + 8), ends >> (length + 1));
    }
    (valid && used as usize == text.len() + 1).then_some(address)
}

fn ipv6(text: &[u8]) -> Option<Ipv6Addr> {
    let text = text.strip_prefix(b"[").and_then(|text| text.strip_suffix(b"]")).unwrap_or(text);
    hex_groups(text).or_else(|| str::from_utf8(text).ok()?.parse().ok())
}

/// The usual form of an IPv6 address, several times faster than the standard library reads it.
fn hex_groups(text: &[u8]) -> Option<Ipv6Addr> {
    let (mut rest, mut gap) = text.strip_prefix(b"::").map_or((text, None), |rest| (rest, Some(0)));
    let (mut groups, mut count) = ([0; 8], 0);
    while !rest.is_empty() {
        let start = load_short(&rest[..rest.len().min(8)]).swap_bytes();
        let (value, faults) = eight_hex_digits(start);
        let length = Some(faults.leading_zeros() / 8).filter(|length| (1..=4).contains(length))?;
        *groups.get_mut(count)? = (value >> (32 - 4 * length)) as u16;
        count += 1;
        rest = match &rest[length as usize..] {
            [b':', b':', after @ ..] if gap.replace(count).is_none() => after,
            [b':', after @ ..] if !after.is_empty() => after,
            [] => &[],
            _ => return None,
        };
    }
    (gap.is_some() == (count < 8)).then(|| {
        groups[gap.unwrap_or(8)..].rotate_right(8 - count);
        groups.into()
    })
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

#[cfg(test)]
mod tests {
    /// Valid samples with a few bytes replaced, added or dropped.
    fn mutations(sample: impl Fn(&mut fastrand::Rng) -> String) -> impl Iterator<Item = Vec<u8>> {
        let mut random = fastrand::Rng::with_seed(1);
        (0..100_000).map(move |_| {
            let mut text = sample(&mut random).into_bytes();
            for _ in 0..random.usize(..3) {
                let (at, byte) =
                    (random.usize(..text.len()), *random.choice(b"0129./:@AFG`afg-\0\x10\xb0\xff").unwrap());
                text.splice(at..at + random.usize(..2), [byte].into_iter().take(random.usize(..2)));
            }
            text
        })
    }

    #[test]
    fn ipv4_agrees_with_the_standard_library() {
        for text in
            mutations(|random| [(); 4].map(|()| random.u8(..) >> random.u8(..8)).map(|n| n.to_string()).join("."))
        {
            let expected = String::from_utf8_lossy(&text).parse::<std::net::Ipv4Addr>().ok();
            assert_eq!(super::ipv4(&text), expected.map(u32::from), "{}", text.escape_ascii());
        }
    }

    #[test]
    fn ipv6_agrees_with_the_standard_library() {
        let address = |random: &mut fastrand::Rng| {
            super::Ipv6Addr::from([(); 8].map(|()| (random.u32(..) >> 16 >> random.u8(..24)) as u16))
        };
        for text in mutations(|random| address(random).to_string()) {
            let expected = String::from_utf8_lossy(&text).parse().ok().filter(|_| !text.contains(&b'.'));
            assert_eq!(super::hex_groups(&text), expected, "{}", text.escape_ascii());
        }
    }

    #[test]
    fn uuid_digits_agree_with_the_standard_library() {
        for text in mutations(|random| format!("{:016x}{:016X}", random.u64(..), random.u64(..))) {
            let expected = u128::from_str_radix(&String::from_utf8_lossy(&text), 16).ok().filter(|_| text.len() == 32);
            let mut cell = Vec::new();
            let found = super::write_uuid(&text, &mut cell).ok().map(|()| cell);
            assert_eq!(found, expected.map(|id| id.rotate_left(64).to_le_bytes().to_vec()), "{}", text.escape_ascii());
        }
    }

    #[test]
    fn plain_digits_agree_with_the_standard_library() {
        for text in mutations(|random| format!("{:03}", random.u64(..) >> random.u8(..64))) {
            let expected = String::from_utf8_lossy(&text).parse::<u64>().ok().filter(|_| text.len() <= 19);
            assert_eq!(crate::convert::number::plain_digits(&text), expected, "{}", text.escape_ascii());
        }
    }
}
