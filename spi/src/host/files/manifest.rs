//! Reads a connector's manifest without running any of its code.

use object::{Architecture, FileKind, Object, ObjectKind, ObjectSection, ReadRef};

use crate::abi;
use crate::host::base::{ConnectorKind, Description, Manifest, Unfit};
use crate::image::registry::manifest::is_name;

impl Manifest {
    /// Also says whether a Rust connector may have an `init`. Only a file with a `description` needs no manifest.
    pub(crate) fn read<'a>(data: impl ReadRef<'a>, description: Option<&Description>) -> Result<(Self, bool), Unfit> {
        FileKind::parse(data).map_err(|_| Unfit::not_a_connector("it is not a shared library"))?;
        let library = object::File::parse(data).map_err(Unfit::damaged)?;
        check_architecture(library.architecture())?;
        if library.kind() != ObjectKind::Dynamic {
            return Err(Unfit::not_a_connector("it is not a shared library"));
        }
        let (mut manifest, may_have_init) = match (library.section_by_name(".unmoor"), description) {
            (Some(section), _) => Self::parse(&String::from_utf8_lossy(section.data().map_err(Unfit::damaged)?))?,
            (None, Some(description)) => (Self::of_plain(description), false),
            (None, None) => {
                return Err(Unfit::not_a_connector(
                    "it was not built with `unmoor_spi::connector!` or `UNMOOR_CONNECTOR`, and was not asked for as a \
                     `PlainLibrary`",
                ));
            }
        };
        if let Some(description) = description {
            manifest.vouched.extend_from_slice(&description.vouched);
            manifest.sweeps_all |= description.sweeps_all;
        }
        Ok((manifest, may_have_init))
    }

    fn of_plain(description: &Description) -> Self {
        Self {
            name: description.name.clone(),
            kind: ConnectorKind::Plain,
            ..Self::default()
        }
    }

    fn parse(text: &str) -> Result<(Self, bool), Unfit> {
        // In C each macro adds a string of its own to the section.
        let entries = || text.split(['\n', '\0']).filter_map(|line| line.split_once('='));
        let all = |key| {
            entries()
                .filter(move |entry| entry.0 == key)
                .map(|entry| entry.1.to_owned())
        };
        let one = |key| {
            all(key)
                .next()
                .ok_or_else(|| Unfit::NotAConnector(format!("its manifest has no `{key}`")))
        };

        let found = one("abi")?;
        let spi = one("spi")?;
        let mut parts = found.split('+');
        if parts.next() != Some(abi::VERSION) {
            return Err(Unfit::Abi {
                spi,
                found,
                expected: abi::VERSION.to_owned(),
            });
        }
        let mut requires: Vec<_> = parts.map(str::to_owned).collect();
        let is_c = requires.extract_if(.., |service| service == abi::c::SERVICE).count() > 0;
        if let Some(service) = requires
            .iter()
            .find(|service| !abi::ADDED_SERVICES.contains(&service.as_str()))
        {
            return Err(Unfit::Requires {
                spi,
                service: service.clone(),
            });
        }
        if !is_c && one("panic")? != "unwind" {
            return Err(Unfit::PanicAborts);
        }
        let manifest = Self {
            name: one("name")?,
            kind: if is_c { ConnectorKind::C } else { ConnectorKind::Rust },
            version: if is_c { String::new() } else { one("version")? },
            spi_version: spi,
            parents: all("parent").collect(),
            vouched: all("vouch").collect(),
            sweeps_all: all("sweep").any(|what| what == "all"),
            needs_process: all("isolation").any(|what| what == "process"),
            requires,
        };
        if !is_name(&manifest.name) {
            return Err(Unfit::not_a_connector(
                "its name is not made of letters, digits, `-` and `_`",
            ));
        }
        // ABI 1 does not require this key, and without it a connector may have an `init`.
        Ok((manifest, all("init").next().is_none_or(|init| !init.is_empty())))
    }
}

fn check_architecture(found: Architecture) -> Result<(), Unfit> {
    let expected = match std::env::consts::ARCH {
        "x86_64" => Architecture::X86_64,
        "aarch64" => Architecture::Aarch64,
        // The linker refuses a mismatch too, in its own words.
        _ => return Ok(()),
    };
    if found == expected {
        return Ok(());
    }
    Err(Unfit::Architecture {
        found: format!("{found:?}"),
        expected: format!("{expected:?}"),
    })
}
