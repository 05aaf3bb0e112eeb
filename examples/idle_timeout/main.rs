//! One download function, on four executors, against three kinds of peer.

mod peers;

use std::io;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use comfy_table::{Table, presets};
use futures::future::try_join_all;
use futures::{AsyncRead, AsyncReadExt};
use tickwheel::{Elapsed, Timer};
use tokio_util::compat::TokioAsyncReadCompatExt;

use peers::Peer;

const IDLE: Duration = Duration::from_millis(400);
const TOTAL: Duration = Duration::from_secs(2);

/// Reads to the end, unless the peer is silent for `IDLE` or takes longer than `TOTAL`. It names no
/// runtime.
async fn download(mut socket: impl AsyncRead + Unpin, body: &mut Vec<u8>) -> io::Result<()> {
    let limits = tickwheel::idle(IDLE).total(TOTAL);
    let block = limits.scope(async |activity| {
        let mut chunk = [0; 4096];
        while let read @ 1.. = socket.read(&mut chunk).await? {
            activity.touch();
            body.extend_from_slice(&chunk[..read]);
        }
        Ok(())
    });
    block.await?
}

struct Outcome {
    peer: Peer,
    bytes: usize,
    time: Duration,
    fired: Option<Elapsed>,
}

/// Downloads from every peer at once.
async fn from_each_peer<S: AsyncRead + Unpin>(
    timer: Timer,
    connect: impl AsyncFn(SocketAddr) -> io::Result<S>,
) -> io::Result<Vec<Outcome>> {
    let downloads = Peer::ALL.map(async |peer| {
        let (start, mut body) = (Instant::now(), Vec::new());
        let socket = connect(peer.start()?).await?;
        let error = download(socket, &mut body).await.err();
        Ok(Outcome {
            peer,
            bytes: body.len(),
            time: start.elapsed(),
            fired: error.map(io::Error::downcast).transpose()?,
        })
    });
    // A program with one runtime would call its adapter's `install()` instead.
    timer.with_current(try_join_all(downloads)).await
}

fn on_tokio() -> io::Result<Vec<Outcome>> {
    let connect = async |address| Ok(tokio::net::TcpStream::connect(address).await?.compat());
    let mut builder = tokio::runtime::Builder::new_current_thread();
    let runtime = builder.enable_all().build()?;
    runtime.block_on(async { from_each_peer(tickwheel_tokio::timer(), connect).await })
}

fn on_smol() -> io::Result<Vec<Outcome>> {
    let connect = smol::net::TcpStream::connect;
    smol::block_on(from_each_peer(tickwheel_smol::timer(), connect))
}

fn on_async_std() -> io::Result<Vec<Outcome>> {
    let connect = async_std::net::TcpStream::connect;
    async_std::task::block_on(from_each_peer(tickwheel_async_std::timer(), connect))
}

/// This executor has neither timers nor sockets: the first come from tickwheel's own thread, and
/// the second from async-io's.
fn on_futures() -> io::Result<Vec<Outcome>> {
    let connect = async_io::Async::<std::net::TcpStream>::connect;
    futures::executor::block_on(from_each_peer(Timer::background(), connect))
}

fn main() -> io::Result<ExitCode> {
    println!("Downloading with an idle window of {IDLE:?} and a total of {TOTAL:?}...\n");
    let mut table = Table::new();
    table.load_preset(presets::ASCII_MARKDOWN);
    table.set_header(["runtime", "peer", "bytes", "time", "fired", "check"]);

    let mut exit_code = ExitCode::SUCCESS;
    for (runtime, outcomes) in [
        ("tokio", on_tokio()?),
        ("smol", on_smol()?),
        ("async-std", on_async_std()?),
        ("futures", on_futures()?),
    ] {
        for outcome in outcomes {
            let kind = outcome.fired.as_ref().map(Elapsed::kind);
            let is_right = outcome.peer.expects(outcome.bytes, outcome.time, kind);
            if !is_right {
                exit_code = ExitCode::FAILURE;
            }
            table.add_row([
                runtime.into(),
                format!("{:?}", outcome.peer).to_lowercase(),
                outcome.bytes.to_string(),
                format!("{} ms", outcome.time.as_millis()),
                outcome
                    .fired
                    .map_or("none: completed".into(), |fired| fired.to_string()),
                if is_right { "ok" } else { "WRONG" }.into(),
            ]);
        }
    }
    println!("{table}");
    Ok(exit_code)
}
