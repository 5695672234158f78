use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::net::TcpStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::{WebSocketStream, client_async};
use warden_core::text::one_line;
use warden_core::{Error, ErrorKind, Result};

use super::device::Device;
use super::{CALL_DEADLINE, Gateway};

const OLDEST_PROTOCOL: u32 = 4;
const NEWEST_PROTOCOL: u32 = 5;
pub const GUEST_SCOPES: [&str; 2] = ["operator.read", "operator.write"];
pub const OWNER_SCOPES: [&str; 3] = ["operator.admin", "operator.read", "operator.write"];
pub const TOKEN_REMEDY: &str = "If the gateway's token is not in its config, give it to session-warden as OPENCLAW_GATEWAY_TOKEN";

/// An authenticated WebSocket to the gateway.
pub struct Socket {
    stream: WebSocketStream<TcpStream>,
    last_id: u64,
}

impl Socket {
    pub async fn open(stream: TcpStream, gateway: &Gateway, scopes: &[&str]) -> Result<Self> {
        let (stream, _) = within(CALL_DEADLINE, async {
            client_async(format!("ws://127.0.0.1:{}", gateway.port), stream).await.map_err(broken)
        })
        .await?;
        let mut socket = Self { stream, last_id: 0 };
        let challenge =
            within(CALL_DEADLINE, socket.next(|frame| frame["event"] == "connect.challenge"))
                .await?;
        let greeting = greeting(&challenge["payload"], gateway, scopes)?;
        socket.call("connect", &greeting, CALL_DEADLINE).await.map_err(|error| {
            match error.kind() {
                ErrorKind::Refused => error.remedy(TOKEN_REMEDY),
                _ => error,
            }
        })?;

        Ok(socket)
    }

    pub async fn call(
        &mut self,
        method: &str,
        params: &Value,
        deadline: Duration,
    ) -> Result<Value> {
        self.last_id += 1;
        let id = self.last_id.to_string();
        let request = json!({"type": "req", "id": id, "method": method, "params": params});
        let mut answer = within(deadline, async {
            self.stream.send(Message::text(request.to_string())).await.map_err(broken)?;
            self.next(|frame| frame["type"] == "res" && frame["id"] == id.as_str()).await
        })
        .await?;
        if answer["ok"] == true {
            return Ok(answer["payload"].take());
        }
        let error = &answer["error"];
        let passing = error["code"] == "UNAVAILABLE" || error["retryable"] == true;
        let kind = if passing { ErrorKind::Unavailable } else { ErrorKind::Refused };
        let why = one_line(error["message"].as_str().unwrap_or("no reason given"), 300);
        Err(Error::new(kind, format!("the OpenClaw gateway refused {method}: {why}")))
    }

    /// Returns the next frame for which `wanted` holds, skipping others such as the events that the
    /// gateway sends unasked.
    async fn next(&mut self, wanted: impl Fn(&Value) -> bool) -> Result<Value> {
        loop {
            match self.stream.next().await.transpose().map_err(broken)? {
                Some(Message::Text(text)) => match serde_json::from_str(&text) {
                    Ok(frame) if wanted(&frame) => return Ok(frame),
                    _ => {}
                },
                Some(Message::Close(Some(close))) => {
                    return Err(broken(one_line(&close.reason, 200)));
                }
                Some(Message::Close(None)) | None => return Err(broken("it hung up")),
                Some(_) => {}
            }
        }
    }
}

fn greeting(challenge: &Value, gateway: &Gateway, scopes: &[&str]) -> Result<Value> {
    let device = Device::of(&gateway.home)?;
    let nonce = challenge["nonce"].as_str().unwrap_or_default();
    let signed_at = &challenge["ts"];
    let mut auth = json!({});
    if let Some((kind, secret)) = &gateway.secret {
        auth[kind] = secret.expose_secret().into();
    }
    let id = device.id();
    let token = auth["token"].as_str().unwrap_or_default();
    let joined = scopes.join(",");
    let platform = std::env::consts::OS;
    let signature = device.sign(&format!(
        "v3|{id}|cli|cli|operator|{joined}|{signed_at}|{token}|{nonce}|{platform}|"
    ));
    Ok(json!({
        "minProtocol": OLDEST_PROTOCOL,
        "maxProtocol": NEWEST_PROTOCOL,
        "role": "operator",
        "scopes": scopes,
        "client": {"id": "cli", "mode": "cli", "displayName": "session-warden",
            "version": env!("CARGO_PKG_VERSION"), "platform": platform},
        "auth": auth,
        "device": {"id": id, "publicKey": device.public_key(), "nonce": nonce,
            "signedAt": signed_at, "signature": signature},
    }))
}

fn broken(cause: impl std::fmt::Display) -> Error {
    Error::new(
        ErrorKind::Unavailable,
        format!("the connection to the OpenClaw gateway failed: {cause}"),
    )
}

async fn within<T>(deadline: Duration, work: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| Error::new(ErrorKind::Timeout, "the OpenClaw gateway did not answer in time");
    tokio::time::timeout(deadline, work).await.map_err(late)?
}
