//! The large jobs: a merge beside tantivy's, and each of them at ten times the corpus.

use std::{fs, io::Write, process::Stdio, time::Instant};

use anyhow::{Context, Result, ensure};
use tantivy::Index;
use tempfile::TempDir;
use ysearch_bench::{
    clients::{Http, command, corpus_path, run_command, search_body},
    corpus::{self, SEGMENT_DOCUMENTS},
    processes::Server,
    setup::{self, CORPUS},
    table::Table,
    tantivy_corpus,
    timing::{cpu_time, wall_time},
};

use crate::describe;

/// Each job has a server of its own, so the peak is the job's.
struct Cost {
    seconds: f64,
    cpu_seconds: f64,
    peak_megabytes: f64,
}

/// A data folder for so many copies of the corpus, each under keys of its own.
struct Copies {
    count: usize,
    documents: u64,
    data: TempDir,
    environment: &'static [(&'static str, &'static str)],
}

/// The allocator then returns freed memory at once, so that little but the heap is resident.
const TIGHT: [(&str, &str); 2] = [("MIMALLOC_PURGE_DELAY", "0"), ("MIMALLOC_ALLOW_THP", "0")];

type Job = (&'static str, fn(&Copies) -> Result<Cost>);

const JOBS: [Job; 5] = [
    ("push", Copies::push),
    ("search", Copies::search),
    ("export", Copies::export),
    ("recovery", Copies::recover),
    ("merge", Copies::merge),
];

pub fn merge_beside_tantivy() -> Result<()> {
    let (copy, folder) = (Copies::new(1, &[])?, setup::scratch()?);
    copy.push()?;
    let ours = copy.merge()?;
    let index = Index::create_in_dir(folder.path(), tantivy_corpus::schema().0)?;
    let segments = (copy.documents as usize).div_ceil(SEGMENT_DOCUMENTS);
    tantivy_corpus::fill(&index, &vec![SEGMENT_DOCUMENTS as u32; segments])?;
    let ((merged, cpu), time) = wall_time(|| cpu_time(|| tantivy_corpus::merge(&index)));
    ensure!(u64::from(merged?) == copy.documents);

    let table = Table::start(&format!("Merging {segments} segments"), "tantivy");
    table.cost("seconds", ours.seconds, time.as_secs_f64(), Some(1.0));
    table.cost("CPU-seconds", ours.cpu_seconds, cpu.as_secs_f64(), None);
    println!("\nserve peaks at {:.0} MB resident.", ours.peak_megabytes);
    Ok(())
}

pub fn ten_times() -> Result<()> {
    let sizes = [Copies::new(1, &TIGHT)?, Copies::new(10, &TIGHT)?];
    println!(
        "\n| Once, and ten times | Seconds | CPU-seconds | Peak MB resident |\n|---|---|---|---|"
    );
    for (name, job) in JOBS {
        let costs = [job(&sizes[0])?, job(&sizes[1])?];
        let both = |figure: fn(&Cost) -> f64| {
            let [once, tenfold] = costs.each_ref().map(figure);
            format!("{once:.1}, {tenfold:.1}: {:.1}x", tenfold / once)
        };
        let cpu = both(|cost| cost.cpu_seconds);
        let (time, peak) = (both(|cost| cost.seconds), both(|cost| cost.peak_megabytes));
        println!("| {name} | {time} | {cpu} | {peak} |");
    }
    Ok(())
}

impl Copies {
    fn new(count: usize, environment: &'static [(&str, &str)]) -> Result<Self> {
        let documents = (count * corpus::read("corpus.jsonl")?.lines().count()) as u64;
        Ok(Self { count, documents, data: setup::scratch()?, environment })
    }

    fn serve(&self, settings: &[&str]) -> Result<Server> {
        let data = self.data.path();
        setup::start("serve", data, data.join("bucket"), |command| {
            setup::set(command.envs(self.environment.iter().copied()), settings)
        })
    }

    /// Runs a job, which must leave every document there.
    fn cost(&self, server: &Server, job: impl FnOnce() -> Result<()>) -> Result<Cost> {
        let (began, cpu) = (Instant::now(), server.cpu_time()?);
        job()?;
        let cost = Cost {
            seconds: began.elapsed().as_secs_f64(),
            cpu_seconds: (server.cpu_time()? - cpu).as_secs_f64(),
            peak_megabytes: server.peak_megabytes()?,
        };
        ensure!(describe(&Http::new(&server.address), "documents")? == self.documents);
        Ok(cost)
    }

    fn push(&self) -> Result<Cost> {
        let (server, text) = (self.serve(&[])?, corpus::read("corpus.jsonl")?);
        Http::new(&server.address).text("PUT", &corpus_path("/schema"), &corpus::schema(true))?;
        self.cost(&server, || {
            let mut push = command(&server.address, &["push", CORPUS, "-"]);
            let mut push = push.stdin(Stdio::piped()).spawn()?;
            let mut input =
                std::io::BufWriter::with_capacity(1 << 16, push.stdin.take().context("no pipe")?);
            for (copy, line) in
                (0..self.count).flat_map(|copy| text.lines().map(move |line| (copy, line)))
            {
                let rest = line.strip_prefix(r#"{"id":""#).context("the key is not first")?;
                writeln!(input, r#"{{"id":"{copy}{rest}"#)?;
            }
            drop(input.into_inner()?);
            ensure!(push.wait()?.success(), "the push failed");
            Ok(())
        })
    }

    /// Each query once, warm, with a cache that grows as the data does.
    fn search(&self) -> Result<Cost> {
        let server = self.serve(&[&format!("cache.memory_bytes={}MiB", 512 * self.count)])?;
        let (http, queries) = (Http::new(&server.address), setup::queries(None)?);
        let pass = || {
            queries.iter().try_for_each(|query| http.search(CORPUS, &search_body(query)).map(drop))
        };
        pass()?;
        self.cost(&server, pass)
    }

    fn export(&self) -> Result<Cost> {
        let server = self.serve(&[])?;
        self.cost(&server, || run_command(&server.address, &["export", CORPUS]))
    }

    /// From a start without control state to the first write, which is an update.
    fn recover(&self) -> Result<Cost> {
        fs::remove_dir_all(self.data.path().join("control"))?;
        let (server, start) = wall_time(|| self.serve(&[]));
        let (server, text) = (server?, corpus::read("corpus.jsonl")?);
        let update = text.lines().next().context("no corpus")?.replacen(r#"":""#, r#"":"0"#, 1);
        let write =
            self.cost(&server, || crate::write(&Http::new(&server.address), &update).map(drop))?;
        let cpu_seconds = server.cpu_time()?.as_secs_f64();
        Ok(Cost { seconds: start.as_secs_f64() + write.seconds, cpu_seconds, ..write })
    }

    fn merge(&self) -> Result<Cost> {
        let server = self.serve(&["compaction.max_segment_bytes=10GiB"])?;
        let cost =
            self.cost(&server, || run_command(&server.address, &["compact", CORPUS, "--full"]))?;
        ensure!(describe(&Http::new(&server.address), "segments")? == 1);
        Ok(cost)
    }
}
