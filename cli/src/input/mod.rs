//! Turns files into batches of JSON Lines. Of JSON it only finds where documents begin and end:
//! the server judges them, so each is parsed once.

mod batch;
mod json;
mod lookalikes;
mod parquet;
mod source;
mod table;
#[cfg(test)]
mod tests;

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail};
pub use batch::Batch;
use bytesize::ByteSize;
use encoding_rs::Encoding;
use indicatif::ProgressBar;
pub use lookalikes::lookalikes;
pub use source::{read_text, total_bytes};
use tokio::sync::mpsc;
use ysearch_model::Schema;

use self::{
    batch::{Batcher, Found, Place},
    source::Source,
    table::TableOptions,
};

/// Enough to make a batch's two syncs negligible, and a fair sample to infer a schema from.
const BATCH_SIZE: ByteSize = ByteSize::mib(4);
/// The server judges a document's size. This keeps one without end from filling memory first.
const MOST_DOCUMENT_BYTES: usize = 256 << 20;

#[derive(Clone, Debug, clap::Args)]
pub struct InputOptions {
    /// The files' format [default: told from each name and content]
    #[arg(long)]
    format: Option<Format>,
    /// The encoding of files without a byte-order mark, such as windows-1252 [default: UTF-8]
    #[arg(long, value_name = "NAME", value_parser = parse_encoding)]
    encoding: Option<&'static Encoding>,
    /// About how much to send in one request
    #[arg(long, value_name = "SIZE", default_value_t = BATCH_SIZE)]
    batch_size: ByteSize,
    #[command(flatten)]
    table: TableOptions,
}

impl Default for InputOptions {
    fn default() -> Self {
        Self { format: None, encoding: None, batch_size: BATCH_SIZE, table: <_>::default() }
    }
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    #[value(alias = "jsonl", alias = "ndjson")]
    Json,
    #[value(alias = "tsv")]
    Csv,
    Parquet,
}

/// What is known of the namespace, for formats whose values have no types.
#[derive(Debug)]
pub struct Target {
    pub key: String,
    pub schema: Option<Schema>,
}

fn parse_encoding(label: &str) -> Result<&'static Encoding> {
    Encoding::for_label_no_replacement(label.as_bytes())
        .context("expected a name such as utf-8, utf-16le, windows-1252 or shift_jis")
}

fn check_size(bytes: usize, line: u64) -> Result<()> {
    if bytes > MOST_DOCUMENT_BYTES {
        bail!(
            "line {line}: the document is over 256 MiB, which no limits.document_bytes lets push send"
        );
    }
    Ok(())
}

/// A file format.
trait Documents {
    /// Appends the next document, which has no line feed.
    fn read_into(&mut self, out: &mut Vec<u8>) -> Result<Option<Found>>;
}

pub struct Input {
    pub options: InputOptions,
    pub target: Target,
    pub progress: ProgressBar,
}

impl Input {
    /// Reads on a thread of its own, a little ahead of the receiver. An error is the last item.
    pub fn read_ahead(self, files: Vec<PathBuf>) -> mpsc::Receiver<Result<Batch>> {
        let (sender, receiver) = mpsc::channel(1);
        // Not a blocking task, for which the runtime would wait while it reads an idle pipe.
        std::thread::spawn(move || {
            let outcome = files.iter().enumerate().try_for_each(|(index, path)| {
                let emit = |mut batch: Batch| {
                    batch.is_last &= index + 1 == files.len();
                    sender.blocking_send(Ok(batch)).ok().context("nobody takes the batch")
                };
                // The Parquet library panics on some damage, which must not pass for the end.
                catch_unwind(AssertUnwindSafe(|| self.read(path, emit)))
                    .unwrap_or_else(|_| Err(anyhow!("the file is damaged")))
                    .with_context(|| source::name_of(path))
            });
            if let Err(error) = outcome {
                sender.blocking_send(Err(error)).ok();
            }
        });
        receiver
    }

    fn read(&self, path: &Path, emit: impl Fn(Batch) -> Result<()>) -> Result<()> {
        let mut documents = self.open(path)?;
        let mut batcher = Batcher::new(&source::name_of(path), self.options.batch_size);
        while let Some(found) = documents.read_into(batcher.buffer())? {
            batcher.close_document(found).map(&emit).transpose()?;
        }
        batcher.finish().map_or(Ok(()), emit)
    }

    fn open(&self, path: &Path) -> Result<Box<dyn Documents>> {
        let mut source = Source::open(path, &self.progress)?;
        if source.head().starts_with(b"PK\x03\x04") {
            bail!("this is a ZIP archive or a workbook; unpack it, or save it as CSV");
        }
        let is_parquet = source.head().starts_with(parquet::MAGIC);
        if !is_parquet {
            source = source.into_text(self.options.encoding)?;
        }
        let told = if is_parquet { Format::Parquet } else { format_of(path, source.head()) };
        match self.options.format.unwrap_or(told) {
            Format::Json => json::open(source),
            Format::Csv => table::open(source, &self.options.table, &self.target, &self.progress),
            Format::Parquet => {
                let (file, uncounted_bytes) = source.into_file(path)?;
                parquet::open(file, uncounted_bytes, &self.progress)
            }
        }
    }
}

fn format_of(path: &Path, head: &[u8]) -> Format {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let mut extensions = name.rsplit('.').take(2);
    let named = extensions.find_map(|extension| clap::ValueEnum::from_str(extension, true).ok());
    named.unwrap_or(match head.trim_ascii_start() {
        [] | [b'{' | b'[', ..] => Format::Json,
        _ => Format::Csv,
    })
}
