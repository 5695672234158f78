//! The installed program: its version, an update of it, and the way back.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::Value;
use warden_core::{Env, Error, ErrorKind, Result};
use warden_host::{Command, Lock, files, find_program};

use crate::gateway;

const PLACE: &str = "lib/node_modules/openclaw";
const DEADLINE: Duration = Duration::from_mins(30);

/// OpenClaw's npm package.
#[derive(Clone, Debug)]
pub struct Package {
    folder: PathBuf,
    env: Env,
}

fn about(folder: &Path) -> Option<Value> {
    let about: Value =
        serde_json::from_slice(&files::read(&folder.join("package.json")).ok()??).ok()?;
    Some(about).filter(|about| about["name"] == "openclaw")
}

fn version_in(folder: &Path) -> Option<String> {
    about(folder)?["version"].as_str().map(Into::into)
}

fn delete(folder: &Path) -> Result<()> {
    let deleted = folder.exists().then(|| std::fs::remove_dir_all(folder)).transpose();
    deleted.map(drop).map_err(|error| Error::io("delete", folder, &error))
}

impl Package {
    /// The one behind the `openclaw` command of `env`.
    pub fn find(env: &Env) -> Result<Self> {
        let Some(program) = gateway::program_in(env) else {
            // An install that was cut off can leave no command.
            let prefixes = std::env::split_paths(env.get("PATH").unwrap_or_default())
                .filter_map(|bin| Some(bin.parent()?.join(PLACE)));
            let mut packages = prefixes.map(|folder| Self { folder, env: env.clone() });
            return packages.find(Self::was_cut_off).ok_or_else(gateway::no_program);
        };
        let real = program.canonicalize().map_err(|error| Error::io("read", &program, &error))?;
        let folder = real.ancestors().skip(1).take(3).find(|folder| version_in(folder).is_some());
        let unknown = || {
            Error::invalid(&program, "it is no link into OpenClaw's package")
                .remedy("Set OPENCLAW_BIN to that link")
        };
        Ok(Self { folder: folder.ok_or_else(unknown)?.into(), env: env.clone() })
    }

    /// Its version.
    pub fn version(&self) -> Option<String> {
        version_in(&self.folder)
    }

    /// The version that [`roll_back`](Self::roll_back) would bring back.
    pub fn kept_version(&self) -> Option<String> {
        version_in(&self.beside("previous").ok()?)
    }

    /// The settings come and go, and only the manual that ships with a version tells.
    pub(crate) fn has_output_limits(&self) -> bool {
        let manual = files::read_text(&self.folder.join("docs/gateway/cli-backends.md"));
        manual.ok().flatten().is_some_and(|text| text.contains("reliability.outputLimits"))
    }

    /// Only a global install has all its dependencies inside its own folder.
    fn prefix(&self) -> Result<&Path> {
        let other = || {
            Error::new(ErrorKind::Refused, "it was not installed with `npm install --global`")
                .at(&self.folder)
                .remedy("Update it with `openclaw update`")
        };
        self.folder.ancestors().nth(3).filter(|_| self.folder.ends_with(PLACE)).ok_or_else(other)
    }

    /// A place on the same disk that npm leaves alone.
    fn beside(&self, what: &str) -> Result<PathBuf> {
        Ok(self.prefix()?.join(format!("lib/openclaw-{what}")))
    }

    fn was_cut_off(&self) -> bool {
        self.beside("installing").is_ok_and(|mark| mark.exists())
    }

    /// Puts the kept package in the place of one that cannot be trusted. npm may have taken the link away.
    fn put_back(&self) -> Result<()> {
        let kept = self.beside("previous")?;
        let link = self.prefix()?.join("bin/openclaw");
        if kept.exists() {
            delete(&self.folder).and_then(|()| files::move_to(&kept, &self.folder))?;
        }
        let script = about(&self.folder)
            .and_then(|about| Some(about["bin"]["openclaw"].as_str()?.to_owned()));
        if let Some(script) = script.filter(|_| !link.exists()) {
            files::remove(&link)?;
            let linked =
                std::os::unix::fs::symlink(Path::new("..").join(PLACE).join(script), &link);
            linked.map_err(|error| Error::io("create", &link, &error))?;
        }
        files::remove(&self.beside("installing")?).map(drop)
    }

    fn alone(&self) -> Result<Lock> {
        let busy = || Error::new(ErrorKind::Busy, "another update is under way");
        Lock::try_take(&self.beside("update.lock")?)?.ok_or_else(busy)
    }

    /// Fails if [`update`](Self::update) would not try `version`.
    pub fn check_update(&self, version: &str) -> Result<()> {
        let is_plain = version.starts_with(|c: char| c.is_ascii_alphanumeric())
            && version.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
            && ![".tgz", ".tar", ".gz"].iter().any(|ending| version.ends_with(ending));
        match is_plain {
            true => self.prefix().map(drop),
            false => Err(Error::new(
                ErrorKind::Invalid,
                format!("{version:?} is no version, such as 2026.9.6, and no tag"),
            )),
        }
    }

    /// Installs `version`, or the one with that tag, and keeps the old package. If that fails, or the new
    /// one does not start, the old one is put back.
    pub async fn update(&self, version: &str) -> Result<()> {
        self.check_update(version)?;
        let program = |name: &str| {
            let missing = || Error::new(ErrorKind::NotFound, format!("{name} is not on PATH"));
            Ok::<_, Error>(Command::new(
                &find_program(name, &self.env).ok_or_else(missing)?,
                &self.env,
            ))
        };
        let _alone = self.alone()?;
        let npm = program("npm")?;
        let mark = self.beside("installing")?;
        self.was_cut_off().then(|| self.put_back()).transpose()?;
        let old = self.version();
        let copy = self.beside("copy")?;
        let kept = self.beside("previous")?;
        let spare = self.beside("older")?;
        [&copy, &spare].into_iter().try_for_each(|folder| delete(folder))?;
        program("cp")?
            .args(["-a"])
            .args([&self.folder, &copy])
            .run(DEADLINE)
            .await?
            .succeeded("the copy of the old package")?;
        // From here on `roll_back` has it, however this ends.
        kept.exists().then(|| files::move_to(&kept, &spare)).transpose()?;
        files::move_to(&copy, &kept).and_then(|()| files::write(&mark, b""))?;

        let installed = async {
            let npm = npm
                .args(["install", "--global", "--no-audit", "--no-fund", "--prefix"])
                .args([self.prefix()?]);
            npm.args([format!("openclaw@{version}")])
                .run(DEADLINE)
                .await?
                .succeeded("`npm install`")?;
            let new = Command::new(
                &gateway::program_in(&self.env).ok_or_else(gateway::no_program)?,
                &self.env,
            );
            new.args(["--version"])
                .run(Duration::from_secs(120))
                .await?
                .succeeded("the new `openclaw --version`")
        };
        let outcome = installed.await.map(drop);
        if outcome.is_err() { self.put_back() } else { files::remove(&mark).map(drop) }?;
        // A run that changed nothing must not cost the way back.
        if self.version() == old && spare.exists() {
            delete(&kept).and_then(|()| files::move_to(&spare, &kept))?;
        }
        delete(&spare)
            .and(outcome.map_err(|fault| fault.remedy("The old version is still installed")))
    }

    /// Has the kept package and the installed one change places.
    pub fn roll_back(&self) -> Result<()> {
        let _alone = self.alone()?;
        let kept = self.beside("previous")?;
        match self.kept_version() {
            _ if self.was_cut_off() => self.put_back(),
            Some(_) => files::exchange(&kept, &self.folder),
            None => Err(Error::new(ErrorKind::NotFound, "no earlier package was kept").at(&kept)),
        }
    }
}
