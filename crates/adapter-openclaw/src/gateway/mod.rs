//! Calls to the gateway: over its WebSocket, or else through the `openclaw` command.

mod device;
mod presence;
mod restart;
mod socket;

use std::path::PathBuf;
use std::time::Duration;

pub use device::new_uuid;
pub use presence::{NAMES, holds_lock, pids, started_at};
use secrecy::SecretString;
use serde_json::Value;
use socket::Socket;
use tokio::net::TcpStream;
use tokio::time::timeout;
use warden_core::{Env, Error, ErrorKind, Result};
use warden_host::{Command, find_program};

use crate::Home;
use crate::installation::Installation;

pub const CALL_DEADLINE: Duration = Duration::from_secs(30);
/// The extra time that the `openclaw` command is given to start on a busy machine.
const COMMAND_START: Duration = Duration::from_secs(60);

/// How to reach the gateway of one installation.
pub struct Gateway {
    home: Home,
    port: u16,
    secret: Option<(&'static str, SecretString)>,
}

/// A way to call the gateway: its WebSocket, or the `openclaw` command.
pub enum Connection {
    Socket(Box<Socket>),
    Command(PathBuf, Env),
}

pub fn program_in(env: &Env) -> Option<PathBuf> {
    env.path("OPENCLAW_BIN").or_else(|| find_program("openclaw", env))
}

pub fn no_program() -> Error {
    Error::new(ErrorKind::NotFound, "the openclaw command is not on PATH")
        .remedy("Set OPENCLAW_BIN")
}

/// The first JSON object in a command's output. Warnings can come before it.
pub fn object_in(printed: &str) -> Option<Value> {
    let starts = printed.match_indices('{').map(|(start, _)| &printed[start..]);
    starts
        .take(20)
        .find_map(|json| serde_json::Deserializer::from_str(json).into_iter().next()?.ok())
}

impl Gateway {
    pub fn of(installation: &Installation) -> Result<Self> {
        let config = installation.trusted_config()?;
        let home = installation.home.clone();
        // A port that was given on the gateway's command line shows only in its lock file.
        // `OPENCLAW_GATEWAY_PORT` applies only to the installation that our environment selects.
        let env = if home.is_selected() { home.env.clone() } else { Env::default() };
        let port = presence::locked_port(&home).unwrap_or_else(|| config.port(&env));
        Ok(Self { port, secret: config.gateway_secret(), home })
    }

    /// Connects with the owner's scopes, and falls back to the `openclaw` command if the handshake
    /// fails.
    ///
    /// Fails as `Unavailable` if nothing listens on the port. The command is not used then, because
    /// an older one would run the turn in its own process.
    pub async fn connect(&self) -> Result<Connection> {
        let stream = self.dial().await?;
        match Socket::open(stream, self, &socket::OWNER_SCOPES).await {
            Ok(socket) => Ok(Connection::Socket(Box::new(socket))),
            Err(error) => {
                self.command().map(|(program, env)| Connection::Command(program, env)).ok_or(error)
            }
        }
    }

    /// Connects without the admin scope, so that turns started on the connection lack the owner's
    /// rights. There is no fallback to the `openclaw` command, which has no such mode.
    pub async fn connect_as_guest(&self) -> Result<Connection> {
        let socket = Socket::open(self.dial().await?, self, &socket::GUEST_SCOPES).await?;
        Ok(Connection::Socket(Box::new(socket)))
    }

    async fn dial(&self) -> Result<TcpStream> {
        let down = || {
            let cause = format!("the OpenClaw gateway is not answering on port {}", self.port);
            Error::new(ErrorKind::Unavailable, cause).remedy("Start it, and this will carry on")
        };
        // Without a config, a gateway on the default port may belong to another installation.
        if self.home.offline || !self.home.config.exists() {
            return Err(down());
        }
        let stream = timeout(CALL_DEADLINE, TcpStream::connect(("127.0.0.1", self.port))).await;
        stream.ok().and_then(Result::ok).ok_or_else(down)
    }

    pub fn openclaw(&self) -> Result<Command> {
        self.command().map(|(program, env)| Command::new(&program, &env)).ok_or_else(no_program)
    }

    /// The path of the `openclaw` command, and an environment that makes it use this installation.
    fn command(&self) -> Option<(PathBuf, Env)> {
        let home = &self.home;
        let program = program_in(&self.home.env)?;
        if home.is_selected() {
            return Some((program, home.env.clone()));
        }
        let env = home.env.clone().without("OPENCLAW_GATEWAY_PORT");
        let env = env.with("OPENCLAW_STATE_DIR", home.state.to_string_lossy());
        Some((
            program,
            home.profile.iter().fold(env, |env, name| env.with("OPENCLAW_PROFILE", name)),
        ))
    }
}

impl Connection {
    pub async fn call(
        &mut self,
        method: &str,
        params: &Value,
        deadline: Duration,
    ) -> Result<Value> {
        let (program, env) = match self {
            Self::Socket(socket) => return socket.call(method, params, deadline).await,
            Self::Command(program, env) => (program, env),
        };
        let params = params.to_string();
        let millis = deadline.as_millis().to_string();
        let arguments =
            ["gateway", "call", method, "--json", "--timeout", &millis, "--params", &params];
        let output =
            Command::new(program, env).args(arguments).run(deadline + COMMAND_START).await?;
        match object_in(&output.stdout) {
            Some(payload) if output.status.success() && payload["ok"] != false => Ok(payload),
            _ => {
                let cause =
                    format!("`openclaw gateway call {method}` failed with {}", output.complaint());
                Err(Error::new(ErrorKind::Unavailable, cause).remedy(socket::TOKEN_REMEDY))
            }
        }
    }
}
