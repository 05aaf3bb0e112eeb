//! Real QUIC connections over loopback.

use std::net::UdpSocket;
use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::join;
use quinn::rustls::RootCertStore;
use quinn::rustls::pki_types::PrivatePkcs8KeyDer;
use quinn::{ClientConfig, Connection, ConnectionError, Endpoint, EndpointConfig, ServerConfig};
use quinn::{Runtime, SmolRuntime, TokioRuntime, TransportConfig};
use tickwheel::{ManualClock, Timer};
use tickwheel_quinn::QuinnRuntime;

const SECOND: Duration = Duration::from_secs(1);

/// The client's and the server's end of one connection.
async fn connect(runtime: QuinnRuntime, transport: TransportConfig) -> (Connection, Connection) {
    let identity = rcgen::generate_simple_self_signed(["localhost".into()]).unwrap();
    let certificate = identity.cert.der().clone();
    let key = PrivatePkcs8KeyDer::from(identity.signing_key.serialize_der());
    let mut roots = RootCertStore::empty();
    roots.add(certificate.clone()).unwrap();

    let transport = Arc::new(transport);
    let mut server = ServerConfig::with_single_cert(vec![certificate], key.into()).unwrap();
    let mut client = ClientConfig::with_root_certificates(Arc::new(roots)).unwrap();
    server.transport_config(transport.clone());
    client.transport_config(transport);

    let [dialer, listener] = [None, Some(server)].map(|server| {
        let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
        let runtime = Arc::new(runtime.clone());
        Endpoint::new(EndpointConfig::default(), server, socket, runtime).unwrap()
    });
    let dialing = dialer.connect_with(client, listener.local_addr().unwrap(), "localhost");
    let accepting = async { listener.accept().await.unwrap().await };
    let (client, server) = join(dialing.unwrap(), accepting).await;
    (client.unwrap(), server.unwrap())
}

fn idle_after(limit: Duration) -> TransportConfig {
    let mut transport = TransportConfig::default();
    transport.max_idle_timeout(Some(limit.try_into().unwrap()));
    transport
}

/// Fails, rather than hangs, if a wake is lost.
async fn bounded<F: Future>(test: F) -> F::Output {
    let outcome = Timer::background().timeout(60 * SECOND, test).await;
    outcome.expect("the test hung")
}

async fn transfer(client: &Connection, server: &Connection, length: usize) {
    let sent: Vec<u8> = (0..length).map(|index| (index % 251) as u8).collect();
    let sending = async {
        let mut stream = client.open_uni().await.unwrap();
        stream.write_all(&sent).await.unwrap();
        stream.finish().unwrap();
    };
    let receiving = async { server.accept_uni().await.unwrap().read_to_end(length).await };
    let ((), received) = join(sending, receiving).await;
    assert!(received.unwrap() == sent);
}

async fn transfers_and_then_idles_out(inner: impl Runtime, timer: Timer) {
    let runtime = QuinnRuntime::new(Arc::new(inner), timer.clone());
    let (client, server) = connect(runtime, idle_after(2 * SECOND)).await;
    transfer(&client, &server, 2_000_000).await;

    let before_last_packet = timer.now();
    transfer(&client, &server, 1).await;
    assert_eq!(server.closed().await, ConnectionError::TimedOut);
    assert!(timer.now() - before_last_packet >= 2 * SECOND);
    assert_eq!(client.closed().await, ConnectionError::TimedOut);
}

#[tokio::test]
async fn a_connection_transfers_and_then_idles_out_on_tokio() {
    let test = transfers_and_then_idles_out(TokioRuntime, tickwheel_tokio::timer());
    bounded(test).await;
}

#[test]
fn a_connection_transfers_and_then_idles_out_on_smol() {
    let test = transfers_and_then_idles_out(SmolRuntime, tickwheel_smol::timer());
    smol::block_on(bounded(test));
}

#[tokio::test]
async fn keep_alive_holds_a_quiet_connection_open() {
    let mut transport = idle_after(2 * SECOND);
    transport.keep_alive_interval(Some(SECOND / 10));
    let runtime = QuinnRuntime::new(Arc::new(TokioRuntime), tickwheel_tokio::timer());
    let (client, server) = bounded(connect(runtime, transport)).await;
    tokio::time::sleep(3 * SECOND).await;
    bounded(transfer(&client, &server, 1)).await;
}

#[tokio::test]
async fn a_manual_clock_idles_a_connection_out_in_an_hour_of_its_own() {
    let (clock, hour) = (ManualClock::new(), 3600 * SECOND);
    let runtime = QuinnRuntime::new(Arc::new(TokioRuntime), clock.timer());
    let (_client, server) = bounded(connect(runtime, idle_after(hour))).await;

    let start = clock.timer().now();
    // Packets that were held back by a timer go out as time moves, and put the end off.
    while server.close_reason().is_none() {
        assert!(clock.timer().now() - start < 24 * hour);
        clock.advance(hour / 10);
        tokio::time::sleep(SECOND / 500).await;
    }
    assert_eq!(server.close_reason(), Some(ConnectionError::TimedOut));
    assert!(clock.timer().now() - start >= hour);
}

#[test]
fn a_timer_moves_both_ways_and_can_be_used_again() {
    let clock = ManualClock::new();
    let runtime = QuinnRuntime::new(Arc::new(SmolRuntime), clock.timer());
    let mut timer = runtime.new_timer(runtime.now() + 5 * SECOND);
    for (first, second) in [(5, 9), (5, 1)] {
        let start = runtime.now();
        timer.as_mut().reset(start + first * SECOND);
        let early = std::future::poll_fn(|cx| timer.as_mut().poll(cx)).now_or_never();
        assert_eq!(early, None);
        timer.as_mut().reset(start + second * SECOND);
        clock.block_on(std::future::poll_fn(|cx| timer.as_mut().poll(cx)));
        assert_eq!(runtime.now() - start, second * SECOND);
    }
}
