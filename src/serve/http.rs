//! Serves `/metrics` and nothing else, on one thread that never waits for a client.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::io;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use http_body_util::Full;
use hyper::body::{Body, Bytes, Incoming};
use hyper::header::{ALLOW, CONTENT_TYPE, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinHandle;

use crate::support::lock;

const MAX_REQUEST_BYTES: usize = 16 << 10;
/// The oldest connection gives way to a further one, so idle clients cannot keep Prometheus out.
const MAX_CONNECTIONS: usize = 64;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(30);
/// Clients share a page for this long, which bounds what they can cost.
const PAGE_LIFETIME: Duration = Duration::from_secs(1);
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);
const METRICS_TYPE: &str = "text/plain; version=0.0.4; charset=utf-8";

struct Page {
    render: Box<dyn Fn() -> String + Send + Sync>,
    latest: Mutex<Option<(Instant, Bytes)>>,
}

pub(super) fn start(
    listener: std::net::TcpListener,
    render: impl Fn() -> String + Send + Sync + 'static,
) -> io::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    listener.set_nonblocking(true)?;
    let listener = runtime.block_on(async { TcpListener::from_std(listener) })?;
    let page = Arc::new(Page {
        render: Box::new(render),
        latest: Mutex::default(),
    });
    std::thread::Builder::new().spawn(move || runtime.block_on(accept(listener, page)))?;
    Ok(())
}

async fn accept(listener: TcpListener, page: Arc<Page>) {
    let mut connections = VecDeque::<JoinHandle<()>>::new();
    loop {
        let Ok((stream, _)) = listener.accept().await else {
            tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            continue;
        };
        connections.retain(|connection| !connection.is_finished());
        if connections.len() >= MAX_CONNECTIONS
            && let Some(oldest) = connections.pop_front()
        {
            oldest.abort();
        }
        connections.push_back(tokio::spawn(answer(stream, page.clone())));
        // A request that has already arrived is answered before later connections can push it out.
        tokio::task::yield_now().await;
    }
}

async fn answer(stream: TcpStream, page: Arc<Page>) {
    let service =
        service_fn(|request| std::future::ready(Ok::<_, Infallible>(page.respond(&request))));
    let connection = http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .max_buf_size(MAX_REQUEST_BYTES)
        .serve_connection(TokioIo::new(stream), service);
    // A client that fails has only itself to blame, and hyper has told it what it could.
    let _ = tokio::time::timeout(CONNECTION_TIMEOUT, connection).await;
}

impl Page {
    fn respond(&self, request: &Request<Incoming>) -> Response<Full<Bytes>> {
        let (status, body) = if ![Method::GET, Method::HEAD].contains(request.method()) {
            (
                StatusCode::METHOD_NOT_ALLOWED,
                "heaptop takes no commands. Use GET.\n".into(),
            )
        } else if !request.body().is_end_stream() {
            (
                StatusCode::PAYLOAD_TOO_LARGE,
                "Send the request with no body.\n".into(),
            )
        } else if request.uri().path() != "/metrics" {
            (
                StatusCode::NOT_FOUND,
                "The metrics are at /metrics.\n".into(),
            )
        } else {
            (StatusCode::OK, self.metrics())
        };
        let mut response = Response::new(Full::new(body));
        *response.status_mut() = status;
        response.headers_mut().extend([
            (CONTENT_TYPE, HeaderValue::from_static(METRICS_TYPE)),
            (ALLOW, HeaderValue::from_static("GET, HEAD")),
        ]);
        response
    }

    fn metrics(&self) -> Bytes {
        let mut latest = lock(&self.latest);
        latest.take_if(|(made, _)| made.elapsed() >= PAGE_LIFETIME);
        latest
            .get_or_insert_with(|| (Instant::now(), (self.render)().into()))
            .1
            .clone()
    }
}
