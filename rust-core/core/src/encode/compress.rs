//! Wraps a body so that the server refuses it whole if it is cut short: one gzip member, or one checksummed block.

use std::io::Write;

use bytes::Bytes;
use flate2::write::GzEncoder;

use crate::config::Compression;

const CHECKSUM: usize = 16;
/// The method's byte and two sizes.
const HEADER: usize = 9;

/// `scratch` only saves allocations.
pub fn compress(raw: &[u8], method: Compression, scratch: &mut Vec<u8>) -> Bytes {
    const INFALLIBLE: &str = "compressing into enough memory cannot fail";
    let mut room = |size: usize| scratch.resize(size.max(scratch.len()), 0);
    match method {
        Compression::None => block(0x02, raw, raw.len()),
        Compression::Lz4 => {
            room(lz4_flex::block::get_maximum_output_size(raw.len()));
            let size = lz4_flex::block::compress_into(raw, scratch).expect(INFALLIBLE);
            block(0x82, &scratch[..size], raw.len())
        }
        Compression::Zstd => {
            room(zstd::zstd_safe::compress_bound(raw.len()));
            let size = zstd::bulk::compress_to_buffer(raw, scratch, 1).expect(INFALLIBLE);
            block(0x90, &scratch[..size], raw.len())
        }
        Compression::Gzip => {
            let mut member = GzEncoder::new(Vec::new(), flate2::Compression::fast());
            member.write_all(raw).and_then(|()| member.finish()).expect(INFALLIBLE).into()
        }
    }
}

fn block(method: u8, payload: &[u8], raw_length: usize) -> Bytes {
    let mut block = Vec::with_capacity(CHECKSUM + HEADER + payload.len());
    block.extend([0; CHECKSUM]);
    block.push(method);
    block.extend(((HEADER + payload.len()) as u32).to_le_bytes());
    block.extend((raw_length as u32).to_le_bytes());
    block.extend_from_slice(payload);
    let checksum = cityhash_rs::cityhash_102_128(&block[CHECKSUM..]).rotate_right(64);
    block[..CHECKSUM].copy_from_slice(&checksum.to_le_bytes());
    block.into()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_block_has_the_checksum_that_a_server_accepted() {
        let block = super::block(0x82, b"\x60\x05hello", 6);
        let hex: String = block.iter().map(|byte| format!("{byte:02x}")).collect();
        assert_eq!(hex, "615c38de793d3f95dfff5926f993fe2e821000000006000000600568656c6c6f");
    }
}
