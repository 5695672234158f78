//! The HTTP server for `/metrics` and `/healthz`.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::body::Incoming;
use hyper::header::{CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use tokio::net::TcpListener;
use tokio::sync::Mutex;
use tokio::task::JoinSet;
use warden_config::Setup;
use warden_core::time::roughly;
use warden_core::{Error, ErrorKind};
use warden_supervisor::Supervisor;

const MOST_CLIENTS: usize = 32;
const HEADER_DEADLINE: Duration = Duration::from_secs(5);
const DEADLINE: Duration = Duration::from_secs(60);

/// The state that all connections to the server share.
struct Site {
    setup: Setup,
    supervisor: Supervisor,
    /// Held while the metrics are computed, so that concurrent scrapes run one at a time.
    turn: Mutex<()>,
}

/// Serves `/metrics` and `/healthz` at `address`. It returns only if it cannot listen there.
pub async fn serve(address: SocketAddr, setup: Setup, supervisor: Supervisor) -> Error {
    let listener = match TcpListener::bind(address).await {
        Ok(listener) => listener,
        Err(error) => {
            return Error::new(ErrorKind::Io, format!("cannot listen on {address}: {error}"));
        }
    };
    let site = Arc::new(Site { setup, supervisor, turn: Mutex::new(()) });
    let mut clients = JoinSet::new();
    loop {
        while clients.try_join_next().is_some()
            || clients.len() >= MOST_CLIENTS && clients.join_next().await.is_some()
        {}
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(Duration::from_secs(1)).await;
            continue;
        };
        let site = site.clone();
        clients.spawn(tokio::time::timeout(DEADLINE, async move {
            let service = hyper::service::service_fn(|request| site.answer(request));
            let mut http = http1::Builder::new();
            http.timer(TokioTimer::new()).header_read_timeout(HEADER_DEADLINE).keep_alive(false);
            http.serve_connection(TokioIo::new(stream), service).await
        }));
    }
}

impl Site {
    async fn answer(&self, request: Request<Incoming>) -> Result<Response<String>, Infallible> {
        let (status, text) = match (request.method(), request.uri().path()) {
            (&Method::GET | &Method::HEAD, "/healthz") => self.health(),
            (&Method::GET | &Method::HEAD, "/metrics") => {
                let _turn = self.turn.lock().await;
                super::text(&self.setup, &self.supervisor)
                    .await
                    .map_or_else(failure, |text| (StatusCode::OK, text))
            }
            _ => (StatusCode::NOT_FOUND, "There are GET /metrics and GET /healthz.\n".into()),
        };
        let mut response = Response::new(text);
        *response.status_mut() = status;
        response.headers_mut().insert(
            CONTENT_TYPE,
            HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"),
        );
        Ok(response)
    }

    fn health(&self) -> (StatusCode, String) {
        let limit = self
            .setup
            .settings
            .config
            .doctor
            .max_scan_age
            .max(self.supervisor.settings().poll_interval * 2);
        match self.supervisor.condition().map(|condition| condition.since_scan) {
            Ok(Some(age)) if age <= limit => (StatusCode::OK, "ok\n".into()),
            Ok(age) => (
                StatusCode::SERVICE_UNAVAILABLE,
                format!(
                    "The last pass: {}.\n",
                    age.map_or("never".into(), |age| roughly(age) + " ago")
                ),
            ),
            Err(fault) => failure(fault),
        }
    }
}

/// Logs `fault` and returns a 503 response. The response omits the cause, which can contain a path.
fn failure(fault: Error) -> (StatusCode, String) {
    tracing::error!("ERROR the metrics: {fault}");
    (StatusCode::SERVICE_UNAVAILABLE, "It failed, and the log says why.\n".into())
}
