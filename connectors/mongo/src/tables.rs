//! The collections of a database, an archive or a dump's folder, and the options that `unmoor init` writes for each.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::{fs, io};

use percent_encoding::percent_decode_str;
use unmoor_records::{Error, Options, Suggestion, Supervisor, Table, Tables};

use crate::feed::{Member, Section, is_internal};
use crate::runtime;
use crate::settings::{self, PATTERN_KEY};

const DUMP_ENDINGS: [&str; 2] = [".bson", ".bson.gz"];
const EXPORT_ENDINGS: [&str; 3] = [".json", ".jsonl", ".ndjson"];

pub fn list(options: &Options, supervisor: &impl Supervisor) -> Result<Tables, Error> {
    let reason = "cannot apply with `${source.table}`: give a pattern in `collections`";
    options.forbid(&["collection"], reason)?;
    let all = match settings::paths(options)?[..] {
        [] => of_server(options, supervisor)?,
        [path] if options.resolve(path).is_dir() => of_folder(&options.resolve(path))?,
        [path] => of_archive(options, &Section::whole(options.resolve(path)))?,
        _ => return Err(options.invalid("path", "must be one archive or folder, beside `collections`")),
    };
    let pattern_key = PATTERN_KEY.to_owned();
    Ok(Tables { pattern_key, all })
}

fn of_server(options: &Options, supervisor: &impl Supervisor) -> Result<Vec<Table>, Error> {
    let database = settings::database(options, None, supervisor)?;
    let mut all = Vec::new();
    for listed in runtime::finish(database.siblings(), &|| supervisor.go_on())? {
        all.push(Table {
            is_hidden: listed.kind == "view" || is_internal(&listed.name),
            options: vec![("collection".to_owned(), listed.name.clone())],
            name: listed.name,
        });
    }
    if all.is_empty() {
        let name = &database.database;
        return Err(Error::failed(format!(
            "the database `{name}` has no collection that this user may see: check its name, in which capitals matter"
        )));
    }
    Ok(all)
}

fn of_archive(options: &Options, file: &Section) -> Result<Vec<Table>, Error> {
    if file.is_pipe() {
        return Err(options.invalid(
            "path",
            "is a pipe, which can be read for only one collection: save it to a file",
        ));
    }
    let problem = "must be a folder or an archive of mongodump's, beside `collections`";
    let mut members = file.members()?.ok_or_else(|| options.invalid("path", problem))?;
    match options.text("database")? {
        Some(database) => members.retain(|member| member.database == database),
        None => members.retain(|member| !member.is_internal()),
    }
    let databases: BTreeSet<_> = members.iter().map(|member| &*member.database).collect();
    if databases.len() > 1 {
        let names = Vec::from_iter(databases).join(", ");
        return Err(options.invalid("database", format!("is missing, and the archive has several: {names}")));
    }
    let table = |member: Member| Table {
        name: member.collection.clone(),
        is_hidden: member.is_view || is_internal(&member.collection),
        options: vec![
            ("database".to_owned(), member.database),
            ("collection".to_owned(), member.collection),
        ],
    };
    Ok(members.into_iter().map(table).collect())
}

fn of_folder(folder: &Path) -> Result<Vec<Table>, Error> {
    let failed = |problem| Error::failed(format!("{}: {problem}", folder.display()));
    let mut entries = entries(folder).map_err(|error| failed(error.to_string()))?;
    // Their jobs fail. Otherwise a folder that was copied in part would load without a word.
    let missing: Vec<_> = entries.iter().filter_map(|path| missing_dump(path)).collect();
    entries.extend(missing);
    let mut all = Vec::<Table>::new();
    for path in &entries {
        let Some(name) = dumped_name(path) else { continue };
        if all.iter().any(|other| other.name == name) {
            return Err(failed(format!("it has two dumps of `{name}`: remove the older")));
        }
        all.push(Table {
            is_hidden: is_internal(&name) || name.starts_with('.'),
            name,
            options: vec![("path".to_owned(), path.display().to_string())],
        });
    }
    // The folder that mongodump is given has a folder for each database, and with `--oplog` that one dump.
    if all.iter().all(|table| table.name == "oplog") {
        let databases = entries.iter().filter(|path| has_dumps(path));
        let names = Vec::from_iter(databases.map(|path| path.display().to_string())).join(", ");
        if !names.is_empty() {
            return Err(failed(format!("name the folder of one of its databases: {names}")));
        }
    }
    Ok(all)
}

fn entries(folder: &Path) -> io::Result<BTreeSet<PathBuf>> {
    fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect()
}

fn has_dumps(folder: &Path) -> bool {
    entries(folder).is_ok_and(|paths| paths.iter().any(|path| dumped_name(path).is_some()))
}

/// The dump that belongs to this file of metadata, if that is not there. A view has none.
fn missing_dump(metadata: &Path) -> Option<PathBuf> {
    let file = metadata.file_name()?.to_str()?;
    let (stem, packing) = file.rsplit_once(".metadata.json")?;
    let dumps = |stem: &str| DUMP_ENDINGS.map(|ending| metadata.with_file_name(format!("{stem}{ending}")));
    let mut possible = dumps(stem).into_iter().chain(dumps(&format!("system.buckets.{stem}")));
    if !["", ".gz"].contains(&packing) || possible.any(|dump| dump.exists()) {
        return None;
    }
    let description = Section::whole(metadata.to_owned()).json().unwrap_or_default();
    let is_view = description["options"]["viewOn"].is_string();
    (!is_view).then(|| metadata.with_file_name(format!("{stem}.bson{packing}")))
}

/// The name of the collection that a file is the dump of, if it is one.
fn dumped_name(path: &Path) -> Option<String> {
    let file = path.file_name()?.to_string_lossy();
    let (stem, packing) = DUMP_ENDINGS.iter().find_map(|ending| {
        let stem = file.strip_suffix(ending)?;
        Some((stem, ending.trim_start_matches(".bson")))
    })?;
    // A time series has only its buckets here, whose job fails and says so.
    let stem = stem.strip_prefix("system.buckets.").unwrap_or(stem);
    // A file's name is written as in a query string, and a long one is cut.
    let metadata = Section::whole(path.with_file_name(format!("{stem}.metadata.json{packing}"))).json();
    Some(match metadata.unwrap_or_default()["collectionName"].as_str() {
        Some(name) if stem.contains(['%', '+']) => name.to_owned(),
        _ => percent_decode_str(&stem.replace('+', " "))
            .decode_utf8_lossy()
            .into_owned(),
    })
}

pub fn suggest(address: &str) -> Result<Option<Suggestion>, Error> {
    if let Some((scheme, rest)) = address.split_once("://") {
        if !["mongodb", "mongodb+srv"].contains(&scheme) {
            return Ok(None);
        }
        let place = rest.split('?').next().unwrap_or_default();
        if place.split_once('/').is_none_or(|(_, database)| database.is_empty()) {
            let problem =
                "the connection string names no database: put one after the hosts, as in mongodb://localhost/shop";
            return Err(Error::Invalid(problem.to_owned()));
        }
        return Ok(Some(Suggestion::of([("uri", address)]).for_all(PATTERN_KEY)));
    }

    let one = Suggestion::of([("path", address)]);
    let path = Path::new(address);
    if path.is_dir() {
        return Ok((!of_folder(path)?.is_empty()).then(|| one.for_all(PATTERN_KEY)));
    }
    if Section::whole(path.to_owned()).members()?.is_some() {
        return Ok(Some(one.for_all(PATTERN_KEY)));
    }
    let name = address.to_lowercase();
    let mut endings = DUMP_ENDINGS.iter().chain(&EXPORT_ENDINGS);
    let is_known = endings.any(|ending| name.trim_end_matches(".gz").ends_with(ending));
    Ok(is_known.then_some(one))
}
