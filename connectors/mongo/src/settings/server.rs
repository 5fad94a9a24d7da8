//! The options that only a server has.

use std::time::Duration;

use bson::{Document, doc};
use jiff::tz::TimeZone;
use unmoor_records::{Error, Options, Supervisor};

use crate::feed::{Collection, keeps_id};
use crate::login::Login;
use crate::marks::Incremental;
use crate::query::{self, Query};
use crate::value::time;

pub const KEYS: [&str; 14] = [
    "uri",
    "database",
    "collection",
    "filter",
    "projection",
    "pipeline",
    "password_env",
    "parallelism",
    "timeout_seconds",
    "resume",
    "index",
    "incremental_field",
    "lag_seconds",
    "mark_name",
];

/// The stages that an incremental job refuses: they drop documents that the mark would pass, or add others every time.
const NOT_INCREMENTAL: [&str; 4] = ["$limit", "$skip", "$sample", "$unionWith"];

const MAX_TIMEOUT: Duration = Duration::from_secs(86_400);
const MAX_LAG_SECONDS: u64 = 366 * 86_400;

/// The keys of those that can also choose a collection of an archive.
pub const ARCHIVE_KEYS: [&str; 2] = ["database", "collection"];

pub fn collection(
    options: &Options,
    zone: Option<&TimeZone>,
    supervisor: &impl Supervisor,
) -> Result<Collection, Error> {
    let database = database(options, zone, supervisor)?;
    let name = options.required("collection")?.to_owned();
    Ok(Collection { name, ..database })
}

/// A collection with no name yet.
pub fn database(options: &Options, zone: Option<&TimeZone>, supervisor: &impl Supervisor) -> Result<Collection, Error> {
    if options.get("uri").is_none() {
        return Err(options.invalid("uri", "is missing: give a server's `uri`, or a file's `path`"));
    }
    let login = Login::parse(options, supervisor)?;
    let database = match (options.get("database"), login.default_database()) {
        (None, Some(database)) => database,
        _ => options.required("database")?.to_owned(),
    };
    let filter = read(options, "filter", query::parse)?;
    let pipeline = read(options, "pipeline", query::parse_pipeline)?;
    let dates = filter.iter().map(|filter| ("filter", &filter.zoneless));
    for (key, dates) in dates.chain(pipeline.iter().map(|pipeline| ("pipeline", &pipeline.zoneless))) {
        if let Some(problem) = dates.iter().find_map(|date| in_utc(date, zone?)) {
            return Err(options.invalid(key, problem));
        }
    }
    let index = options.get("index").map(|_| options.required("index")).transpose()?;
    if index.is_some() {
        options.forbid(
            &["parallelism", "incremental_field"],
            "cannot apply with `index`: the job then chooses its own",
        )?;
    }
    if pipeline.is_some() {
        options.forbid(
            &["filter", "projection"],
            "cannot apply to a `pipeline`: make it a stage of that",
        )?;
        options.forbid(
            &["parallelism", "resume"],
            "cannot apply to a `pipeline`, whose results have no index",
        )?;
    }
    if options.get("incremental_field").is_some()
        && let Some(stage) = pipeline
            .iter()
            .flat_map(|pipeline| &pipeline.content)
            .flat_map(|stage| stage.keys())
            .find(|name| NOT_INCREMENTAL.contains(&name.as_str()))
    {
        return Err(options.invalid(
            "pipeline",
            format!("has {stage}, so its rows are not those between two marks"),
        ));
    }
    let timeout = match (
        options.number("timeout_seconds", 1..=MAX_TIMEOUT.as_secs())?,
        login.timeout,
    ) {
        (Some(seconds), _) => Duration::from_secs(seconds),
        (None, Some(Duration::ZERO)) => MAX_TIMEOUT,
        (None, given) => given.unwrap_or(Duration::from_secs(300)).min(MAX_TIMEOUT),
    };
    let projection = read(options, "projection", query::parse)?.map(|projection| projection.content);
    let resume = options.flag("resume")?;
    if resume == Some(true) && !projection.as_ref().is_none_or(keeps_id) {
        return Err(options.invalid(
            "resume",
            "needs each document's `_id`, which `projection` drops or changes",
        ));
    }
    let mut filter = filter.map(|filter| filter.content).unwrap_or_default();
    let mut pipeline = pipeline.map(|pipeline| pipeline.content);
    if let Some(stages) = pipeline.as_mut()
        && options.get("incremental_field").is_some()
    {
        filter = take_leading_matches(stages);
    }
    Ok(Collection {
        login,
        database,
        name: String::new(),
        filter,
        projection,
        pipeline,
        index: index.map(str::to_owned),
        bounds: None,
        swept_field: None,
        deliveries: Default::default(),
        read_view: Default::default(),
        wanted: None,
        parallelism: options.number("parallelism", 1..=16)?.map(|cursors| cursors as usize),
        resume,
        resumptions: Default::default(),
        surveyed: Default::default(),
        timeout,
    })
}

/// Takes a pipeline's leading `$match` stages out, as a filter. The survey then knows them, and so also finds a
/// document that starts to match later.
fn take_leading_matches(stages: &mut Vec<Document>) -> Document {
    let conditions: Vec<_> = stages
        .iter()
        .map_while(|stage| stage.get_document("$match").ok().cloned())
        .collect();
    stages.drain(..conditions.len());
    if conditions.is_empty() {
        Document::new()
    } else {
        doc! { "$and": conditions }
    }
}

pub fn incremental(options: &Options, collection: &Collection) -> Result<Option<Incremental>, Error> {
    if options.get("incremental_field").is_none() {
        options.forbid(&["lag_seconds", "mark_name"], "needs an `incremental_field`")?;
        return Ok(None);
    }
    let field = options.required("incremental_field")?;
    if field.split('.').any(|key| key.is_empty() || key.starts_with('$')) {
        return Err(options.invalid("incremental_field", "must be a field's path, such as \"updated_at\""));
    }
    let selection: String = [options.text("filter")?, options.text("pipeline")?]
        .into_iter()
        .flatten()
        .collect();
    let name = match options.get("mark_name") {
        Some(_) => options.required("mark_name")?.to_owned(),
        None => collection.namespace(),
    };
    Ok(Some(Incremental {
        field: field.to_owned(),
        lag: options
            .number("lag_seconds", 0..=MAX_LAG_SECONDS)?
            .map(Duration::from_secs),
        name,
        selection: selection.split_whitespace().collect(),
    }))
}

fn read<T>(
    options: &Options,
    key: &str,
    parse: fn(&str) -> Result<Query<T>, String>,
) -> Result<Option<Query<T>>, Error> {
    let text = options.text(key)?.filter(|text| !text.trim().is_empty());
    text.map(|text| parse(text).map_err(|problem| options.invalid(key, format!("is not valid: {problem}"))))
        .transpose()
}

fn in_utc(date: &str, zone: &TimeZone) -> Option<String> {
    let local = time::with_offset(date, zone)?;
    Some(format!(
        "has the date \"{date}\" with no offset, so it would be in UTC, while days are in `time_zone`: \
         write ISODate(\"{local}\") for that time there, or end it with Z for UTC"
    ))
}
