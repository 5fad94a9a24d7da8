//! Whoever lacks a cluster's keys gets nothing from any of its ports, and sees none of its files.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use unmoor_servers::Server;

use super::faults::{COUNT, SPLITS, caught};
use super::*;
use crate::mongo::collection;

/// Where a process listens, as the kernel spells that.
fn listening(process: u32) -> Vec<String> {
    let descriptors = fs::read_dir(format!("/proc/{process}/fd")).unwrap();
    let own: Vec<_> = descriptors
        .filter_map(|entry| fs::read_link(entry.ok()?.path()).ok())
        .collect();
    let sockets = ["tcp", "tcp6"].map(|table| fs::read_to_string(format!("/proc/net/{table}")).unwrap_or_default());
    let address = |line: &str| {
        let fields: Vec<_> = line.split_ascii_whitespace().collect();
        let is_listening = fields[3] == "0A" && own.contains(&format!("socket:[{}]", fields[9]).into());
        is_listening.then(|| fields[1].to_owned())
    };
    sockets.concat().lines().filter_map(address).collect()
}

/// What OpenSSL's client prints of a session that it does not end by itself.
fn session(port: u16, keys: Option<&Path>) -> String {
    let mut client = Command::new("timeout");
    client.args([
        "2",
        "openssl",
        "s_client",
        "-quiet",
        "-connect",
        &format!("127.0.0.1:{port}"),
    ]);
    if let Some(keys) = keys {
        client
            .arg("-cert")
            .arg(keys.join("cert.pem"))
            .arg("-key")
            .arg(keys.join("key.pem"));
    }
    String::from_utf8_lossy(&client.stdin(Stdio::null()).output().unwrap().stderr).into_owned()
}

fn mode(path: &Path) -> u32 {
    path.metadata().unwrap().permissions().mode() & 0o777
}

#[test]
#[ignore = "run by `cargo xtask cluster`"]
fn every_port_is_on_loopback_and_takes_only_members() {
    let (Some(mongod), workspace) = (or_skip(Server::mongod()), Workspace::new()) else {
        return;
    };
    let cluster = start();
    let own = output().join("cluster-settings/unmoor/cluster-keys");
    let other = workspace.path("keys");
    drop(Ballista::start(program("local").arg("--keys").arg(&other)).unwrap());
    assert_eq!([mode(&other), mode(&other.join("key.pem"))], [0o700, 0o600]);
    let shuffles = fs::read_dir(cluster.folder())
        .unwrap()
        .map(|entry| entry.unwrap().path());
    assert_eq!(
        shuffles
            .filter(|path| path.is_dir())
            .map(|path| mode(&path))
            .collect::<Vec<_>>(),
        [0o700]
    );

    let source = collection(&mongod.uri(), numbered(0..COUNT, 1)) + SPLITS;
    let job = workspace.job_file(&source, "path = 'out'");
    let mut client = caught(&cluster, &mongod, &job);
    crate::resuming::on_get_more(
        &mongod,
        "alwaysOn",
        doc! { "blockConnection": true, "blockTimeMS": 600_000 },
    );
    let processes = [client.id(), cluster.scheduler].into_iter().chain(cluster.executors);
    let addresses: Vec<_> = processes.flat_map(listening).collect();
    assert_eq!(addresses.len(), 4);
    for address in addresses {
        let port = u16::from_str_radix(address.strip_prefix("0100007F:").unwrap(), 16).unwrap();
        let mut plain = TcpStream::connect(("127.0.0.1", port)).unwrap();
        plain.write_all(b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n").unwrap();
        let mut answer = Vec::new();
        _ = plain.read_to_end(&mut answer);
        assert!(answer.len() <= 7, "more than an alert of TLS: {answer:?}");
        let are_refused = [None, Some(&*other), Some(&*own)].map(|keys| session(port, keys).contains("alert"));
        assert_eq!(are_refused, [true, true, false], "{address}");
    }
    client.kill().and_then(|()| client.wait()).unwrap();

    let with = |keys: &Path| submit(&cluster, &job).arg("--keys").arg(keys).output().unwrap();
    assert_failed(with(&other), 1, &["has other keys", "`--keys`"]);
    assert_failed(
        with(&workspace.path("none")),
        2,
        &["keys are not in", "copy the folder"],
    );
    fs::copy(own.join("ca.pem"), other.join("ca.pem")).unwrap();
    assert_failed(with(&other), 2, &["ca.pem does not vouch for cert.pem"]);
    for (name, mode, error) in [
        ("key.pem", 0o644, "key.pem"),
        ("ca.pem", 0o666, "ca.pem"),
        ("", 0o777, "folder"),
    ] {
        fs::set_permissions(other.join(name), fs::Permissions::from_mode(mode)).unwrap();
        assert_failed(with(&other), 2, &[error, "chmod"]);
    }
}
