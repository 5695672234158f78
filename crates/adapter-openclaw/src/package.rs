//! OpenClaw's npm package: reading its version, updating it, and rolling an update back.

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
    let about: Value = files::read_json(&folder.join("package.json"))?;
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
    /// Finds the package that the `openclaw` command in `env` links to.
    pub fn find(env: &Env) -> Result<Self> {
        let Some(program) = gateway::program_in(env) else {
            // An interrupted install can leave no `openclaw` command, so look for its marker file
            // under each prefix on `PATH`.
            let prefixes = std::env::split_paths(env.get("PATH").unwrap_or_default())
                .filter_map(|bin| Some(bin.parent()?.join(PLACE)));
            let mut packages = prefixes.map(|folder| Self { folder, env: env.clone() });
            return packages.find(Self::was_cut_off).ok_or_else(gateway::no_program);
        };
        let real = program.canonicalize().map_err(|error| Error::io("read", &program, &error))?;
        let folder = real.ancestors().skip(1).take(3).find(|folder| version_in(folder).is_some());
        let unknown = || {
            Error::invalid(&program, "it is not a link into OpenClaw's package")
                .remedy("Set OPENCLAW_BIN to that link")
        };
        Ok(Self { folder: folder.ok_or_else(unknown)?.into(), env: env.clone() })
    }

    /// The installed version.
    pub fn version(&self) -> Option<String> {
        version_in(&self.folder)
    }

    /// The version that [`roll_back`](Self::roll_back) would bring back.
    pub fn kept_version(&self) -> Option<String> {
        version_in(&self.beside("previous").ok()?)
    }

    /// Whether this version has the `reliability.outputLimits` settings. Only some releases do, and
    /// the only way to tell is the manual in the package.
    pub(crate) fn has_output_limits(&self) -> bool {
        let manual = files::read_text(&self.folder.join("docs/gateway/cli-backends.md"));
        manual.ok().flatten().is_some_and(|text| text.contains("reliability.outputLimits"))
    }

    /// The npm prefix of the package. Fails unless it is a global install, because only that has
    /// all its dependencies inside its own folder.
    fn prefix(&self) -> Result<&Path> {
        let other = || {
            Error::new(ErrorKind::Refused, "it was not installed with `npm install --global`")
                .at(&self.folder)
                .remedy("Update it with `openclaw update`")
        };
        self.folder.ancestors().nth(3).filter(|_| self.folder.ends_with(PLACE)).ok_or_else(other)
    }

    /// The path `lib/openclaw-<what>` under the npm prefix. It is on the same disk as the package,
    /// and npm leaves it alone.
    fn beside(&self, what: &str) -> Result<PathBuf> {
        Ok(self.prefix()?.join(format!("lib/openclaw-{what}")))
    }

    fn was_cut_off(&self) -> bool {
        self.beside("installing").is_ok_and(|mark| mark.exists())
    }

    /// Replaces a failed or interrupted install with the saved package, and recreates the
    /// `openclaw` link if npm has removed it.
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

    /// Takes the lock that allows only one update or rollback at a time.
    fn alone(&self) -> Result<Lock> {
        let busy = || Error::new(ErrorKind::Busy, "another update is under way");
        Lock::try_take(&self.beside("update.lock")?)?.ok_or_else(busy)
    }

    /// Fails if [`update`](Self::update) would refuse `version`: it is not a plain version or tag,
    /// or the package is not a global install.
    pub fn check_update(&self, version: &str) -> Result<()> {
        let is_plain = version.starts_with(|c: char| c.is_ascii_alphanumeric())
            && version.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
            && ![".tgz", ".tar", ".gz"].iter().any(|ending| version.ends_with(ending));
        match is_plain {
            true => self.prefix().map(drop),
            false => Err(Error::new(
                ErrorKind::Invalid,
                format!("{version:?} is neither a version, such as 2026.9.6, nor a tag"),
            )),
        }
    }

    /// Installs `version`, which may be an npm tag, and saves the old package. If the install fails
    /// or the new package does not start, the old one is restored.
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
        // Once the copy is in place, `roll_back` can restore the old package however the update
        // ends.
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
        // If the version did not change, restore the earlier backup, so that a rollback still has a
        // different version to return to.
        if self.version() == old && spare.exists() {
            delete(&kept).and_then(|()| files::move_to(&spare, &kept))?;
        }
        delete(&spare)
            .and(outcome.map_err(|fault| fault.remedy("The old version is still installed")))
    }

    /// Swaps the installed package with the one that the last update saved. After an interrupted
    /// update, it restores the saved one.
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
