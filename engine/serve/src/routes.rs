//! The HTTP interface. No answer quotes a request, which has secrets.

use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::body::{Body, Bytes};
use axum::extract::{Path, RawQuery, State};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::time::timeout;
use unmoor_engine::Engine;
use unmoor_job::Job;

use crate::admission::{NAMELESS, Rules};
use crate::history::Record;
use crate::metrics;
use crate::protocol::{INSTANCE, Problem, Request, Waiting, new_id};
use crate::queue::{Queue, Refusal};
use crate::secrets::Token;

/// A job file may have 4 MiB, and JSON adds to that.
const MAX_REQUEST_BYTES: usize = 8 << 20;
const MAX_ID_LENGTH: usize = 200;
const MAX_WAIT: Duration = Duration::from_secs(86_400);
const TIME_FOR_BODY: Duration = Duration::from_secs(30);

pub struct Service {
    pub queue: Queue,
    pub engine: Engine,
    rules: Rules,
    instance: HeaderValue,
    hasher: RandomState,
}

type Shared = State<Arc<Service>>;
type Answer = Result<Response, Failure>;

struct Failure(StatusCode, String);

impl Service {
    pub fn new(queue: Queue, engine: Engine, rules: Rules) -> Self {
        Self {
            queue,
            engine,
            rules,
            instance: new_id().try_into().expect("it has only digits and letters"),
            hasher: RandomState::new(),
        }
    }

    /// Returns whether it was new.
    fn add(&self, record: Record, request: Request) -> Result<bool, Failure> {
        let admitted = self.rules.admit(request);
        let admitted = admitted.map_err(|error| Failure(StatusCode::UNPROCESSABLE_ENTITY, error.to_string()))?;
        Ok(self.queue.add(record, admitted)?)
    }
}

pub fn router(service: Arc<Service>, token: Option<Token>) -> Router {
    let gate = middleware::from_fn_with_state((service.instance.clone(), token), gate);
    Router::new()
        .route("/jobs", get(list).post(submit))
        .route("/jobs/{id}", get(look).put(submit_as).delete(cancel))
        .route("/status", get(status))
        .route("/metrics", get(scrape))
        .route("/health", get(health))
        .fallback(async || {
            Failure(
                StatusCode::NOT_FOUND,
                "there are /jobs, /status, /metrics and /health".to_owned(),
            )
        })
        .method_not_allowed_fallback(async || {
            let problem = "that method does not apply here: send a job with POST to /jobs, or with PUT to /jobs/ID";
            Failure(StatusCode::METHOD_NOT_ALLOWED, problem.to_owned())
        })
        .layer(gate)
        .with_state(service)
}

async fn gate(
    State((instance, token)): State<(HeaderValue, Option<Token>)>,
    request: axum::extract::Request,
    next: Next,
) -> Response {
    let headers = request.headers();
    let credential = headers.get(header::AUTHORIZATION).and_then(|value| value.to_str().ok());
    if token.is_some_and(|token| !token.is_in(credential.unwrap_or_default())) {
        let failure = Failure(StatusCode::UNAUTHORIZED, "the token is missing or wrong".to_owned());
        return (
            [(header::WWW_AUTHENTICATE, "Bearer"), (header::CONNECTION, "close")],
            failure,
        )
            .into_response();
    }
    let mut response = if headers.get(INSTANCE).is_some_and(|expected| expected != instance) {
        Failure(
            StatusCode::PRECONDITION_FAILED,
            "the worker has been started again".to_owned(),
        )
        .into_response()
    } else {
        next.run(request).await
    };
    response.headers_mut().insert(INSTANCE, instance);
    response
}

async fn submit(service: Shared, query: RawQuery, headers: HeaderMap, body: Body) -> Answer {
    let key = headers.get("idempotency-key").map(HeaderValue::as_bytes);
    let id = key.map_or_else(new_id, |key| String::from_utf8_lossy(key).trim_matches('"').to_owned());
    submit_as(service, Path(id), query, headers, body).await
}

async fn submit_as(
    State(service): Shared,
    Path(id): Path<String>,
    RawQuery(query): RawQuery,
    headers: HeaderMap,
    body: Body,
) -> Answer {
    let is_in_an_id = |byte: u8| byte.is_ascii_alphanumeric() || b"-_.:+".contains(&byte);
    if !(1..=MAX_ID_LENGTH).contains(&id.len()) || !id.bytes().all(is_in_an_id) {
        return Err(bad(format!(
            "an id has up to {MAX_ID_LENGTH} letters, digits and `-_.:+`"
        )));
    }
    let body = read_body(&headers, body).await?;
    let (request, waiting) = parse(&headers, &query.unwrap_or_default(), &body)?;
    drop(body);
    let patience = patience(waiting)?;
    let record = Record {
        id: id.clone(),
        digest: service.hasher.hash_one(&request),
        path: request.path.as_ref().map(|path| path.display().to_string()),
        results: Vec::new(),
        rows: 0,
        is_ok: true,
    };
    // A worker that is full refuses before it parses.
    let mut is_new = service.queue.check(&id, record.digest)?;
    if is_new {
        let admitting = service.clone();
        is_new = blocking(move || admitting.add(record, request)).await?;
    }
    let mut answer = answer_after(&service.queue, &id, waiting.from, patience).await?;
    if is_new {
        *answer.status_mut() = StatusCode::CREATED;
    }
    Ok(answer)
}

async fn look(State(service): Shared, Path(id): Path<String>, RawQuery(query): RawQuery) -> Answer {
    let waiting: Waiting = of_query(&query.unwrap_or_default())?;
    answer_after(&service.queue, &id, waiting.from, patience(waiting)?).await
}

async fn cancel(State(service): Shared, Path(id): Path<String>, RawQuery(query): RawQuery) -> Answer {
    let waiting: Waiting = of_query(&query.unwrap_or_default())?;
    let patience = patience(waiting)?;
    service.queue.cancel(&id);
    answer_after(&service.queue, &id, waiting.from, patience).await
}

async fn list(State(service): Shared) -> Response {
    json(&service.queue.list())
}

async fn status(State(service): Shared) -> Response {
    let load = service.queue.load();
    let engine = blocking(move || service.engine.status()).await;
    json(&serde_json::json!({
        "version": env!("CARGO_PKG_VERSION"),
        "process": std::process::id(),
        "running": load.running,
        "queued": load.queued,
        "draining": load.is_draining,
        "engine": engine,
    }))
}

async fn scrape(State(service): Shared) -> Response {
    let load = service.queue.load();
    let page =
        blocking(move || metrics::render(&load.totals, load.running, load.queued, &service.engine.status())).await;
    ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], page).into_response()
}

async fn health(State(service): Shared) -> Answer {
    if service.queue.load().is_draining {
        return Err(Refusal::Draining.into());
    }
    Ok(json(&serde_json::json!({ "ok": true })))
}

/// Answers when the submission has ended, or has a result that the client lacks, or else after `patience`.
async fn answer_after(queue: &Queue, id: &str, from: Option<usize>, patience: Duration) -> Answer {
    let news = async {
        loop {
            let changed = queue.changed.notified();
            if queue.has_news(id, from) {
                return;
            }
            changed.await;
        }
    };
    _ = timeout(patience, news).await;
    Ok(json(&queue.get(id, from.unwrap_or(0))?))
}

async fn read_body(headers: &HeaderMap, body: Body) -> Result<Bytes, Failure> {
    let too_large = || {
        let problem = format!(
            "a request may have {} MiB, and has to arrive whole",
            MAX_REQUEST_BYTES >> 20
        );
        Failure(StatusCode::PAYLOAD_TOO_LARGE, problem)
    };
    let announced = headers
        .get(header::CONTENT_LENGTH)
        .and_then(|length| length.to_str().ok()?.parse().ok());
    if announced > Some(MAX_REQUEST_BYTES) {
        return Err(too_large());
    }
    match timeout(TIME_FOR_BODY, axum::body::to_bytes(body, MAX_REQUEST_BYTES)).await {
        Ok(body) => body.map_err(|_| too_large()),
        Err(_) => Err(Failure(
            StatusCode::REQUEST_TIMEOUT,
            "the request took too long to arrive".to_owned(),
        )),
    }
}

/// The body is a whole request in JSON, or else a job file whose flags are in the query.
fn parse(headers: &HeaderMap, query: &str, body: &[u8]) -> Result<(Request, Waiting), Failure> {
    let kind = headers.get(header::CONTENT_TYPE).map(HeaderValue::as_bytes);
    if kind.is_some_and(|kind| kind.starts_with(b"application/json")) {
        let request = serde_json::from_slice(body).map_err(|error| {
            bad(format!(
                "the JSON is no request: see line {}, column {}",
                error.line(),
                error.column()
            ))
        })?;
        return Ok((request, of_query(query)?));
    }
    let (waiting, flags): (Vec<_>, Vec<_>) = query
        .split('&')
        .partition(|pair| pair.starts_with("wait=") || pair.starts_with("from="));
    let mut request: Request = of_query(&flags.join("&"))?;
    let name = request.path.as_deref().unwrap_or(NAMELESS.as_ref());
    request.text =
        Job::decode(name, body).map_err(|error| Failure(StatusCode::UNPROCESSABLE_ENTITY, error.to_string()))?;
    Ok((request, of_query(&waiting.join("&"))?))
}

fn of_query<T: DeserializeOwned>(query: &str) -> Result<T, Failure> {
    serde_html_form::from_str(query).map_err(|_| {
        bad(
            "the query has an unknown parameter or a bad value: `wait` takes seconds, and a flag `true` or `false`"
                .to_owned(),
        )
    })
}

fn patience(waiting: Waiting) -> Result<Duration, Failure> {
    let patience = Duration::try_from_secs_f64(waiting.wait).map_err(|_| bad("`wait` takes seconds".to_owned()))?;
    Ok(patience.min(MAX_WAIT))
}

/// For work that may take a while, such as asking a guest for its status.
async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let done = tokio::task::spawn_blocking(work).await;
    done.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

fn json(value: &impl Serialize) -> Response {
    let text = serde_json::to_string(value).expect("it has only text for keys") + "\n";
    ([(header::CONTENT_TYPE, "application/json")], text).into_response()
}

fn bad(problem: String) -> Failure {
    Failure(StatusCode::BAD_REQUEST, problem)
}

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal {
            Refusal::Full => StatusCode::TOO_MANY_REQUESTS,
            Refusal::Draining | Refusal::Unrecorded(_) => StatusCode::SERVICE_UNAVAILABLE,
            Refusal::Taken => StatusCode::CONFLICT,
            Refusal::Forgotten => StatusCode::GONE,
            Refusal::Unknown => StatusCode::NOT_FOUND,
        };
        Self(status, refusal.to_string())
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let Self(status, error) = self;
        let error = unmoor_job::without_passwords(&error).into_owned();
        (status, json(&Problem { error })).into_response()
    }
}
