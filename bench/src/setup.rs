//! Loaded buckets, which are kept between runs, and the processes that read them.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use anyhow::{Result, ensure};
use tempfile::TempDir;

use crate::{
    clients::Http,
    corpus,
    processes::{Server, binary, free_addresses, ysearch},
};

pub const CORPUS: &str = "corpus";

/// A folder that `fill` has filled, in this run or an earlier one.
pub fn kept(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = corpus::path("serving")?.join(name);
    if !folder.join("filled").exists() {
        drop(fs::remove_dir_all(&folder));
        fs::create_dir_all(&folder)?;
        fill(&folder)?;
        fs::write(folder.join("filled"), "")?;
    }
    Ok(folder)
}

pub fn start(
    role: &str,
    data: &Path,
    store: impl AsRef<OsStr>,
    more: impl FnOnce(&mut Command),
) -> Result<Server> {
    let [address] = free_addresses()?;
    fs::create_dir_all(data)?;
    let mut command = ysearch(role, &address, data, store);
    more(&mut command);
    Server::start(command, &address, data)
}

pub fn set(command: &mut Command, assignments: &[&str]) {
    command.args(assignments.iter().flat_map(|assignment| ["--set", assignment]));
}

pub fn serve(data: &Path) -> Result<Server> {
    start("serve", data, data.join("bucket"), |_| ())
}

pub fn push(server: &Server, namespace: &str, file: &Path) -> Result<()> {
    push_as(server, namespace, &corpus::schema(true), file)
}

pub fn push_as(server: &Server, namespace: &str, schema: &str, file: &Path) -> Result<()> {
    Http::new(&server.address).text(
        "PUT",
        &format!("/v1/namespaces/{namespace}/schema"),
        schema,
    )?;
    let mut push = Command::new(binary());
    push.args(["push", "--server", &format!("http://{}", server.address), namespace]).arg(file);
    ensure!(push.stdout(Stdio::null()).status()?.success(), "the push failed");
    Ok(())
}

/// The data folder of a `serve` that took the corpus with its default settings.
pub fn loaded() -> Result<PathBuf> {
    kept(CORPUS, |data| push(&serve(data)?, CORPUS, &corpus::path("corpus.jsonl")?))
}

/// Those of one class, or of all.
pub fn queries(class: Option<&str>) -> Result<Vec<String>> {
    let all = corpus::queries()?.into_iter();
    Ok(all
        .filter(|tagged| class.is_none_or(|class| tagged.tags == [class]))
        .map(|tagged| tagged.query)
        .collect())
}

/// A coordinator and workers that have never read anything.
pub struct Readers {
    pub coordinator: Server,
    pub workers: Vec<Server>,
    _data: TempDir,
}

impl Readers {
    pub fn start(
        workers: usize,
        store: impl AsRef<OsStr>,
        more: impl Fn(&mut Command),
    ) -> Result<Self> {
        let data = tempfile::tempdir_in(corpus::path("serving")?)?;
        let worker =
            |number| start("worker", &data.path().join(format!("{number}")), &store, &more);
        let workers = (0..workers).map(worker).collect::<Result<Vec<_>>>()?;
        let addresses = Vec::from_iter(workers.iter().map(|worker| &*worker.address)).join(",");
        let coordinator = start("coordinator", data.path(), &store, |command| {
            more(command.args(["--workers", &addresses]));
        })?;
        Ok(Self { coordinator, workers, _data: data })
    }

    pub fn http(&self) -> Http {
        Http::new(&self.coordinator.address)
    }

    pub fn all(&self) -> impl Iterator<Item = &Server> {
        std::iter::once(&self.coordinator).chain(&self.workers)
    }
}
