//! From a path to bytes: standard input, decompression and text encodings.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Chain, Cursor, Read},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, ensure};
use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use flate2::read::MultiGzDecoder;
use indicatif::ProgressBar;

/// How much of a file its format is told from.
const HEAD_BYTES: u64 = 1 << 20;
const BUFFER_BYTES: usize = 256 << 10;
/// The window of `zstd --long=31`, with which large dumps are often packed.
const MAX_ZSTD_WINDOW_LOG: u32 = 31;

/// A stream whose start can be looked at before it is read.
pub(super) struct Source(Chain<Cursor<Vec<u8>>, Box<dyn Read>>);

impl Source {
    /// Compression is told by content, so that it also works on a pipe.
    pub fn open(path: &Path, progress: &ProgressBar) -> Result<Self> {
        let raw = match is_standard_input(path) {
            true => Self::new(progress.wrap_read(io::stdin()))?,
            false => Self::new(progress.wrap_read(File::open(path)?))?,
        };
        match raw.head() {
            [0x1f, 0x8b, ..] => Self::new(MultiGzDecoder::new(raw.0)).context("unpacking gzip"),
            // The second is a skippable frame, with which `pzstd` starts.
            [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
                let mut decoder = zstd::Decoder::new(raw.0)?;
                decoder.window_log_max(MAX_ZSTD_WINDOW_LOG)?;
                Self::new(decoder).context("unpacking zstd")
            }
            _ => Ok(raw),
        }
    }

    fn new(mut reader: impl Read + 'static) -> Result<Self> {
        let mut head = Vec::new();
        reader.by_ref().take(HEAD_BYTES).read_to_end(&mut head)?;
        Ok(Self(Cursor::new(head).chain(Box::new(reader))))
    }

    pub fn head(&self) -> &[u8] {
        self.0.get_ref().0.get_ref()
    }

    pub fn whole_lines_of_head(&self) -> &[u8] {
        let head = self.head();
        let last_line_end = memchr::memrchr2(b'\n', b'\r', head);
        &head[..last_line_end.filter(|_| head.len() as u64 == HEAD_BYTES).unwrap_or(head.len())]
    }

    /// For a format that is read out of order: the file itself, with the bytes of it that have not
    /// been counted as progress, or else a temporary copy.
    pub fn into_file(mut self, path: &Path) -> Result<(File, u64)> {
        if !is_standard_input(path) && path.is_file() {
            let (mut file, mut magic) = (File::open(path)?, [0; 4]);
            if file.read_exact(&mut magic).is_ok() && self.head().starts_with(&magic) {
                let uncounted_bytes = file.metadata()?.len().saturating_sub(HEAD_BYTES);
                return Ok((file, uncounted_bytes));
            }
        }
        let mut copy = tempfile::tempfile()?;
        io::copy(&mut self.0, &mut copy).context("copying to a temporary file")?;
        Ok((copy, 0))
    }

    /// UTF-8 passes through unchecked, so that a bad byte is refused with its line.
    pub fn into_text(self, encoding: Option<&'static Encoding>) -> Result<Self> {
        let encoding = encoding.filter(|&encoding| encoding != encoding_rs::UTF_8);
        let mut decoder = DecodeReaderBytesBuilder::new();
        decoder.encoding(encoding).bom_override(true).utf8_passthru(true).strip_bom(true);
        Self::new(decoder.build(self.0))
    }

    pub fn into_reader(self) -> impl BufRead {
        BufReader::with_capacity(BUFFER_BYTES, self.0)
    }
}

fn is_standard_input(path: &Path) -> bool {
    path == Path::new("-")
}

pub(super) fn name_of(path: &Path) -> String {
    if is_standard_input(path) { "standard input".to_owned() } else { path.display().to_string() }
}

/// The whole of a small file, such as a schema.
pub fn read_text(path: &Path) -> Result<String> {
    let read = || -> Result<_> {
        let source = Source::open(path, &ProgressBar::hidden())?.into_text(None)?;
        Ok(io::read_to_string(source.0)?)
    };
    read().with_context(|| name_of(path))
}

/// The size of the files, unless one is a pipe. A mistyped name fails here, before any is sent.
pub fn total_bytes(files: &[PathBuf]) -> Result<Option<u64>> {
    let size_of = |path: &PathBuf| {
        if is_standard_input(path) {
            return Ok(None);
        }
        let metadata = path.metadata().with_context(|| name_of(path))?;
        ensure!(!metadata.is_dir(), "{} is a folder; name the files in it", name_of(path));
        Ok(metadata.is_file().then_some(metadata.len()))
    };
    Ok(files.iter().map(size_of).collect::<Result<Vec<_>>>()?.into_iter().sum())
}
