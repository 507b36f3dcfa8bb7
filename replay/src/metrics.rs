//! The Prometheus endpoint. `docs/operations.md` lists its gauges.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use http_body_util::Full;
use hyper::header::{AUTHORIZATION, CONTENT_TYPE, WWW_AUTHENTICATE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use prometheus_client::encoding::text::encode;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::registry::Registry;
use tokio::net::TcpStream;
use tokio::time::Instant;
use understudy_common::access::Identity;
use understudy_common::status::{Bottleneck, Status};

use crate::connection::Handler;
use crate::dispatcher::Event;
use crate::listener::Incoming;

const OPEN_METRICS: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const BEARER: &[u8] = b"Bearer ";
const MAX_HEADER_BYTES: usize = 16 << 10;

type Labelled = Family<[(&'static str, String); 1], Gauge<f64, std::sync::atomic::AtomicU64>>;

/// Answers one request, all within the time allowed for a handshake.
pub(crate) async fn serve(
    handler: Arc<Handler>,
    tls: Option<Identity>,
    stream: TcpStream,
    incoming: Incoming,
) {
    let exchange = async {
        let stream = TokioIo::new(match tls {
            Some(identity) => identity.accept(stream).await.ok()?,
            None => Box::new(stream),
        });
        let service = service_fn(|request| answer(&handler, request));
        let mut http = http1::Builder::new();
        http.keep_alive(false).max_buf_size(MAX_HEADER_BYTES);
        http.serve_connection(stream, service).await.ok()
    };
    incoming.limit(exchange).await;
}

async fn answer<B>(
    handler: &Handler,
    request: Request<B>,
) -> hyper::http::Result<Response<Full<Bytes>>> {
    let header = request.headers().get(AUTHORIZATION).map_or(&[][..], |value| value.as_bytes());
    // RFC 9110 allows the scheme in any case, and several spaces after it.
    let bearer = header.split_at_checked(BEARER.len());
    let bearer = bearer.filter(|(scheme, _)| scheme.eq_ignore_ascii_case(BEARER));
    if handler.rights_of(bearer.map_or(&[], |(_, token)| token.trim_ascii())).is_none() {
        let response = Response::builder().status(StatusCode::UNAUTHORIZED);
        let advice = "send a token of this cluster as `Authorization: Bearer TOKEN`\n";
        return response.header(WWW_AUTHENTICATE, "Bearer").body(advice.into());
    }
    if request.uri().path() != "/metrics" {
        return Response::builder().status(StatusCode::NOT_FOUND).body("see /metrics\n".into());
    }
    let (call, status) = Event::call(|dispatcher| dispatcher.status(Instant::now()));
    let _ = handler.events.send(call).await;
    match status.await.ok().and_then(|status| expose(&status).ok()) {
        Some(text) => Response::builder().header(CONTENT_TYPE, OPEN_METRICS).body(text.into()),
        None => Response::builder().status(StatusCode::SERVICE_UNAVAILABLE).body(Full::default()),
    }
}

fn expose(status: &Status) -> Result<String, fmt::Error> {
    let mut registry = Registry::with_prefix("understudy");
    let mut gauge = |name: &str, help: &str, value: Option<f64>| {
        value.into_iter().for_each(|value| registry.register(name, help, ConstGauge::new(value)));
    };
    let flag = |value: bool| Some(f64::from(u8::from(value)));
    gauge("actors", "Actors on this shard", Some(status.actors as f64));
    gauge("learner_connected", "1 while the learner is here", flag(status.learner_connected));
    gauge("env_steps_per_second", "Steps pushed to this shard", Some(status.env_steps_per_s));
    gauge("samples_per_second", "Windows drawn from this shard", Some(status.samples_per_s));
    gauge("stored_steps", "Steps that this shard holds", Some(status.stored_steps as f64));
    gauge("stored_bytes", "Their memory", Some(status.stored_bytes as f64));
    gauge("replay_fill_ratio", "The share in use of the nearer cap", Some(status.replay_fill));
    gauge("weight_lag_updates", "The age of the weights behind recent steps", status.weight_lag);
    gauge("train_return", "The mean return of recent episodes", status.train_return);
    gauge("snapshot_age_seconds", "What a crash would lose", status.snapshot_age);
    gauge("env_steps", "Steps in the whole run", Some(status.env_steps as f64));
    gauge("updates", "Updates in the whole run", Some(status.updates as f64));
    gauge("updates_per_second", "The learner's pace", Some(status.updates_per_s));
    gauge("run_finished", "1 once the run has ended", flag(status.finished));

    let bottleneck = Labelled::default();
    let learner = Labelled::default();
    for role in [Bottleneck::Actors, Bottleneck::Learner, Bottleneck::Replay, Bottleneck::Network] {
        let value = f64::from(u8::from(role == status.bottleneck));
        bottleneck.get_or_create(&[("role", role.to_string())]).set(value);
    }
    for (name, &value) in &status.learner_metrics {
        learner.get_or_create(&[("name", name.clone())]).set(value);
    }
    registry.register("bottleneck", "1 for the part that the others wait for", bottleneck);
    registry.register("learner_metric", "Evaluation returns and losses", learner);
    let mut text = String::new();
    encode(&mut text, &registry).map(|()| text)
}
