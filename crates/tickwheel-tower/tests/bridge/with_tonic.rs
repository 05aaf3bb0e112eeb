//! A chain of real tonic services. Their one method takes and gives the empty message, so it needs
//! no generated code.

use std::convert::Infallible;
use std::error::Error;
use std::future::pending;
use std::time::Duration;

use futures::channel::mpsc;
use futures::{FutureExt, StreamExt};
use http::Uri;
use http::uri::PathAndQuery;
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use tickwheel::{Deadline, Instant, budget, current_deadline, interruptible, now, sleep, timeout};
use tickwheel_tower::{ClientLayer, ClientService, NoTimeLeft, ServerLayer};
use tickwheel_tower::{grpc_deadline_exceeded, grpc_timeout};
use tonic::body::Body;
use tonic::client::Grpc;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Channel, Server};
use tonic::{Code, Request, Response, Status};
use tower::{Layer, ServiceExt, service_fn};

use crate::{SECOND, time_left};

const METHOD: &str = "/test.Chain/Work";
const BUDGET: Duration = Duration::from_secs(2);
const WORK_IN_A: Duration = Duration::from_millis(100);
/// Far over any delay, and far under the cap.
const MARGIN: Duration = Duration::from_secs(30);
const CAP: Duration = Duration::from_secs(600);

pub struct EmptyCodec;

impl Codec for EmptyCodec {
    type Encode = ();
    type Decode = ();
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        EmptyCodec
    }

    fn decoder(&mut self) -> Self {
        EmptyCodec
    }
}

impl Encoder for EmptyCodec {
    type Item = ();
    type Error = Status;

    fn encode(&mut self, (): (), _: &mut EncodeBuf<'_>) -> Result<(), Status> {
        Ok(())
    }
}

impl Decoder for EmptyCodec {
    type Item = ();
    type Error = Status;

    fn decode(&mut self, _: &mut DecodeBuf<'_>) -> Result<Option<()>, Status> {
        Ok(Some(()))
    }
}

/// Starts a server that lasts as long as the test's runtime.
fn serve<F>(handler: impl Fn(Request<()>) -> F + Clone + Send + Sync + 'static) -> Uri
where
    F: Future<Output = Result<Response<()>, Status>> + Send + 'static,
{
    tickwheel_tokio::install();
    let service = service_fn(move |request: http::Request<Body>| {
        let method = service_fn(handler.clone());
        let mut server = tonic::server::Grpc::new(EmptyCodec);
        async move { Ok::<_, Infallible>(server.unary(method, request).await) }
    });
    let incoming = TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let uri = format!("http://{}", incoming.local_addr().unwrap());
    let server = Server::builder().layer(ServerLayer::new(CAP, grpc_deadline_exceeded));
    tokio::spawn(server.serve_with_incoming(service, incoming));
    uri.parse().unwrap()
}

pub fn channel(uri: Uri) -> Grpc<ClientService<Channel>> {
    Grpc::new(ClientLayer::new().layer(Channel::builder(uri).connect_lazy()))
}

/// A transport with no timer. It never hangs up, so only the servers can end a call.
fn patient_transport() -> Client<HttpConnector, Body> {
    Client::builder(TokioExecutor::new())
        .http2_only(true)
        .build_http()
}

async fn call<T>(mut client: Grpc<T>, asked: Option<Duration>) -> Result<Response<()>, Status>
where
    T: tonic::client::GrpcService<Body, ResponseBody: Send + 'static>,
    <T::ResponseBody as axum::body::HttpBody>::Error: Into<tower::BoxError>,
{
    let mut request = Request::new(());
    asked.inspect(|asked| request.set_timeout(*asked));
    let readiness = client.ready().await;
    readiness.map_err(|error| Status::from_error(error.into()))?;
    let path = PathAndQuery::from_static(METHOD);
    client.unary(request, path, EmptyCodec).await
}

/// What a handler saw. It is sent when the handler ends or is dropped.
#[derive(Clone, Copy)]
struct Visit {
    left: Duration,
    ended: Instant,
}

struct Witness(Duration, mpsc::UnboundedSender<Visit>);

impl Witness {
    fn new(request: &Request<()>, visits: &mpsc::UnboundedSender<Visit>) -> Witness {
        let deadline: &Deadline = request.extensions().get().unwrap();
        assert_eq!(deadline.when(), current_deadline());
        Witness(time_left().unwrap(), visits.clone())
    }
}

impl Drop for Witness {
    fn drop(&mut self) {
        let (left, ended) = (self.0, now());
        let _ = self.1.unbounded_send(Visit { left, ended });
    }
}

/// A works and calls B, which works for `work_in_b`. Gives A's address, and the visits to A and B.
fn chain(work_in_b: Duration) -> (Uri, impl Future<Output = (Visit, Visit)>) {
    let (to_a, mut visits_to_a) = mpsc::unbounded();
    let (to_b, mut visits_to_b) = mpsc::unbounded();
    let b = channel(serve(move |request| {
        let witness = Witness::new(&request, &to_b);
        async move {
            let _witness = witness;
            sleep(work_in_b).await;
            Ok(Response::new(()))
        }
    }));
    let a = serve(move |request| {
        let (witness, b) = (Witness::new(&request, &to_a), b.clone());
        async move {
            let _witness = witness;
            sleep(WORK_IN_A).await;
            call(b, None).await
        }
    });
    let visits = async move { visits_to_a.next().await.zip(visits_to_b.next().await) };
    let visits = timeout(BUDGET + MARGIN, visits);
    (
        a,
        visits.map(|visits| visits.expect("a handler went on").unwrap()),
    )
}

#[tokio::test]
async fn each_service_sees_less_than_the_one_before() {
    let (a, visits) = chain(Duration::ZERO);
    timeout(MARGIN, call(channel(a), None))
        .await
        .unwrap()
        .unwrap();
    let (a, b) = visits.await;
    assert!(a.left < MARGIN);
    assert!(b.left < a.left);
    assert!(b.left <= MARGIN - WORK_IN_A);
}

#[tokio::test]
async fn the_whole_chain_ends_at_the_clients_deadline() {
    let (a, visits) = chain(CAP);
    let deadline = now() + BUDGET;
    match tickwheel::timeout_at(deadline, call(channel(a), None)).await {
        Err(elapsed) => assert_eq!(elapsed.when(), deadline),
        Ok(answer) => assert_eq!(answer.unwrap_err().code(), Code::DeadlineExceeded),
    }
    assert_both_ended_at(deadline, visits.await);
}

#[tokio::test]
async fn the_services_end_the_chain_for_a_client_that_only_waits() {
    let (a, visits) = chain(CAP);
    let deadline = now() + BUDGET;
    let answer = call(Grpc::with_origin(patient_transport(), a), Some(BUDGET));
    let status = timeout(MARGIN, answer).await.unwrap().unwrap_err();
    assert_eq!(status.code(), Code::DeadlineExceeded, "{status}");
    assert_eq!(status.message(), "deadline expired");
    assert_both_ended_at(deadline, visits.await);
}

/// `chain` bounds how late they can be.
fn assert_both_ended_at(deadline: Instant, (a, b): (Visit, Visit)) {
    let lost_to_rounding = Duration::from_micros(2);
    assert!(b.left < a.left && a.left <= BUDGET);
    assert!(a.ended.min(b.ended) >= deadline - lost_to_rounding);
}

#[tokio::test]
async fn an_expiry_is_a_trailers_only_response() {
    let request = http::Request::post(serve(|_| pending()))
        .header(grpc_timeout::NAME, "20m")
        .body(Body::new(axum::body::Body::from(vec![0; 5])));
    let answer = timeout(MARGIN, patient_transport().oneshot(request.unwrap()));
    let response = answer.await.unwrap().unwrap();
    assert_eq!(response.status(), 200);
    assert_eq!(response.headers()["content-type"], "application/grpc");
    assert_eq!(response.headers()["grpc-status"], "4");
    assert!(axum::body::HttpBody::is_end_stream(response.body()));
}

#[tokio::test]
async fn tonic_still_cancels_a_handler_that_moves_its_deadline_past_the_headers() {
    let server = serve(async |request: Request<()>| {
        let deadline: &Deadline = request.extensions().get().unwrap();
        deadline.reschedule(None).unwrap();
        pending().await
    });
    let answer = call(Grpc::with_origin(patient_transport(), server), Some(SECOND));
    let status = timeout(MARGIN, answer).await.unwrap().unwrap_err();
    assert_eq!(status.code(), Code::Cancelled);
}

/// tonic's timer would drop a clean-up in the handler itself.
#[tokio::test]
async fn a_spawned_clean_up_outlasts_the_header() {
    let (note, mut clean_ups) = mpsc::unbounded();
    let server = serve(move |_| {
        let note = note.clone();
        async move {
            let work = budget().run(async move {
                let ending = interruptible(pending::<()>()).await.unwrap_err();
                let roll_back = sleep(WORK_IN_A).map(|()| note.unbounded_send(()));
                ending.clean_up(MARGIN, roll_back).await
            });
            _ = tokio::spawn(work).await;
            pending().await
        }
    });
    let answer = call(Grpc::with_origin(patient_transport(), server), Some(SECOND));
    let status = timeout(MARGIN, answer).await.unwrap().unwrap_err();
    assert_eq!(status.code(), Code::DeadlineExceeded, "{status}");
    assert_eq!(timeout(MARGIN, clean_ups.next()).await, Ok(Some(())));
}

#[tokio::test]
async fn a_request_that_was_not_sent_has_the_cause_in_its_status() {
    let client = channel(serve(|_| pending()));
    let status = call(client, Some(Duration::ZERO)).await.unwrap_err();
    assert_eq!(status.code(), Code::Unknown);
    assert!(status.source().unwrap().is::<NoTimeLeft>());
}
