//! A file's text, a block at a time, whatever it is compressed or encoded with.

use std::fs::File;
use std::io::{self, Cursor, Read};
use std::path::Path;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE};
use encoding_rs_io::DecodeReaderBytesBuilder;
use indicatif::ProgressBar;

/// Small enough to stay in the processor's cache while it is cut into events.
const BLOCK_BYTES: usize = 512 << 10;

pub struct Text {
    source: Box<dyn Read>,
    buffer: Vec<u8>,
    start: usize,
    end: usize,
    /// Nothing follows [`Text::rest`].
    pub is_whole: bool,
    /// The file had a byte order mark or was UTF-16, and the text is UTF-8.
    pub is_known_utf8: bool,
}

impl Text {
    /// `bar` counts the bytes of the file itself.
    pub fn open(path: &Path, charset: &'static Encoding, bar: &ProgressBar) -> io::Result<Self> {
        let file: Box<dyn Read> = if path == "-" { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
        let (source, is_known_utf8) = decode(decompress(Box::new(bar.wrap_read(file)))?, charset)?;
        let mut text = Text { source, buffer: Vec::new(), start: 0, end: 0, is_whole: false, is_known_utf8 };
        text.read_more()?;
        Ok(text)
    }

    #[inline]
    pub fn rest(&self) -> &[u8] {
        &self.buffer[self.start..self.end]
    }

    #[inline]
    pub fn skip(&mut self, length: usize) {
        self.start += length;
    }

    /// At least doubles what is left, so that looking for the end of a long event takes linear time.
    pub fn read_more(&mut self) -> io::Result<()> {
        self.buffer.copy_within(self.start..self.end, 0);
        (self.start, self.end) = (0, self.end - self.start);
        self.buffer.resize(BLOCK_BYTES.max(self.end * 2), 0);
        while !self.is_whole && self.end < self.buffer.len() {
            match self.source.read(&mut self.buffer[self.end..]) {
                Ok(length) => (self.end, self.is_whole) = (self.end + length, length == 0),
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    return Err(io::Error::other("the compressed data is cut short"));
                }
                Err(error) if error.kind() != io::ErrorKind::Interrupted => return Err(error),
                Err(_) => {}
            }
        }
        Ok(())
    }
}

/// The first bytes, and a reader that still has them.
fn peek(mut source: Box<dyn Read>) -> io::Result<(Vec<u8>, Box<dyn Read>)> {
    let mut start = Vec::new();
    source.by_ref().take(8).read_to_end(&mut start)?;
    Ok((start.clone(), Box::new(Cursor::new(start).chain(source))))
}

fn decompress(file: Box<dyn Read>) -> io::Result<Box<dyn Read>> {
    let (start, file) = peek(file)?;
    let other = match start[..] {
        [0x1f, 0x8b, ..] => return Ok(Box::new(flate2::read::MultiGzDecoder::new(file))),
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            return Ok(Box::new(zstd::Decoder::new(file)?));
        }
        [b'P', b'K', 3, 4, ..] => "a zip archive or a spreadsheet",
        [0xfd, b'7', b'z', b'X', b'Z', ..] => "compressed with xz",
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => "compressed with bzip2",
        [0x04, 0x22, 0x4d, 0x18, ..] => "compressed with lz4",
        [b'P', b'A', b'R', b'1', 0x15, ..] => "Parquet",
        _ => return Ok(file),
    };
    Err(io::Error::other(format!("it is {other}, and only text, gzip and zstd can be read; pipe its text into -")))
}

/// Other charsets than UTF-16 are left to the sink, which sets aside an event that is not valid in them.
fn decode(source: Box<dyn Read>, charset: &'static Encoding) -> io::Result<(Box<dyn Read>, bool)> {
    let (start, mut source) = peek(source)?;
    let (marked, mark_length) = Encoding::for_bom(&start).unzip();
    let wide = marked.or(Some(charset)).filter(|charset| [UTF_16LE, UTF_16BE].contains(charset));
    match start[..] {
        [0xff, 0xfe, 0, 0, ..] | [0, 0, 0xfe, 0xff, ..] => Err(io::Error::other("it is UTF-32; save it as UTF-8")),
        _ if wide.is_some() => {
            Ok((Box::new(DecodeReaderBytesBuilder::new().encoding(wide).strip_bom(true).build(source)), true))
        }
        [1..=255, 0, 1..=255, 0, ..] => Err(io::Error::other("it looks like UTF-16; add --set charset=UTF-16LE")),
        [0, 1..=255, 0, 1..=255, ..] => Err(io::Error::other("it looks like UTF-16; add --set charset=UTF-16BE")),
        _ => {
            source.read_exact(&mut vec![0; mark_length.unwrap_or(0)])?;
            Ok((source, marked == Some(UTF_8)))
        }
    }
}
