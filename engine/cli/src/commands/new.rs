//! `unmoor new`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use toml::Value;

use unmoor::shell::{Exit, places, terminal};

#[derive(clap::Args)]
pub struct New {
    /// The connector's name, and the folder to create
    name: PathBuf,
    /// Start from a source of rows, with a job file that prints them
    #[arg(long, conflicts_with = "sink")]
    source: bool,
    /// Start from a sink of rows
    #[arg(long)]
    sink: bool,
    /// Start from a library in C, with a Makefile
    #[arg(long, conflicts_with_all = ["source", "sink", "from"])]
    c: bool,
    /// Where the crate gets Unmoor's libraries [default: where this program came from]
    #[arg(long, value_name = "URL|FOLDER")]
    from: Option<String>,
}

/// Where Unmoor's own crates are.
enum Origin {
    Folder(PathBuf),
    Git { url: String, revision: Option<String> },
}

impl New {
    pub fn run(self) -> anyhow::Result<Exit> {
        let name = self.name.file_name().and_then(|name| name.to_str()).unwrap_or_default();
        let is_valid = name.starts_with(|first: char| first.is_ascii_alphabetic())
            && name
                .chars()
                .all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter));
        ensure!(
            is_valid,
            "`{name}` cannot be a connector's name: start with a letter, and use letters, digits, `-` and `_`"
        );
        let is_free = fs::read_dir(&self.name).map_or(!self.name.exists(), |mut entries| entries.next().is_none());
        ensure!(is_free, "{} already exists", self.name.display());
        let next = if self.c {
            self.write_c(name)?
        } else {
            self.write_crate(name)?
        };
        terminal::result(format!(
            "created connector `{name}`. Next:\n  cd {}\n{next}",
            self.name.display()
        ));
        Ok(Exit::Success)
    }

    /// Returns the commands to try.
    fn write_c(&self, name: &str) -> anyhow::Result<String> {
        let files = [
            ("Makefile", include_str!("../../template/Makefile.in")),
            ("src/connector.c", include_str!("../../template/connector.c.in")),
            ("include/unmoor.h", unmoor_spi::C_HEADER),
            (".gitignore", "/*.so\n"),
        ];
        for (file, template) in files {
            self.write(
                file,
                &template
                    .replace("{name}", name)
                    .replace("{stem}", &name.replace('-', "_")),
            )?;
        }
        Ok("  make test".to_owned())
    }

    /// Returns the commands to try.
    fn write_crate(&self, name: &str) -> anyhow::Result<String> {
        let origin = match self.from.clone() {
            Some(url) if url.contains(':') => Origin::Git { url, revision: None },
            Some(folder) => {
                Origin::checkout(Path::new(&folder)).with_context(|| format!("{folder} is not a checkout of Unmoor"))?
            }
            None => Origin::of_this_program()
                .context("cannot tell where Unmoor's libraries are: pass --from with its git URL or folder")?,
        };

        let code = match (self.source, self.sink) {
            (true, _) => include_str!("../../template/source.rs.in"),
            (_, true) => include_str!("../../template/sink.rs.in"),
            _ => include_str!("../../template/plain.rs.in"),
        };
        let files = [
            ("Cargo.toml", include_str!("../../template/Cargo.toml.in")),
            ("src/lib.rs", code),
            (".gitignore", "/target\n"),
        ];
        let job = self
            .source
            .then_some(("job.toml", include_str!("../../template/job.toml.in")));
        let records =
            (self.source || self.sink).then(|| format!("unmoor-records = {}\n", origin.dependency("spi/records")));
        let library = format!(
            "target/debug/lib{}{}",
            name.replace('-', "_"),
            std::env::consts::DLL_SUFFIX
        );

        for (file, template) in files.into_iter().chain(job) {
            let text = template
                .replace("{name}", name)
                .replace("{library}", &library)
                .replace("{records}", records.as_deref().unwrap_or_default())
                .replace("{spi}", &origin.dependency("spi"))
                .replace("{engine}", &origin.dependency("engine"));
            self.write(file, &text)?;
        }
        let run = if self.source { "\n  unmoor run job.toml" } else { "" };
        Ok(format!("  cargo build\n  unmoor check {library}{run}"))
    }

    fn write(&self, file: &str, text: &str) -> anyhow::Result<()> {
        let path = self.name.join(file);
        let written = path
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .and_then(|()| fs::write(&path, text));
        written.with_context(|| format!("cannot create {}", path.display()))
    }
}

impl Origin {
    /// The archive's sources, the repository that `cargo install` used, or the checkout built from.
    fn of_this_program() -> Option<Self> {
        let bundled = || Self::checkout(&places::prefix()?.join("share/unmoor"));
        bundled()
            .or_else(Self::installed_from)
            .or_else(|| Self::checkout(&Path::new(env!("CARGO_MANIFEST_DIR")).join("../..")))
    }

    fn checkout(folder: &Path) -> Option<Self> {
        folder
            .canonicalize()
            .ok()
            .filter(|folder| folder.join("spi/Cargo.toml").exists())
            .map(Self::Folder)
    }

    /// Cargo lists what it installed as `name version (git+URL?query#commit)`.
    fn installed_from() -> Option<Self> {
        let list: toml::Table = fs::read_to_string(places::prefix()?.join(".crates.toml"))
            .ok()?
            .parse()
            .ok()?;
        let entry = list
            .get("v1")?
            .as_table()?
            .keys()
            .find(|entry| entry.starts_with("unmoor "))?;
        let (url, commit) = entry.split_once("(git+")?.1.strip_suffix(')')?.rsplit_once('#')?;
        Some(Self::Git {
            url: url.split('?').next()?.to_owned(),
            revision: Some(commit.to_owned()),
        })
    }

    fn dependency(&self, folder: &str) -> String {
        let quoted = |text: &str| Value::from(text).to_string();
        match self {
            Self::Folder(root) => format!("{{ path = {} }}", quoted(&root.join(folder).to_string_lossy())),
            Self::Git { url, revision: None } => format!("{{ git = {} }}", quoted(url)),
            Self::Git {
                url,
                revision: Some(commit),
            } => {
                format!("{{ git = {}, rev = {} }}", quoted(url), quoted(commit))
            }
        }
    }
}
