//! Lucene, from OpenSearch's folder, with our tokens and as many segments, of the same sizes.

use std::{
    io::{BufRead, BufReader, BufWriter, Write},
    path::{Path, PathBuf},
    process::{Child, ChildStdin, ChildStdout, Command, Stdio},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use ysearch_bench::{
    corpus::{self, Article},
    opensearch,
    processes::script,
};
use ysearch_model::Analyzer;

use crate::{
    layout::{Layout, deleted_keys},
    workload::{Answer, Contender, Timed, Workload},
};

pub struct Lucene {
    child: Child,
    input: BufWriter<ChildStdin>,
    output: BufReader<ChildStdout>,
}

pub fn index(layout: Layout, segment_sizes: &[u32]) -> Result<PathBuf> {
    layout.index("lucene", &|layout, folder| {
        let mut lucene = Lucene::open(folder)?;
        let (segments, wanted) = match layout {
            Layout::Pushed => (lucene.fill(segment_sizes)?, segment_sizes.len()),
            Layout::Merged => (lucene.ask(["merge", "0"])?, 1),
            Layout::Thinned => {
                let keys = deleted_keys()?;
                lucene.send(["delete", &keys.len().to_string()])?;
                (lucene.ask(keys)?, 1)
            }
        };
        ensure!(segments == wanted, "Lucene has {segments} segments");
        Ok(())
    })
}

impl Lucene {
    pub fn open(folder: &Path) -> Result<Self> {
        let prefix = opensearch::prefix()?;
        let mut child = Command::new(prefix.join("lib/jvm/bin/java"))
            .args(["-Xms2g", "-Xmx2g", "-XX:+UseParallelGC", "--add-modules=jdk.incubator.vector"])
            .args(["--enable-native-access=ALL-UNNAMED", "--class-path"])
            .args([&prefix.join("libexec/opensearch/lib/*"), &script("peers/LucenePeer.java")])
            .arg(folder)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).context("no pipes")?;
        Ok(Self { child, input: BufWriter::new(input), output: BufReader::new(output) })
    }

    fn fill(&mut self, segment_sizes: &[u32]) -> Result<usize> {
        let (corpus, mut segments) = (corpus::read("corpus.jsonl")?, 0);
        let mut lines = corpus.lines();
        for &size in segment_sizes {
            self.send(["add", &size.to_string()])?;
            for line in lines.by_ref().take(size as usize) {
                let Article { id, title, body, source, words } = serde_json::from_str(line)?;
                let [title_tokens, body_tokens] =
                    [&title, &body].map(|text| Analyzer::default().tokens(text).join(" "));
                self.send([id, title, body, title_tokens, body_tokens, source, words.to_string()])?;
            }
            segments = self.ask([""; 0])?;
        }
        Ok(segments)
    }

    fn send(&mut self, strings: impl IntoIterator<Item: AsRef<str>>) -> Result<()> {
        for string in strings {
            self.input.write_all(&(string.as_ref().len() as u32).to_be_bytes())?;
            self.input.write_all(string.as_ref().as_bytes())?;
        }
        Ok(())
    }

    /// Sends the end of a command, and reads its answer.
    fn ask<T: DeserializeOwned>(&mut self, last: impl IntoIterator<Item: AsRef<str>>) -> Result<T> {
        self.send(last)?;
        self.input.flush()?;
        let mut line = String::new();
        self.output.read_line(&mut line)?;
        serde_json::from_str(&line).context("Lucene's answer")
    }
}

impl Contender for Lucene {
    fn pass(&mut self, queries: &[String], workload: &Workload) -> Result<Vec<Timed>> {
        let Workload { limit, count, fields, filter, .. } = workload;
        self.send(["search", &limit.to_string(), &count.to_string(), &fields.join(",")])?;
        self.send([filter.as_deref().unwrap_or_default(), &queries.len().to_string()])?;
        let answers: Vec<(Answer, u64)> = self.ask(queries)?;
        Ok(answers.into_iter().map(|(answer, time)| (answer, Duration::from_nanos(time))).collect())
    }
}

impl Drop for Lucene {
    fn drop(&mut self) {
        drop(self.child.kill());
        drop(self.child.wait());
    }
}
