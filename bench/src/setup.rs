//! Loaded buckets, which are kept between runs, and the processes that read them.

use std::{
    ffi::OsStr,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use anyhow::Result;
use tempfile::TempDir;

use crate::{
    clients::{Http, run_command},
    corpus,
    processes::{Minio, Server, free_addresses, start_members, ysearch},
};

pub const CORPUS: &str = "corpus";

/// A folder that `fill` has filled, in this run or an earlier one.
pub fn kept(name: &str, fill: impl FnOnce(&Path) -> Result<()>) -> Result<PathBuf> {
    let folder = corpus::path("kept")?.join(name);
    if !folder.join("filled").exists() {
        drop(fs::remove_dir_all(&folder));
        fs::create_dir_all(&folder)?;
        fill(&folder)?;
        fs::write(folder.join("filled"), "")?;
    }
    Ok(folder)
}

/// On the disk that holds the benchmarks' data.
pub fn scratch() -> Result<TempDir> {
    Ok(TempDir::new_in(corpus::path("")?)?)
}

/// The files below a folder, and their bytes.
pub fn usage(folder: &Path) -> (u64, u64) {
    let entries = walkdir::WalkDir::new(folder).into_iter().flatten();
    let files = entries.filter_map(|entry| entry.metadata().ok()).filter(|file| file.is_file());
    files.fold((0, 0), |(count, bytes), file| (count + 1, bytes + file.len()))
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
    run_command(&server.address, &["push", namespace, &file.to_string_lossy()])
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

/// Three control members, two builders, a worker and a coordinator.
pub struct Cluster {
    pub coordinator: Server,
    pub builders: [Server; 2],
    pub members: Vec<Server>,
    _worker: Server,
}

impl Cluster {
    /// Its bucket is a folder, unless it is given MinIO's address.
    pub fn start(folder: &Path, minio: Option<&str>) -> Result<Self> {
        let members = start_members(folder, minio)?;
        let store = minio.map_or_else(|| folder.join("bucket"), |_| Minio::STORE.into());
        let start = |role: &str, name: &str, arguments: &[&str]| {
            start(role, &folder.join(name), &store, |command| {
                command.args(arguments).envs(minio.map(Minio::environment).into_iter().flatten());
            })
        };
        let control = ["--control", &addresses(&members)];
        let builders = [start("builder", "a", &control)?, start("builder", "b", &control)?];
        let worker = start("worker", "worker", &[])?;
        let others = ["--builders", &addresses(&builders), "--workers", &worker.address];
        let coordinator = start("coordinator", "coordinator", &[&control[..], &others].concat())?;
        Ok(Self { coordinator, builders, members, _worker: worker })
    }
}

fn addresses(servers: &[Server]) -> String {
    Vec::from_iter(servers.iter().map(|server| &*server.address)).join(",")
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
        let data = scratch()?;
        let worker =
            |number| start("worker", &data.path().join(format!("{number}")), &store, &more);
        let workers = (0..workers).map(worker).collect::<Result<Vec<_>>>()?;
        let coordinator = start("coordinator", data.path(), &store, |command| {
            more(command.args(["--workers", &addresses(&workers)]));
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
