//! A local cluster that has the connectors which were just built.

use std::path::{Path, PathBuf};
use std::process::Command;

use unmoor_servers::Ballista;

use crate::build::Built;

pub struct Rig {
    pub cluster: Ballista,
    pub built: Built,
    program: PathBuf,
}

impl Rig {
    pub fn start(program: PathBuf, built: Built) -> anyhow::Result<Self> {
        let cluster = Ballista::start(
            built
                .program(&program)
                .args(["local", "--keys"])
                .arg(keys(&built))
                .arg("--connectors")
                .arg(&built.0),
        )?;
        Ok(Self {
            cluster,
            built,
            program,
        })
    }

    pub fn submit(&self, job: &Path) -> Command {
        let mut submit = self.built.program(&self.program);
        submit
            .args(["submit", "--scheduler", &self.cluster.address, "--connectors"])
            .arg(&self.built.0)
            .arg(job);
        submit.arg("--keys").arg(keys(&self.built));
        submit
    }
}

/// Not the user's own.
fn keys(built: &Built) -> PathBuf {
    built.0.join("cluster-keys")
}
