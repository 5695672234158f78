//! An HTTP server on loopback, which keeps what it is sent.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::Value;

/// One request, and the status that it got.
#[derive(Clone, Debug)]
pub struct Heard {
    /// The request line and the headers, in lower case.
    pub head: String,
    /// The body.
    pub body: String,
    /// The status of the answer.
    pub status: u16,
}

impl Heard {
    /// The body as JSON, or `null`.
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_default()
    }
}

/// It serves until the tests end.
pub struct Server {
    /// Its address, with no slash at the end.
    pub url: String,
    heard: Arc<Mutex<Vec<Heard>>>,
}

impl Server {
    /// `answer` gives each request its status, its further header lines and its body.
    pub fn start(
        mut answer: impl FnMut(&Heard) -> (u16, &'static str, String) + Send + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = Self { url, heard: Arc::default() };
        let all = server.heard.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let Some(request) = read(&stream) else { continue };
                let (status, headers, body) = answer(&request);
                all.lock().unwrap().push(Heard { status, ..request });
                let length = body.len();
                let _ = write!(
                    stream,
                    "HTTP/1.1 {status} X\r\n{headers}content-length: {length}\r\nconnection: close\r\n\r\n{body}"
                );
            }
        });
        server
    }

    /// One that takes everything.
    pub fn accepting() -> Self {
        Self::start(|_| (200, "", "{}".into()))
    }

    /// Every request so far.
    pub fn heard(&self) -> Vec<Heard> {
        self.heard.lock().unwrap().clone()
    }
}

fn read(stream: &TcpStream) -> Option<Heard> {
    let mut reader = BufReader::new(stream);
    let mut head = String::new();
    while reader.read_line(&mut head).ok()? > 2 {}
    let head = head.to_lowercase();
    let length = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok());
    let body = std::io::read_to_string(reader.take(length.unwrap_or(0))).ok()?;
    Some(Heard { head, body, status: 0 })
}
