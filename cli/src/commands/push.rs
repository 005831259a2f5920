//! `push`. Batches go one at a time, while the next is being read, so that a later line is
//! stamped later and a failure leaves a known prefix of the input.

use std::{
    fmt::Display,
    fs::File,
    io::Write,
    path::{Path, PathBuf},
    process::ExitCode,
};

use anyhow::{Context, Result, anyhow, bail};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokio::sync::mpsc;
use ysearch_model::{DEFAULT_KEY, NamespaceName, Schema};
use ysearch_proto::v1::{
    FlushMode, FlushRequest, PushRequest, RefusedLine, WriteResponse, WriteState,
};
use ysearch_service::{ErrorCode, ServiceError, ServiceResult, builder::Written};

use super::{
    Namespace,
    schema::{current_schema, schema_table},
    write::summary,
};
use crate::{
    client::{Client, call, idempotency_key},
    input::{self, Batch, Input, InputOptions, Target},
    output::{self, counted},
};

const SOME_WERE_REFUSED: u8 = 3;
/// Further causes would scroll the summary away.
const MAX_SHOWN_REFUSALS: u64 = 20;

#[derive(Debug, clap::Args)]
pub struct Push {
    #[command(flatten)]
    namespace: Namespace,
    /// JSON Lines, a JSON array, CSV, TSV or Parquet, also as .gz or .zst; - is standard input
    #[arg(value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    #[command(flatten)]
    options: PushOptions,
    #[command(flatten)]
    input: InputOptions,
}

#[derive(Debug, Default, clap::Args)]
struct PushOptions {
    /// The key field of a new namespace [default: id]
    #[arg(long, value_name = "FIELD")]
    key: Option<String>,
    /// Answer once the documents are spooled, before searches see them
    #[arg(long)]
    no_flush: bool,
    /// Leave bad documents out, write them to a file, and exit with 3
    #[arg(long)]
    skip_bad: bool,
    /// Where --skip-bad writes [default: NAMESPACE.refused.jsonl, numbered if that exists]
    #[arg(long, value_name = "FILE", requires = "skip_bad")]
    refused: Option<PathBuf>,
    /// Check the documents and show the schema, and write nothing
    #[arg(long)]
    dry_run: bool,
}

impl Push {
    pub fn of_file(namespace: NamespaceName, file: PathBuf) -> Self {
        let (options, input) = Default::default();
        Self { namespace: Namespace { namespace }, files: vec![file], options, input }
    }

    pub async fn run(self, client: &Client) -> Result<ExitCode> {
        let reply = self.send(client).await?;
        client.show(&reply, |reply| Ok(summary(reply, "document")))?;
        Ok(if reply.refused.is_empty() { ExitCode::SUCCESS } else { SOME_WERE_REFUSED.into() })
    }

    /// Gives the replies to all batches as one.
    pub async fn send(self, client: &Client) -> Result<WriteResponse> {
        if let Some(path) = self.options.refused.as_ref().filter(|path| path.exists()) {
            bail!("--refused {} exists already", path.display());
        }
        let progress = progress_bar(input::total_bytes(&self.files)?)?;
        let schema = current_schema(client, &self.namespace).await?;
        let key = self.options.key.as_ref().or(schema.as_ref().map(|schema| &schema.key));
        let key = key.map_or(DEFAULT_KEY, String::as_str).to_owned();
        let target = Target { key, schema: schema.clone() };
        let input = Input { options: self.input, target, progress: progress.clone() };
        let upload = Upload {
            client,
            namespace: self.namespace.name(),
            options: self.options,
            progress,
            schema,
            total: WriteResponse::default(),
            receipts: Vec::new(),
            reached: None,
            refused_count: 0,
            refused_file: None,
        };
        upload.send_all(input.read_ahead(self.files)).await
    }
}

fn progress_bar(total_bytes: Option<u64>) -> Result<ProgressBar> {
    let (bar, template) = match total_bytes {
        Some(total) => {
            (ProgressBar::new(total), "{wide_bar} {bytes}/{total_bytes} in {elapsed}{msg}")
        }
        None => (ProgressBar::no_length(), "{spinner} {bytes} in {elapsed}{msg}"),
    };
    Ok(bar
        .with_style(ProgressStyle::with_template(template)?)
        .with_finish(ProgressFinish::AndClear))
}

struct Upload<'a> {
    client: &'a Client,
    namespace: String,
    options: PushOptions,
    progress: ProgressBar,
    /// The last that the user has seen or applied.
    schema: Option<Schema>,
    total: WriteResponse,
    /// Of the batches that are not known to be published.
    receipts: Vec<String>,
    /// Where the last batch that the server took ends.
    reached: Option<String>,
    refused_count: u64,
    refused_file: Option<(PathBuf, File)>,
}

impl Upload<'_> {
    async fn send_all(
        mut self,
        mut batches: mpsc::Receiver<Result<Batch>>,
    ) -> Result<WriteResponse> {
        let mut sent = Ok(());
        while sent.is_ok()
            && let Some(batch) = batches.recv().await
        {
            sent = async { self.send(&batch?).await }.await;
        }
        // Also after a bad document, so that what is reported as written can be searched.
        let is_unreachable =
            |error: &anyhow::Error| error.downcast_ref().is_some_and(ServiceError::is_retryable);
        let flushed =
            if sent.as_ref().is_err_and(is_unreachable) { Ok(()) } else { self.flush().await };
        self.progress.finish_and_clear();
        if self.refused_count > 0 {
            let kept = self.refused_file.as_ref().map(|file| format!("; see {}", file.0.display()));
            let refused = counted(self.refused_count, "document");
            output::note(format_args!("refused {refused}{}", kept.unwrap_or_default()));
        }
        sent.and(flushed.map_err(Into::into)).inspect_err(|error| self.say_how_far(error))?;
        Ok(self.total)
    }

    async fn send(&mut self, batch: &Batch) -> Result<()> {
        let is_whole_push = batch.is_last && self.receipts.is_empty() && !self.options.no_flush;
        let request = PushRequest {
            namespace: self.namespace.clone(),
            documents: batch.body(),
            lines_before: 0,
            key_field: self.options.key.clone(),
            skip_bad: self.options.skip_bad,
            dry_run: self.options.dry_run,
            flush: if is_whole_push { FlushMode::Now } else { FlushMode::No }.into(),
            idempotency_key: idempotency_key(),
        };
        let mut reply = match call!(self.client, ingest.push(request.clone())).await {
            Ok(reply) => reply,
            Err(error) if matches!(error.code, ErrorCode::Invalid | ErrorCode::LimitExceeded) => {
                let located = self.locate_fault(batch, request).await;
                return Err(located.unwrap_or_else(|| {
                    anyhow!(error).context(format!("the batch that starts at {}", batch.locate(1)))
                }));
            }
            Err(error) => return Err(error.into()),
        };
        if let Some(json) = reply.inferred_schema_json.take() {
            self.show_inferred(json, batch)?;
        }
        self.set_aside(batch, std::mem::take(&mut reply.refused))?;
        self.reached = Some(batch.locate(batch.len() as u64));
        self.total.accepted += reply.accepted;
        self.progress.set_message(format!(", {}", counted(self.total.accepted, "document")));
        self.record(reply);
        Ok(())
    }

    /// The server counts the lines of a batch. A dry run gives them in a form that can be mapped
    /// back to the file.
    async fn locate_fault(&self, batch: &Batch, request: PushRequest) -> Option<anyhow::Error> {
        let request = PushRequest { skip_bad: true, dry_run: true, ..request };
        let refused = call!(self.client, ingest.push(request)).await.ok()?.refused;
        let RefusedLine { line, cause } = refused.first()?;
        let cause = batch.fault(*line).unwrap_or(cause);
        if refused.len() < batch.len() {
            self.note("--skip-bad pushes the good documents, and keeps the bad ones in a file");
        }
        Some(anyhow!("{}: {cause}", batch.locate(*line)))
    }

    /// Each batch of a dry run infers afresh, so only a schema with a new field is shown.
    fn show_inferred(&mut self, json: String, batch: &Batch) -> Result<()> {
        let (schema, earlier) = (Schema::from_json(&json)?, self.schema.as_ref());
        let is_known =
            |old: &Schema| schema.fields.iter().all(|field| old.index_of(&field.name).is_some());
        if !earlier.is_some_and(is_known) {
            self.note(format!("inferred {}", schema_table(&json)?));
            input::lookalikes(&schema, earlier, batch)
                .iter()
                .for_each(|warning| self.note(warning));
            (self.schema, self.total.inferred_schema_json) = (Some(schema), Some(json));
        }
        Ok(())
    }

    fn set_aside(&mut self, batch: &Batch, refused: Vec<RefusedLine>) -> Result<()> {
        if refused.is_empty() {
            return Ok(());
        }
        let lines = Vec::from_iter(batch.documents.split_inclusive(|&byte| byte == b'\n'));
        let mut kept = Vec::new();
        for RefusedLine { line, cause } in refused {
            kept.extend_from_slice(lines.get((line as usize).wrapping_sub(1)).unwrap_or(&&[][..]));
            self.refused_count += 1;
            if self.refused_count <= MAX_SHOWN_REFUSALS {
                let cause = batch.fault(line).map_or(cause, str::to_owned);
                self.note(format!("{}: {cause}", batch.locate(line)));
                self.total.refused.push(RefusedLine { line: batch.line_in_file(line), cause });
            }
        }
        if self.options.dry_run {
            return Ok(());
        }
        let (path, file) = match &mut self.refused_file {
            Some(open) => open,
            none => {
                none.insert(create_refused_file(self.options.refused.as_deref(), &self.namespace)?)
            }
        };
        file.write_all(&kept).with_context(|| path.display().to_string())
    }

    async fn flush(&mut self) -> ServiceResult<()> {
        if self.options.no_flush || self.receipts.is_empty() {
            return Ok(());
        }
        self.progress.set_message(", publishing");
        let request =
            FlushRequest { namespace: self.namespace.clone(), receipts: self.receipts.clone() };
        self.record(call!(self.client, ingest.flush(request)).await?);
        Ok(())
    }

    fn record(&mut self, reply: WriteResponse) {
        let total = &mut self.total;
        if reply.state() != WriteState::Validated {
            (total.state, total.generation) = (reply.state, reply.generation);
            self.receipts.extend(reply.receipt.clone());
            total.receipt = reply.receipt;
        }
        total.superseded += reply.superseded;
        total.superseded_keys.extend(reply.superseded_keys);
        total.superseded_keys.truncate(Written::MAX_NAMED_KEYS);
    }

    fn say_how_far(&self, error: &anyhow::Error) {
        let code = error.downcast_ref::<ServiceError>().map(|error| error.code);
        match (&self.reached, code) {
            (Some(place), Some(ErrorCode::Conflict)) => self.note(format!("sent up to {place}")),
            (Some(place), _) => {
                self.note(format!("{}, up to {place}", summary(&self.total, "document")))
            }
            // A conflict says itself what stands.
            (None, Some(ErrorCode::Conflict)) => {}
            (None, Some(_)) => self.note("no write was confirmed"),
            (None, None) => self.note("nothing was written"),
        }
    }

    fn note(&self, message: impl Display) {
        self.progress.suspend(|| output::note(message));
    }
}

/// Never an existing file, which may be the very input or hold an earlier push's refusals.
fn create_refused_file(given: Option<&Path>, namespace: &str) -> Result<(PathBuf, File)> {
    let mut path = given.map_or_else(|| format!("{namespace}.refused.jsonl").into(), PathBuf::from);
    for number in (2..).take_while(|_| given.is_none()) {
        if !path.exists() {
            break;
        }
        path = format!("{namespace}.refused-{number}.jsonl").into();
    }
    let file = File::create_new(&path)
        .with_context(|| format!("cannot keep the refused documents in {}", path.display()))?;
    Ok((path, file))
}
