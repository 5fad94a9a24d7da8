//! `unmoor inspect`.

use std::path::PathBuf;
use std::time::Duration;

use unmoor_engine::{ConnectorInfo, ConnectorKind, Engine, LibraryInfo};

use unmoor::shell::{Exit, Loading, terminal};

use super::plain::Plain;

#[derive(clap::Args)]
pub struct Inspect {
    /// A connector or any other shared library, or a connector's name. It is loaded and released, so its code runs
    #[arg(value_name = "LIB.so")]
    library: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    loading: Loading,
    #[command(flatten)]
    plain: Plain,
}

impl Inspect {
    pub fn run(self) -> anyhow::Result<Exit> {
        let engine = Engine::new(self.loading.config());
        let lease = engine.acquire("inspect", [self.plain.describe(&self.library)]);
        let inspected = lease.map(|lease| (lease.connectors(), engine.release(lease)));
        engine.shutdown(Duration::from_secs(30));
        let (connectors, report) = inspected?;
        for connector in connectors {
            terminal::result(if self.json {
                serde_json::to_string(&connector)?
            } else {
                render(&connector)
            });
        }
        if let Some(crash) = report.crash {
            terminal::note(format!("its process {crash}"));
            return Ok(Exit::Failure);
        }
        Ok(Exit::Success)
    }
}

fn render(
    ConnectorInfo {
        manifest,
        path,
        hooks,
        interfaces,
        exercises,
        libraries,
        static_tls,
        ..
    }: &ConnectorInfo,
) -> String {
    let list = |items: &[String]| {
        if items.is_empty() {
            "none".to_owned()
        } else {
            items.join(", ")
        }
    };
    let library = |library: &LibraryInfo| {
        format!(
            "{} ({})",
            library.name,
            if library.private { "private" } else { "shared" }
        )
    };
    let (edition, spi_version) = match manifest.kind {
        ConnectorKind::Rust => (manifest.version.as_str(), manifest.spi_version.as_str()),
        ConnectorKind::C => ("(C or C++)", manifest.spi_version.as_str()),
        _ => ("(a plain library)", "none"),
    };
    let rows = [
        ("file", path.display().to_string()),
        ("unmoor-spi", spi_version.to_owned()),
        ("hooks", list(hooks)),
        ("interfaces", list(interfaces)),
        ("parents", list(&manifest.parents)),
        ("libraries", list(&Vec::from_iter(libraries.iter().map(library)))),
        ("vouches for", list(&manifest.vouched)),
        ("exercises", exercises.to_string()),
    ];
    format!(
        "{} {}{}{}{}",
        manifest.name,
        edition,
        if manifest.needs_process {
            ", which needs a process of its own"
        } else {
            ""
        },
        rows.map(|(name, value)| format!("\n  {name:12} {value}")).concat(),
        static_tls
            .iter()
            .map(|why| format!("\n  warning: {why}"))
            .collect::<String>()
    )
}
