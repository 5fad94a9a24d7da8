//! A thousand upgrades under load.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use unmoor_engine::Footprint;

const SERVER: &str = env!("CARGO_BIN_EXE_source-server");

struct Server(Child);

impl Drop for Server {
    fn drop(&mut self) {
        _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn plugin(features: &str) -> Vec<u8> {
    assert!(
        Command::new(env!("CARGO"))
            .args(["build", "--package=counter", features])
            .status()
            .unwrap()
            .success()
    );
    fs::read(Path::new(SERVER).with_file_name("libcounter.so")).unwrap()
}

fn get(address: &str, path: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    let mut response = String::new();
    stream
        .write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes())
        .unwrap();
    stream.read_to_string(&mut response).unwrap();
    assert!(response.starts_with("HTTP/1.0 200"), "{response}");
    response.split_once("\r\n\r\n").unwrap().1.to_owned()
}

/// What each version of the plugin answers to a consumer's request number `request`.
fn answers(request: usize) -> [String; 2] {
    let first = 2 * request;
    let second = 2 * request + 1;
    [format!("{first}\n{second}\n"), format!("{first:#x}\n{second:#x}\n")]
}

#[test]
fn no_message_is_lost_and_nothing_grows() {
    let versions = [plugin("--features="), plugin("--features=hex")];
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("counter.so");
    let staged = folder.path().join("staged");
    let install = |version: usize| {
        fs::write(&staged, &versions[version % 2])
            .and_then(|()| fs::rename(&staged, &path))
            .unwrap()
    };
    install(0);
    let mut server = Server(Command::new(SERVER).arg(&path).stdout(Stdio::piped()).spawn().unwrap());
    let address = &BufReader::new(server.0.stdout.take().unwrap())
        .lines()
        .next()
        .unwrap()
        .unwrap();

    let upgrade_under_load = |versions: std::ops::Range<usize>| {
        let is_over = AtomicBool::new(false);
        let start = Instant::now();
        let goes_on = || !is_over.load(Ordering::Relaxed) && start.elapsed() < Duration::from_secs(600);
        thread::scope(|scope| {
            for client in 0..3 {
                let path = format!("/messages/{client}-{}", versions.start);
                scope.spawn(move || {
                    for request in (0..).take_while(|_| goes_on()) {
                        assert!(answers(request).contains(&get(address, &path)));
                        thread::sleep(Duration::from_millis(3));
                    }
                });
            }
            for version in versions {
                install(version);
                assert_eq!(get(address, "/messages/upgrader"), answers(version - 1)[version % 2]);
            }
            is_over.store(true, Ordering::Relaxed);
        });
        // The threads that load and release linger for a moment.
        thread::sleep(Duration::from_secs(3));
        Footprint::settled(server.0.id()).unwrap()
    };
    let warm = upgrade_under_load(1..201);
    let after = upgrade_under_load(201..1201);

    let counts = |it: Footprint| (it.threads, it.descriptors, it.images, it.copies);
    assert_eq!((counts(after), after.images), (counts(warm), 1));
    assert!(
        after.resident_bytes < warm.resident_bytes + (1 << 20),
        "{warm:?}\n{after:?}"
    );
    assert!(get(address, "/metrics").contains("unmoor_pins_total 0\n"));
    assert_eq!(get(address, "/status").matches("\"state\":\"live\"").count(), 1);
}
