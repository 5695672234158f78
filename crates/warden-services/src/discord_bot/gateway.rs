//! The WebSocket connection to Discord's gateway, over which a bot receives button clicks.

use std::time::Duration;

use futures_util::{SinkExt, StreamExt};
use reqwest::Method;
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::sync::mpsc::Sender;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::Message;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::protocol::Role;
use warden_core::{Error, ErrorKind, Result};

use super::{Click, DiscordBot};
use crate::http;

const DISPATCH: u64 = 0;
const HEARTBEAT: u64 = 1;
const IDENTIFY: u64 = 2;
const RESUME: u64 = 6;
const RECONNECT: u64 = 7;
const INVALID_SESSION: u64 = 9;
const HELLO: u64 = 10;
const HEARTBEAT_ACK: u64 = 11;

/// The time limit for connecting, for receiving Discord's hello, and for sending one message.
const SOCKET_TIMEOUT: Duration = Duration::from_secs(20);
/// The longest backoff between reconnections. It is this long because Discord revokes the token of
/// a bot that starts 1,000 sessions in a day.
const LONGEST_WAIT: Duration = Duration::from_secs(300);

type Socket = WebSocketStream<reqwest::Upgraded>;

/// The state that lets a new connection resume where the last one ended, so that no click is lost.
#[derive(Default)]
struct Session {
    /// The session's id, and the URL at which it can be resumed.
    known: Option<(String, String)>,
    sequence: Option<u64>,
}

fn dropped(why: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Unavailable, format!("Discord's gateway: {why}"))
}

async fn send(socket: &mut Socket, op: u64, data: Value) -> Result<()> {
    let sent = socket.send(Message::text(json!({"op": op, "d": data}).to_string()));
    timeout(SOCKET_TIMEOUT, sent).await.map_err(dropped)?.map_err(dropped)
}

/// Opens a WebSocket to `url`. The handshake goes through the HTTP client, which uses the machine's
/// certificates and proxy.
async fn connect(url: &str) -> Result<Socket> {
    let failed = |error| http::unreachable("Discord's gateway", error);
    let url =
        format!("{}/?v=10&encoding=json", url.replacen("ws", "http", 1).trim_end_matches('/'));
    let client =
        reqwest::Client::builder().http1_only().redirect(reqwest::redirect::Policy::none());
    let request = (client.build().map_err(failed)?.get(url))
        .header("connection", "Upgrade")
        .header("upgrade", "websocket")
        .header("sec-websocket-version", "13")
        .header("sec-websocket-key", generate_key());
    let stream = request.send().await.map_err(failed)?.upgrade().await.map_err(failed)?;
    Ok(WebSocketStream::from_raw_socket(stream, Role::Client, None).await)
}

impl DiscordBot {
    /// Sends each button click to `clicks`. After a connection error, it calls `on_fault` and
    /// reconnects. It returns only if Discord refuses the bot or the receiver of `clicks` is
    /// dropped.
    pub async fn listen(&self, clicks: Sender<Click>, on_fault: impl Fn(&Error)) -> Error {
        let mut session = Session::default();
        let mut wait = Duration::ZERO;
        loop {
            let began = Instant::now();
            let mut backoff = Duration::ZERO;
            match self.hold(&mut session, &clicks).await {
                Ok(()) => {}
                Err(fault) if !fault.is_retryable() => return fault,
                Err(fault) => {
                    backoff = fault.retry_after().unwrap_or_default();
                    on_fault(&fault);
                }
            }
            wait = if began.elapsed() > LONGEST_WAIT { Duration::ZERO } else { wait * 2 };
            wait = wait.clamp(Duration::from_secs(1), LONGEST_WAIT);
            // Discord allows one new session every five seconds.
            let least = Duration::from_secs(if session.known.is_some() { 0 } else { 5 });
            sleep(wait.max(least).max(backoff)).await;
        }
    }

    async fn address(&self) -> Result<String> {
        let url = format!("{}/gateway/bot", self.api);
        let answer = self.send(Method::GET, &url, &self.token, None).await?;
        let limit = &answer["session_start_limit"];
        if limit["remaining"] == 0 {
            let backoff = Duration::from_millis(limit["reset_after"].as_u64().unwrap_or(3_600_000));
            return Err(dropped("no more sessions may be started today").with_retry_after(backoff));
        }
        answer["url"].as_str().map(Into::into).ok_or_else(|| dropped("it has no address"))
    }

    /// Opens one connection, and handles its events until it ends. Returns `Ok` if Discord asks for
    /// a reconnection.
    async fn hold(&self, session: &mut Session, clicks: &Sender<Click>) -> Result<()> {
        // Take the session out, so that if its resume URL does not answer, the next connection
        // starts a new session.
        let known = session.known.take();
        let url = match &known {
            Some((_, url)) => url.clone(),
            None => self.address().await?,
        };
        let mut socket = timeout(SOCKET_TIMEOUT, connect(&url)).await.map_err(dropped)??;
        session.sequence = session.sequence.filter(|_| known.is_some());
        session.known = known;
        let mut gap = SOCKET_TIMEOUT;
        let mut beat_at = Instant::now() + SOCKET_TIMEOUT;
        let mut is_answered = false;
        loop {
            let message = tokio::select! {
                message = socket.next() => message,
                () = sleep_until(beat_at) => {
                    if !std::mem::take(&mut is_answered) {
                        return Err(dropped("it has gone silent"));
                    }
                    beat_at = Instant::now() + gap;
                    send(&mut socket, HEARTBEAT, json!(session.sequence)).await?;
                    continue;
                }
            };
            let event: Value =
                match message.ok_or_else(|| dropped("it hung up"))?.map_err(dropped)? {
                    Message::Text(text) => serde_json::from_str(&text).unwrap_or_default(),
                    Message::Close(frame) => {
                        return Err(session.closed(frame.map_or(0, |frame| frame.code.into())));
                    }
                    _ => continue,
                };
            match event["op"].as_u64() {
                Some(HELLO) => {
                    let millis = event["d"]["heartbeat_interval"].as_u64().unwrap_or(41_250);
                    gap = Duration::from_millis(millis.clamp(100, 600_000));
                    beat_at = Instant::now() + gap.mul_f64(fastrand::f64());
                    is_answered = true;
                    let (op, greeting) = self.greeting(session);
                    send(&mut socket, op, greeting).await?;
                }
                Some(HEARTBEAT) => send(&mut socket, HEARTBEAT, json!(session.sequence)).await?,
                Some(HEARTBEAT_ACK) => is_answered = true,
                Some(RECONNECT) => return Ok(()),
                Some(INVALID_SESSION) => {
                    session.known.take_if(|_| event["d"] != true);
                    return Ok(());
                }
                Some(DISPATCH) => {
                    if let Some(click) = session.handle_dispatch(&event) {
                        let gone = |_| Error::new(ErrorKind::Refused, "nobody takes the clicks");
                        clicks.send(click).await.map_err(gone)?;
                    }
                }
                _ => {}
            }
        }
    }

    /// Returns the opcode and payload that resume `session` or start a new one. No gateway intents
    /// are requested, because clicks arrive without any.
    fn greeting(&self, session: &Session) -> (u64, Value) {
        let token = self.token.expose_secret();
        let name = "session-warden";
        let properties = json!({"os": std::env::consts::OS, "browser": name, "device": name});
        match &session.known {
            Some((id, _)) => {
                (RESUME, json!({"token": token, "session_id": id, "seq": session.sequence}))
            }
            None => (IDENTIFY, json!({"token": token, "intents": 0, "properties": properties})),
        }
    }
}

impl Session {
    /// Updates the session from a dispatch event, and returns the click that the event carries, if
    /// any.
    fn handle_dispatch(&mut self, event: &Value) -> Option<Click> {
        let text = |key: &str| event["d"][key].as_str().map(str::to_owned);
        self.sequence = event["s"].as_u64().or(self.sequence);
        if event["t"] == "READY" {
            self.known = text("session_id").zip(text("resume_gateway_url"));
        }
        Click::of(&event["d"]).filter(|_| event["t"] == "INTERACTION_CREATE")
    }

    fn closed(&mut self, code: u16) -> Error {
        // These codes mean an invalid sequence number and a timed-out session. Neither session can
        // be resumed.
        self.known.take_if(|_| matches!(code, 4007 | 4009));
        match code {
            4004 | 4010..=4014 => {
                Error::new(ErrorKind::Refused, format!("Discord refuses the bot with code {code}"))
                    .remedy("Check discord_bot_token")
            }
            _ => dropped(format!("it closed with code {code}")),
        }
    }
}
