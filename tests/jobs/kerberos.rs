//! A secured HDFS and metastore, with a real KDC.

use std::io::{self, Write};
use std::net::TcpListener;
use std::time::Duration;

use serde_json::json;
use unmoor_servers::{Realm, Server, script};

use crate::*;

struct Client<'a> {
    realm: &'a Realm,
    workspace: Workspace,
}

impl Client<'_> {
    /// A job with the cluster's own files of configuration, and the ticket cache `cache`.
    fn job(&self, source: &str, sink: &str, cache: &str) -> Command {
        let mut job = self.workspace.job(source, &format!("conf_dir = '.'\n{sink}"));
        self.prepare(&mut job, cache);
        job
    }

    fn prepare<'c>(&self, command: &'c mut Command, cache: &str) -> &'c mut Command {
        command
            .env("KRB5_CONFIG", self.realm.file("krb5.conf"))
            .env("KRB5CCNAME", self.workspace.path(cache))
    }

    fn kinit(&self, cache: &str, lifetime: &str) {
        run(self
            .prepare(&mut script(), cache)
            .args(["kinit", "-l", lifetime, "-kt"])
            .arg(self.realm.file("etl.keytab"))
            .arg("etl"));
    }

    fn keytab(&self, name: &str) -> String {
        format!(
            "principal = 'etl@UNMOOR.TEST'\nkeytab = '{}'\n",
            self.realm.file(name).display()
        )
    }

    fn configure(&self, file: &str, properties: &[(&str, &str)]) {
        let property =
            |(name, value): &(&str, &str)| format!("<property><name>{name}</name><value>{value}</value></property>");
        self.workspace.write(
            file,
            format!(
                "<configuration>{}</configuration>",
                properties.iter().map(property).collect::<String>()
            ),
        );
    }

    /// What Hadoop's own client lists.
    fn listing(&self, path: &str) -> String {
        let mut java = script();
        let options = format!("-Djava.security.krb5.conf={}", self.realm.file("krb5.conf").display());
        self.prepare(&mut java, "valid")
            .env("JAVA_TOOL_OPTIONS", options)
            .args(["hdfs-dfs", "-conf"]);
        java.arg(self.workspace.path("core-site.xml"))
            .arg("-Ddfs.namenode.kerberos.principal=hdfs/localhost@UNMOOR.TEST");
        run(java.args(["-ls", "-R"]).arg(self.realm.hdfs() + path))
    }
}

/// A metastore that answers every login with a token that is none. Returns its port.
fn garbling_metastore() -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            _ = client
                .write_all(b"\x02\0\0\0\x04junk")
                .and_then(|()| io::copy(&mut client, &mut io::sink()));
        }
    });
    port
}

/// The metastores share a warehouse, so each has a table of its own.
fn table(metastore: &Server) -> String {
    format!(
        "metastore = 'thrift://LocalHost:{}'\ntable = 'orders_{0}'\npartition_by = ['k']\n",
        metastore.port()
    )
}

#[test]
fn jobs_log_in_by_ticket_or_keytab_under_each_protection_or_say_why_they_cannot() {
    let Some(realm) = or_skip(Realm::start()) else { return };
    let client = Client {
        realm: &realm,
        workspace: Workspace::new(),
    };
    client.configure("core-site.xml", &[("hadoop.security.authentication", "kerberos")]);
    client.configure("hdfs-site.xml", &[("dfs.data.transfer.protection", "privacy")]);
    let sasl = [
        ("hive.metastore.sasl.enabled", "true"),
        ("hive.metastore.kerberos.principal", "hive/_HOST@UNMOOR.TEST"),
    ];
    client.configure("hive-site.xml", &sasl);
    client.kinit("valid", "1h");
    client.kinit("expired", "1s");
    let source = client.workspace.dump("in.bson", numbered(0..2, 2));
    let keytab = client.keytab("etl.keytab");

    let metastores = ["authentication", "integrity", "privacy"].map(|protection| realm.metastore(protection).unwrap());
    for metastore in &metastores {
        assert_eq!(succeeded(&mut client.job(&source, &table(metastore), "valid")), [2]);
        let mut twice = client.job(&source, &(table(metastore) + &keytab + "mode = 'overwrite'"), "none");
        let output = twice.args(["--repeat=2", "--verbose"]).output().unwrap();
        let log = String::from_utf8_lossy(&output.stderr);
        // The parent, which has the Kerberos library, goes at the shutdown.
        assert!(
            output.status.success() && log.contains("2 unloaded") && !log.contains("at shutdown"),
            "{log}"
        );
    }
    assert!(!client.workspace.path("none").exists());
    let listing = client.listing("/warehouse");
    let files: Vec<_> = listing.lines().filter(|line| line.ends_with(".parquet")).collect();
    assert!(
        files.len() == 6 && files.iter().all(|line| line.contains(" etl ")),
        "{listing}"
    );

    // Requests and answers of several frames, and a mark that is read back from a DataNode.
    let [weak, _, strong] = &metastores;
    let wide = client.workspace.dump(
        "wide.bson",
        [(0..1900)
            .map(|n| (format!("{n}_{}", "x".repeat(60)), n.into()))
            .chain(doc! { "k": 0 })
            .collect()],
    );
    assert_eq!(
        succeeded(
            client
                .job(&wide, &table(strong).replace("orders", "wide"), "valid")
                .arg("--repeat=2")
        ),
        [1, 1]
    );
    if let Some(uri) = server(MONGO) {
        let new = crate::mongo::collection(&uri, numbered(0..2, 2)) + "incremental_field = 'n'\nmark_name = 'more'";
        let result = results(&run(client
            .job(&new, &table(strong), "valid")
            .args(["--repeat=2", "--allow=unmarked_rows,dropped_fields"])))
        .remove(1);
        assert_eq!(json!([result["rows"], result["mark"]]), json!([0, "1"]));
    }

    std::thread::sleep(Duration::from_secs(1));
    let folder = format!("path = '{}/warehouse/folder'\n", realm.hdfs());
    let refused = |sink: String, cache, parts: &[&str]| {
        assert_failed(client.job(&source, &sink, cache).output().unwrap(), 1, parts)
    };
    for target in [table(strong), folder.clone()] {
        refused(
            target.clone(),
            "none",
            &[
                "from the ticket cache failed",
                "No Kerberos credentials available",
                "kinit",
            ],
        );
        refused(
            target.clone(),
            "expired",
            &["from the ticket cache failed", "expired", "kinit"],
        );
        refused(
            target.clone() + &client.keytab("stale.keytab"),
            "valid",
            &["stale.keytab failed", "Preauthentication"],
        );
        refused(
            target + &keytab.replace("etl@", "ann@"),
            "valid",
            &["as ann@UNMOOR.TEST with the keytab"],
        );
    }
    let garbled = format!(
        "metastore = 'thrift://localhost:{}'\ntable = 'orders'",
        garbling_metastore()
    );
    refused(garbled, "valid", &["Invalid token was supplied"]);
    let property = |name, value| format!("properties.{name} = '{value}'");
    let service = |name| table(strong) + &property("hive.metastore.kerberos.principal", name);
    refused(
        service("other/_HOST@UNMOOR.TEST"),
        "valid",
        &["did not accept a Kerberos ticket for other/localhost"],
    );
    refused(
        service("nobody/_HOST@UNMOOR.TEST"),
        "valid",
        &["nobody/localhost@UNMOOR.TEST not found"],
    );
    refused(
        table(weak) + &property("hadoop.rpc.protection", "privacy"),
        "valid",
        &["offers authentication", "asks for privacy"],
    );
    refused(
        table(weak) + &property("hive.metastore.sasl.enabled", "false"),
        "valid",
        &["set hive.metastore.sasl.enabled"],
    );
    refused(
        folder + "timeout_seconds = 2\n" + &property("hadoop.security.authentication", "simple"),
        "valid",
        &["if it uses Kerberos, give `principal`"],
    );
    // What it would have asked for is not known.
    client.workspace.write("metastore-site.xml", "<configuration>");
    assert_failed(
        client.job(&source, &table(weak), "valid").output().unwrap(),
        2,
        &["metastore-site.xml"],
    );
}

#[test]
fn a_job_that_asks_for_kerberos_writes_nothing_to_a_namenode_without_it() {
    let (Some(hdfs), workspace) = (server(unmoor_servers::HDFS), Workspace::new()) else {
        return;
    };
    let source = workspace.dump("in.bson", numbered(0..1, 1));
    let sink = format!("path = '{hdfs}/{}'\n", unique("downgraded"));
    workspace.write("junk.keytab", "junk");
    let login = "principal = 'etl@UNMOOR.TEST'\nkeytab = 'junk.keytab'";
    workspace.fail(&source, &(sink.clone() + login), 1, &["does not use Kerberos"]);
    // An overwrite with no rows is refused if the folder has any.
    workspace.succeed(&workspace.dump("none.bson", []), &(sink + "mode = 'overwrite'"));
}
