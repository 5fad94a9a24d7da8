//! Answers that are lost or damaged on their way from a real server, through a relay.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

use serde_json::json;
use unmoor_servers::{HDFS, Server};

use crate::hive::{cluster, table};
use crate::*;

#[derive(Clone, Copy)]
enum Fate {
    /// The connection is closed in its place.
    Lost,
    /// No answer comes on that connection any more.
    Withheld,
    /// It claims a length that no memory holds.
    Damaged,
}

/// Passes everything on, but for the answer to one request.
struct Relay {
    address: String,
    /// How many requests have had the word.
    count: Arc<AtomicUsize>,
}

impl Relay {
    /// The `nth` request that has `word`, counted from 1, meets that `fate`.
    fn to(uri: &str, word: &'static str, nth: usize, fate: Fate) -> Self {
        let (scheme, server) = uri.split_once("://").unwrap();
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let relay = Self {
            address: format!("{scheme}://{}", listener.local_addr().unwrap()),
            count: Arc::default(),
        };
        let server = server.to_owned();
        let count = relay.count.clone();
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                let server = TcpStream::connect(&server).unwrap();
                let count = count.clone();
                let is_it = move |request: &[u8]| {
                    let has_word = request.windows(word.len()).any(|bytes| bytes == word.as_bytes());
                    has_word && count.fetch_add(1, SeqCst) + 1 == nth
                };
                thread::spawn(move || pass_on(&client, &server, is_it, fate));
            }
        });
        relay
    }
}

fn pass_on(mut client: &TcpStream, mut server: &TcpStream, is_it: impl Fn(&[u8]) -> bool + Send, fate: Fate) {
    let is_doomed = &AtomicBool::new(false);
    for stream in [client, server].iter() {
        stream.set_nodelay(true).unwrap();
    }
    thread::scope(|scope| {
        scope.spawn(move || {
            let mut bytes = vec![0; 1 << 16];
            while let Ok(length @ 1..) = client.read(&mut bytes) {
                is_doomed.fetch_or(is_it(&bytes[..length]), SeqCst);
                _ = server.write_all(&bytes[..length]);
            }
            _ = server.shutdown(Shutdown::Both);
        });
        let mut bytes = vec![0; 1 << 16];
        while let Ok(length @ 1..) = server.read(&mut bytes) {
            match is_doomed.load(SeqCst).then_some(fate) {
                None => _ = client.write_all(&bytes[..length]),
                Some(Fate::Lost) => break,
                Some(Fate::Withheld) => {}
                Some(Fate::Damaged) => _ = client.write_all(&[0x80, 1, 0, 2, 0x7f, 0xff, 0xff, 0xff]),
            }
        }
        _ = client.shutdown(Shutdown::Both);
    });
}

#[test]
fn whichever_answer_of_a_commit_is_lost_the_status_says_whether_the_rows_are_in() {
    let (Some(hdfs), workspace) = (server(HDFS), Workspace::new()) else {
        return;
    };
    let source = workspace.dump("in.bson", numbered(0..2, 2));
    let none = workspace.dump("none.bson", []);
    let mut rows_by_folder = Vec::new();
    let base = unique("answers");
    for (keys, word) in [("[]", "rename"), ("['k']", "rename"), ("['k']", "delete")] {
        for nth in 1.. {
            let relay = Relay::to(&hdfs, word, nth, Fate::Lost);
            let folder = format!("{base}/t{}_", rows_by_folder.len());
            let sink = |uri: &str| format!("path = '{uri}/{folder}'\npartition_by = {keys}\ntimeout_seconds = 5");
            let output = workspace.job(&source, &sink(&relay.address)).output().unwrap();
            assert!(
                !String::from_utf8_lossy(&output.stderr).contains("may or may not"),
                "{output:?}"
            );
            workspace.succeed(&none, &sink(&hdfs));
            let files = if keys == "[]" { 1 } else { 2 };
            rows_by_folder.push((folder, if output.status.success() { files } else { 0 }));
            if relay.count.load(SeqCst) <= nth {
                break;
            }
        }
    }
    let listing = run(unmoor_servers::script().args(["hdfs-dfs", "-ls", "-R", "-C", &format!("{hdfs}/{base}")]));
    assert!(rows_by_folder.len() > 5, "{rows_by_folder:?}");
    for (folder, files) in rows_by_folder {
        let is_its = |line: &&str| line.contains(&folder) && line.ends_with(".parquet");
        assert_eq!(listing.lines().filter(is_its).count(), files, "{folder}: {listing}");
    }
}

#[test]
fn a_silent_namenode_connection_or_a_damaged_answer_costs_at_most_one_job() {
    let (Some((hdfs, metastore)), workspace) = (cluster(), Workspace::new()) else {
        return;
    };
    let source = workspace.dump("in.bson", numbered(0..1, 1));
    let silent = Relay::to(&hdfs, "getFileInfo", 1, Fate::Withheld);
    let damaging = Relay::to(&metastore, "get_table_req", 1, Fate::Damaged);
    for (sink, cause) in [
        (
            format!("path = '{}/{}'\ntimeout_seconds = 5", silent.address, unique("silent")),
            "no answer within",
        ),
        (table(&damaging.address, &unique("damaged")), "its answer is damaged"),
    ] {
        let output = workspace.job(&source, &sink).arg("--repeat=2").output().unwrap();
        let ends = results(str::from_utf8(&output.stdout).unwrap());
        assert_contains(&ends[0]["error"], &[cause]);
        assert_eq!(ends[1]["rows"], json!(1), "{output:?}");
    }
}

#[test]
fn a_dead_datanode_that_the_namenode_still_offers_fails_no_job() {
    let (Some([namenode, _alive]), workspace) = (or_skip(Server::hdfs()), Workspace::new()) else {
        return;
    };
    namenode.datanode().unwrap().stop();
    // A small file fails as it is closed, and a large one while it is written.
    let document =
        |n: i64| doc! { "n": n, "k": n.min(5), "pad": format!("{n}{}", "x".repeat(n as usize / 5 * 9_000_000)) };
    let source = workspace.dump("in.bson", (0..8).map(document));
    for replication in [1, 2] {
        let sink = format!(
            "path = '{}/t'\npartition_by = ['k']\ncompression = 'none'\nproperties.dfs.replication = {replication}",
            namenode.uri()
        );
        assert_eq!(workspace.succeed(&source, &sink), 8);
    }
}
