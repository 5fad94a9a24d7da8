//! Sends a job file to a worker, and follows it to its end.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use axum::body::{Body, Bytes};
use hyper::header::{self, HeaderValue};
use hyper::{Method, StatusCode, Uri};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpStream, UnixStream};
use tokio::runtime::Runtime;
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;

use crate::listener::Stream;
use crate::protocol::{INSTANCE, Problem, Request, Stage, Submission, new_id};
use crate::secrets::Token;
use crate::tls::connector;

/// How long the worker holds an answer back, which is also how often progress is seen.
const WAIT_SECONDS: f64 = 0.25;
const TIME_FOR_AN_ANSWER: Duration = Duration::from_secs(40);
/// How long a worker that has answered before is tried again.
const TIME_TO_RETURN: Duration = Duration::from_secs(60);

/// Reaches one worker. Several threads may share it.
pub struct Client {
    place: Place,
    runtime: Runtime,
}

enum Place {
    Unix(PathBuf),
    Tcp {
        host: String,
        port: u16,
        token: Token,
        tls: Option<TlsConnector>,
    },
}

/// Why a submission has no end that the client knows of.
#[derive(Debug, thiserror::Error)]
pub enum Trouble {
    /// The job file is wrong, and has not run.
    #[error("{0}")]
    Invalid(String),
    /// It has not run, for a reason that may pass.
    #[error("{0}")]
    Refused(String),
    /// The worker may have taken it.
    #[error("{0}, so the job may or may not have committed: look before running it again")]
    InDoubt(String),
}

struct Reply {
    status: StatusCode,
    instance: Option<HeaderValue>,
    body: Bytes,
}

impl Client {
    /// For the worker on this socket.
    pub fn unix(path: &Path) -> anyhow::Result<Self> {
        Self::new(Place::Unix(path.to_owned()))
    }

    /// For the worker at `url`. Its certificate has to come from the one in the file `authority`, or else from a public authority.
    pub fn tcp(url: &str, token: Token, authority: Option<&Path>) -> anyhow::Result<Self> {
        const FORM: &str = "the worker's URL has the form https://HOST:PORT";
        let url: Uri = url.parse().ok().context(FORM)?;
        let host = url.host().context(FORM)?.trim_matches(['[', ']']).to_owned();
        ensure!(url.path() == "/", FORM);
        let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
        let (tls, usual_port) = match url.scheme_str() {
            Some("https") => (Some(connector(authority)?), 443),
            Some("http") if is_loopback => (None, 80),
            Some("http") => bail!("beyond loopback, the token and the job's passwords need https"),
            _ => bail!(FORM),
        };
        let port = url.port_u16().unwrap_or(usual_port);
        Self::new(Place::Tcp { host, port, token, tls })
    }

    fn new(place: Place) -> anyhow::Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        Ok(Self { place, runtime })
    }

    /// Submits `request`, and returns when all of its jobs have ended.
    ///
    /// `see` gets its state several times a second, each time with the results that are new. A request whose answer is
    /// lost is sent again under the same id, and so runs once.
    pub fn run(
        &self,
        request: &Request,
        is_cancelled: impl Fn() -> bool,
        mut see: impl FnMut(Submission),
    ) -> Result<(), Trouble> {
        let instance = self.greet()?;
        let body =
            serde_json::to_vec(request).map_err(|_| Trouble::Invalid("the job file's path is not UTF-8".to_owned()))?;
        let mut body = Some(Bytes::from(body));
        let id = new_id();
        let mut seen = 0;
        loop {
            let target = format!("/jobs/{id}?wait={WAIT_SECONDS}&from={seen}");
            let is_first = body.is_some();
            let method = match (is_first, is_cancelled()) {
                (true, _) => Method::PUT,
                (false, true) => Method::DELETE,
                (false, false) => Method::GET,
            };
            let reply = self.insist(&method, &target, &instance, &body.take().unwrap_or_default())?;
            let submission = reply.submission(is_first)?;
            let has_ended = submission.state == Stage::Ended;
            seen += submission.results.len();
            see(submission);
            if has_ended {
                return Ok(());
            }
        }
    }

    /// Finds out which start of the worker this is, before anything is sent that must not run twice.
    fn greet(&self) -> Result<HeaderValue, Trouble> {
        let reply = self.ask(&Method::GET, "/health", None, Bytes::new());
        let reply =
            reply.map_err(|error| Trouble::Refused(format!("no worker answers at {}: {error:#}", self.place)))?;
        match &reply.instance {
            Some(instance) if reply.status.is_success() => Ok(instance.clone()),
            _ => Err(Trouble::Refused(format!("{}: {}", self.place, reply.problem()))),
        }
    }

    fn insist(&self, method: &Method, target: &str, instance: &HeaderValue, body: &Bytes) -> Result<Reply, Trouble> {
        let start = Instant::now();
        loop {
            let error = match self.ask(method, target, Some(instance), body.clone()) {
                Ok(reply) => return Ok(reply),
                Err(error) => error,
            };
            if is_gone(&error) || start.elapsed() > TIME_TO_RETURN {
                return Err(Trouble::InDoubt(format!(
                    "the worker at {} is lost ({error:#})",
                    self.place
                )));
            }
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    fn ask(&self, method: &Method, target: &str, instance: Option<&HeaderValue>, body: Bytes) -> anyhow::Result<Reply> {
        let mut request = hyper::Request::builder()
            .method(method)
            .uri(target)
            .header(header::CONTENT_TYPE, "application/json");
        request = match &self.place {
            Place::Unix(_) => request.header(header::HOST, "localhost"),
            Place::Tcp { token, .. } => request
                .header(header::HOST, self.place.to_string())
                .header(header::AUTHORIZATION, token.header()),
        };
        if let Some(instance) = instance {
            request = request.header(INSTANCE, instance);
        }
        let request = request.body(Body::from(body))?;
        let answer = async { tokio::time::timeout(TIME_FOR_AN_ANSWER, self.exchange(request)).await };
        self.runtime.block_on(answer).context("it did not answer in time")?
    }

    async fn exchange(&self, request: hyper::Request<Body>) -> anyhow::Result<Reply> {
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(self.place.connect().await?)).await?;
        let asking = async move {
            let (head, body) = sender.send_request(request).await?.into_parts();
            Ok(Reply {
                status: head.status,
                instance: head.headers.get(INSTANCE).cloned(),
                body: axum::body::to_bytes(Body::new(body), usize::MAX).await?,
            })
        };
        // The connection ends when its sender is dropped, and the reply has any error of it that matters.
        tokio::join!(asking, connection).0
    }
}

/// Whether nothing listens there any more. A worker that starts there later would know nothing of the job.
fn is_gone(error: &anyhow::Error) -> bool {
    use std::io::ErrorKind::{ConnectionRefused, NotFound};
    let cause = error.downcast_ref::<std::io::Error>();
    cause.is_some_and(|cause| matches!(cause.kind(), ConnectionRefused | NotFound))
}

impl Place {
    async fn connect(&self) -> anyhow::Result<Box<dyn Stream>> {
        match self {
            Self::Unix(path) => {
                let stream = UnixStream::connect(path).await?;
                // A worker's socket admits only its owner and root, so anyone else's is a stranger's.
                let user = rustix::process::geteuid();
                let owner = stream.peer_cred()?.uid();
                ensure!(
                    user.is_root() || [0, user.as_raw()].contains(&owner),
                    "it is a socket of user {owner}, who gets no job's secrets"
                );
                Ok(Box::new(stream))
            }
            Self::Tcp { host, port, tls, .. } => {
                let stream = TcpStream::connect((host.as_str(), *port)).await?;
                stream.set_nodelay(true)?;
                match tls {
                    Some(tls) => Ok(Box::new(
                        tls.connect(ServerName::try_from(host.clone())?, stream).await?,
                    )),
                    None => Ok(Box::new(stream)),
                }
            }
        }
    }
}

impl std::fmt::Display for Place {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Unix(path) => path.display().fmt(f),
            Self::Tcp { host, port, .. } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp { host, port, .. } => write!(f, "{host}:{port}"),
        }
    }
}

impl Reply {
    /// `is_first` says whether it answers the request that has the job file.
    fn submission(&self, is_first: bool) -> Result<Submission, Trouble> {
        match self.status {
            StatusCode::OK | StatusCode::CREATED => serde_json::from_slice(&self.body)
                .map_err(|error| Trouble::InDoubt(format!("the worker's answer cannot be read ({error})"))),
            StatusCode::BAD_REQUEST | StatusCode::UNPROCESSABLE_ENTITY | StatusCode::PAYLOAD_TOO_LARGE if is_first => {
                Err(Trouble::Invalid(self.problem()))
            }
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE if is_first && self.instance.is_some() => {
                Err(Trouble::Refused(self.problem()))
            }
            _ => Err(Trouble::InDoubt(self.problem())),
        }
    }

    fn problem(&self) -> String {
        match serde_json::from_slice(&self.body) {
            Ok(Problem { error }) => error,
            Err(_) => format!("the answer is {}", self.status),
        }
    }
}
