//! Starts the real binary on a port that the system picks, and talks to it as a user does.

use std::{
    fs::{self, File},
    io::{BufRead, BufReader, Seek, Write},
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus, Stdio},
    sync::Arc,
    thread,
    time::Duration,
};

use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;
use tempfile::TempDir;

pub const SWEEP_AT_ONCE: [&str; 6] = [
    "catalog.retention=0s",
    "gc.sweep_enabled=true",
    "gc.quarantine_age=0s",
    "gc.max_stream_lifetime=0s",
    "gc.grace=0s",
    "gc.min_upload_age=0s",
];

/// The binary, untouched by the settings and credentials of whoever runs the tests.
pub fn ysearch() -> Command {
    wrapped(&[])
}

/// `TESTED_BINARY` names another build, such as a release. It will lack the pause points.
pub fn wrapped(wrapper: &[String]) -> Command {
    let binary = std::env::var("TESTED_BINARY").unwrap_or(env!("CARGO_BIN_EXE_ysearch").into());
    let words = [wrapper, &[binary]].concat();
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]).env_clear();
    command
}

pub fn example(name: &str) -> String {
    format!("{}/../examples/{name}", env!("CARGO_MANIFEST_DIR"))
}

/// Polls until `probe` gives a value. The bound only keeps a broken test from hanging.
#[track_caller]
pub fn eventually<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    for _ in 0..6000 {
        if let Some(value) = probe() {
            return value;
        }
        thread::sleep(Duration::from_millis(20));
    }
    panic!("gave up waiting until {what}");
}

pub fn files_under(folder: &Path) -> Vec<PathBuf> {
    let entries = walkdir::WalkDir::new(folder).sort_by_file_name().into_iter().flatten();
    entries.filter(|entry| entry.file_type().is_file()).map(|entry| entry.into_path()).collect()
}

/// Less the files of puts under way, which for a moment lie beside their finished objects.
pub fn objects_under(folder: &Path) -> Vec<PathBuf> {
    files_under(folder).into_iter().filter(|file| !file.to_string_lossy().contains('#')).collect()
}

/// What a finished command left.
#[derive(Debug)]
pub struct Output {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Output {
    pub fn of(command: &mut Command, input: impl AsRef<[u8]>) -> Self {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input.as_ref()).and_then(|()| stdin.rewind()).unwrap();
        let output = command.stdin(stdin).output().unwrap();
        let [stdout, stderr] = [output.stdout, output.stderr].map(String::from_utf8);
        Self { code: output.status.code(), stdout: stdout.unwrap(), stderr: stderr.unwrap() }
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self
    }

    #[track_caller]
    pub fn fails_with(self, causes: &[&str]) -> Self {
        assert_eq!(self.code, Some(1), "{self:?}");
        for cause in causes {
            assert!(self.stderr.contains(cause), "no {cause:?} in: {}", self.stderr);
        }
        self
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.succeeds().stdout).unwrap()
    }
}

/// A process of any role, in a folder of its own. Dropping it kills it.
pub struct Server {
    /// `HOST:PORT`, which a restart keeps if the arguments give `--listen`.
    pub address: String,
    /// Used by the next start.
    pub arguments: Vec<String>,
    pub environment: Vec<(String, String)>,
    /// A command that becomes the server, with the same process ID.
    pub wrapper: Vec<String>,
    folder: TempDir,
    child: Option<Child>,
    log: Arc<Mutex<String>>,
}

impl Server {
    pub fn serve() -> Self {
        Self::start(&["serve"])
    }

    pub fn start(arguments: &[&str]) -> Self {
        let mut server = Self::stopped(arguments);
        server.restart();
        server
    }

    pub fn stopped(arguments: &[&str]) -> Self {
        Self {
            address: String::new(),
            arguments: arguments.iter().map(|&argument| argument.to_owned()).collect(),
            environment: Vec::new(),
            wrapper: Vec::new(),
            folder: tempfile::tempdir().unwrap(),
            child: None,
            log: Arc::default(),
        }
    }

    /// The server's working folder, which is also that of its clients.
    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn data(&self) -> PathBuf {
        self.folder().join("ysearch-data")
    }

    /// What the server has printed, over all its starts.
    pub fn log(&self) -> String {
        self.log.lock().clone()
    }

    pub fn write_file(&self, name: &str, content: impl AsRef<[u8]>) {
        File::create(self.folder().join(name)).unwrap().write_all(content.as_ref()).unwrap();
    }

    pub fn read_file(&self, name: &str) -> String {
        fs::read_to_string(self.folder().join(name)).unwrap()
    }

    /// Kills the process if it runs, and starts it on the same folder.
    #[track_caller]
    pub fn restart(&mut self) {
        self.kill();
        let mut command = wrapped(&self.wrapper);
        command.args(&self.arguments).envs(self.environment.clone()).current_dir(self.folder());
        if !self.arguments.iter().any(|argument| argument == "--listen") {
            command.args(["--listen", "127.0.0.1:0"]);
        }
        let child = command.stdin(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        let lines = BufReader::new(self.child.insert(child).stderr.take().unwrap()).lines();
        let log = self.log.clone();
        let mut lines = lines.map_while(Result::ok).inspect(move |line| {
            log.lock().extend([line.as_str(), "\n"]);
        });
        let address = lines
            .find_map(|line| Some(line.split_once("ready at http")?.1.split_once("//")?.1.into()));
        self.address = address.unwrap_or_else(|| panic!("the server ended: {}", self.log()));
        thread::spawn(move || lines.count());
    }

    pub fn kill(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().and_then(|()| child.wait()).unwrap();
        }
    }

    /// Has the server wait at one of the builder's named steps, until [`Self::resume_from`].
    pub fn pause_at(&self, step: &str) {
        self.log.lock().clear();
        self.write_file(&format!("pause at {step}"), "");
    }

    pub fn is_paused_at(&self, step: &str) -> bool {
        self.log().contains(&format!("paused at {step}"))
    }

    pub fn resume_from(&self, step: &str) {
        fs::remove_file(self.folder().join(format!("pause at {step}"))).unwrap();
    }

    /// Kills the server when `cause` has brought it to a step.
    #[track_caller]
    pub fn kill_at(&mut self, step: &str, cause: impl FnOnce(&Self) + Send) {
        self.pause_at(step);
        thread::scope(|scope| {
            scope.spawn(|| cause(self));
            eventually(step, || self.is_paused_at(step).then_some(()));
            self.signal(Signal::KILL);
        });
        self.resume_from(step);
        self.kill();
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(self.child.as_ref().unwrap()), signal).unwrap();
    }

    #[cfg(target_os = "linux")]
    pub fn peak_megabytes(&self) -> u64 {
        let status = format!("/proc/{}/status", self.child.as_ref().unwrap().id());
        let status = std::fs::read_to_string(status).unwrap();
        status
            .split("VmHWM:")
            .nth(1)
            .unwrap()
            .split_whitespace()
            .next()
            .unwrap()
            .parse::<u64>()
            .unwrap()
            / 1000
    }

    /// Sends SIGTERM, and waits for the end.
    pub fn terminate(&mut self) -> ExitStatus {
        self.signal(Signal::TERM);
        let status = eventually("the server ends", || self.child.as_mut()?.try_wait().unwrap());
        self.child = None;
        status
    }

    pub fn client(&self, arguments: &[&str]) -> Command {
        let mut command = ysearch();
        command.args(arguments).env("YSEARCH_SERVER", &self.address).current_dir(self.folder());
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Output {
        self.pipe(arguments, "")
    }

    pub fn pipe(&self, arguments: &[&str], input: impl AsRef<[u8]>) -> Output {
        Output::of(&mut self.client(arguments), input)
    }

    /// Runs a command with `--json`.
    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        self.run(&[&["--json"], arguments].concat()).json()
    }

    #[track_caller]
    pub fn push(&self, namespace: &str, documents: impl IntoIterator<Item = Value>) -> Value {
        let lines = String::from_iter(documents.into_iter().map(|line| format!("{line}\n")));
        self.pipe(&["--json", "push", namespace, "-"], lines).json()
    }

    pub fn apply_schema(&self, namespace: &str, schema: &Value) -> Output {
        self.pipe(&["schema", "apply", namespace, "-"], schema.to_string())
    }

    /// The keys that `ysearch search NAMESPACE ARGUMENTS…` finds, sorted.
    #[track_caller]
    pub fn keys(&self, namespace: &str, arguments: &[&str]) -> Vec<String> {
        let reply = self.json(&[&["search", namespace, "--limit", "10000"], arguments].concat());
        let mut keys = keys_of(&reply);
        keys.sort();
        keys
    }

    /// The status and the body of a request under `/v1/namespaces/`, unless its path starts with
    /// a slash. No answer is status 0.
    pub fn http(&self, method: &str, path: &str, body: impl ToString) -> (u16, Value) {
        self.http_with(method, path, &[("content-type", "application/json")], body)
    }

    pub fn http_with(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl ToString,
    ) -> (u16, Value) {
        let config = ureq::config::Config::builder().http_status_as_error(false).proxy(None);
        let under = if path.starts_with('/') { "" } else { "/v1/namespaces/" };
        let url = format!("http://{}{under}{path}", self.address);
        let request = ureq::http::Request::builder().method(method).uri(url);
        let request =
            headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let request = request.body(body.to_string());
        match config.build().new_agent().run(request.unwrap()) {
            Ok(reply) => {
                let status = reply.status().as_u16();
                let body =
                    std::io::read_to_string(reply.into_body().into_reader()).unwrap_or_default();
                (status, serde_json::from_str(&body).unwrap_or(body.into()))
            }
            Err(error) => (0, error.to_string().into()),
        }
    }

    #[track_caller]
    pub fn search(&self, namespace: &str, request: Value) -> Value {
        let (status, reply) = self.http("POST", &format!("{namespace}/search"), request);
        assert_eq!(status, 200, "{reply}");
        reply
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.kill();
        if thread::panicking() {
            eprintln!("--- {}\n{}", self.arguments.join(" "), self.log());
        }
    }
}

/// In the order of the hits.
pub fn keys_of(reply: &Value) -> Vec<String> {
    let hits = reply["hits"].as_array().unwrap();
    hits.iter().map(|hit| hit["key"].as_str().unwrap().to_owned()).collect()
}
