//! Where a cluster's keys are kept, and how they are first made.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use unmoor::shell::terminal;

use super::tls::{AUTHORITY, CERTIFICATE, KEY, Keys, MEMBER};
use crate::scratch;

/// In such a folder, only a file's owner can replace it.
const STICKY: u32 = 0o1000;

#[derive(clap::Args)]
pub struct KeyFolder {
    /// The folder with the cluster's keys [default: unmoor/cluster-keys in ~/.config]
    #[arg(long, value_name = "FOLDER")]
    keys: Option<PathBuf>,
}

impl KeyFolder {
    pub fn path(&self) -> anyhow::Result<PathBuf> {
        let usual = || {
            let named = std::env::var_os("XDG_CONFIG_HOME")
                .map(PathBuf::from)
                .filter(|folder| folder.is_absolute());
            let settings = named.or_else(|| Some(std::env::home_dir()?.join(".config")))?;
            Some(settings.join("unmoor/cluster-keys"))
        };
        let path = self
            .keys
            .clone()
            .or_else(usual)
            .context("there is no home folder for the keys: give `--keys`")?;
        Ok(path.canonicalize().or_else(|_| std::path::absolute(&path))?)
    }

    pub fn read(&self) -> anyhow::Result<Keys> {
        let folder = self.path()?;
        let cure = "copy the folder that the scheduler has made, or name it with `--keys`";
        ensure!(
            folder.exists(),
            "the cluster's keys are not in {}: {cure}",
            folder.display()
        );
        read(&folder).with_context(|| format!("cannot use the keys in {}", folder.display()))
    }

    /// For a scheduler, whose first start founds a cluster.
    pub fn read_or_make(&self) -> anyhow::Result<Keys> {
        let folder = self.path()?;
        if !fs::read_dir(&folder).is_ok_and(|mut entries| entries.next().is_some()) {
            match make(&folder) {
                Ok(()) => terminal::note(format!("made the cluster's keys in {}", folder.display())),
                // Another scheduler was quicker.
                Err(_) if folder.join(AUTHORITY).exists() => {}
                Err(error) => return Err(error.context(format!("cannot make keys in {}", folder.display()))),
            }
        }
        self.read()
    }
}

fn read(folder: &Path) -> anyhow::Result<Keys> {
    // Whoever can replace the authority decides who is a member.
    let mode = fs::metadata(folder)?.permissions().mode();
    ensure!(
        mode & 0o022 == 0 || mode & STICKY != 0,
        "other users can write to that folder: run `chmod 700` on it"
    );
    let read = |name, forbidden| {
        let path = folder.join(name);
        let mode = fs::metadata(&path).context(name)?.permissions().mode();
        ensure!(
            mode & forbidden == 0,
            "{name} is open to other users of this machine: run `chmod 600` on it"
        );
        fs::read(path).context(name)
    };
    Keys::parse(&read(AUTHORITY, 0o022)?, &read(CERTIFICATE, 0o022)?, &read(KEY, 0o027)?)
}

/// The authority signs one certificate. Its own key is not kept, so nobody can ever have it sign another.
fn make(folder: &Path) -> anyhow::Result<()> {
    let mut authority = CertificateParams::default();
    authority
        .distinguished_name
        .push(DnType::CommonName, "The authority of one Unmoor cluster");
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;
    let key = KeyPair::generate()?;
    let certificate = CertificateParams::new([MEMBER.to_owned()])?.signed_by(&key, &authority)?;

    let parent = folder.parent().context("it has no folder above it")?;
    fs::create_dir_all(parent)?;
    let draft = scratch::folder_in(parent, ".keys-")?;
    for (name, text) in [
        (AUTHORITY, authority.pem()),
        (CERTIFICATE, certificate.pem()),
        (KEY, key.serialize_pem()),
    ] {
        write_private(&draft.path().join(name), &text)?;
    }
    Ok(fs::rename(draft.path(), folder)?)
}

fn write_private(path: &Path, text: &str) -> io::Result<()> {
    let mut file = File::options().write(true).create_new(true).mode(0o600).open(path)?;
    file.write_all(text.as_bytes())?;
    file.sync_all()
}
