//! `unmoor serve`, through `unmoor submit`, curl and bare HTTP.

mod confinement;
mod lifecycle;
mod parity;
mod shop;
mod transports;

use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};

use serde_json::json;
use unmoor_fixtures::host::signal;
use unmoor_tests::build::{fixture, output};
use unmoor_tests::eventually;

use crate::*;

/// A worker in a folder of its own.
struct Worker {
    process: Child,
    home: Workspace,
    /// What it says that it listens on.
    address: String,
}

impl Worker {
    fn start(flags: &[&str]) -> Self {
        Self::start_with(|serve| _ = serve.args(flags))
    }

    fn start_with(prepare: impl FnOnce(&mut Command)) -> Self {
        let home = Workspace::new();
        let mut serve = unmoor();
        serve.args(["serve", "--connectors"]).arg(output().join("examples"));
        serve
            .env("UNMOOR_SOCKET", home.path("socket"))
            .current_dir(home.path(""));
        prepare(&mut serve);
        let process = serve.stderr(File::create(home.path("log")).unwrap()).spawn().unwrap();
        let address = String::new();
        let mut worker = Self { process, home, address };
        eventually(|| worker.log().contains('\n'));
        let log = worker.log();
        let address = log
            .strip_prefix("listening on ")
            .and_then(|rest| rest.split_once(", for "));
        worker.address = address.unwrap_or_else(|| panic!("{log}")).0.to_owned();
        worker
    }

    fn log(&self) -> String {
        fs::read_to_string(self.home.path("log")).unwrap()
    }

    fn submit(&self, job: impl AsRef<Path>) -> Command {
        let mut submit = unmoor();
        submit
            .args(["submit", "--json", "--socket", &self.address])
            .arg(job.as_ref());
        submit
    }

    /// Sends a request, and leaves its answer unread.
    fn send(&self, request: &str, body: &str) -> UnixStream {
        let mut socket = UnixStream::connect(&self.address).unwrap();
        write!(
            socket,
            "{request} HTTP/1.0\r\nContent-Length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        socket
    }

    fn ask(&self, request: &str, body: &str) -> (u16, Value) {
        let (status, body) = answer_on(self.send(request, body));
        (status, serde_json::from_str(&body).unwrap_or(body.into()))
    }

    fn metric(&self, name: &str) -> f64 {
        let page = answer_on(self.send("GET /metrics", "")).1;
        let value = page.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        value.unwrap_or_else(|| panic!("{page}")).parse().unwrap()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        _ = self.process.kill().and_then(|()| self.process.wait());
    }
}

fn answer_on(mut socket: UnixStream) -> (u16, String) {
    let mut answer = String::new();
    socket.read_to_string(&mut answer).unwrap();
    let (head, body) = answer.split_once("\r\n\r\n").unwrap();
    (head[9..12].parse().unwrap(), body.to_owned())
}

fn spawn(command: &mut Command) -> Child {
    command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap()
}

/// A job that reads a named pipe into the folder `out`, and so runs until the test closes that pipe.
struct Held {
    workspace: Workspace,
    file: PathBuf,
}

impl Held {
    fn new() -> Self {
        let workspace = Workspace::new();
        run(Command::new("mkfifo").arg(workspace.path("in.json")));
        let file = workspace.job_file("path = 'in.json'\ncolumns = { n = 'bigint' }", "path = 'out'");
        Self { workspace, file }
    }

    fn put(&self, worker: &Worker, id: &str) -> (u16, Value) {
        let request = format!("PUT /jobs/{id}?path={}", self.file.display());
        worker.ask(&request, &fs::read_to_string(&self.file).unwrap())
    }

    /// Returns once the job has opened the pipe.
    fn feed(&self) -> File {
        let mut pipe = File::create(self.workspace.path("in.json")).unwrap();
        writeln!(pipe, "{{\"n\": 1}}").unwrap();
        pipe
    }

    fn rows(&self) -> Vec<i64> {
        numbers(&self.workspace.path("out"))
    }
}
