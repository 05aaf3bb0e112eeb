//! A loopback echo server with an idle timeout on each read, in server CPU time for each echo.

use std::io::{self, Read, Write};
use std::pin::pin;
use std::time::Duration;

use cpu_time::ThreadTime;
use tickwheel_tokio::IdleExt;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::Instant;

use super::{Probe, Row};
use crate::Adapter;
use crate::last_activity::LastActivity;
use crate::runtimes::tokio_on_this_thread;

const CONNECTIONS: usize = 5_000;
const ROUNDS: usize = 30;
const MESSAGE: [u8; 64] = [7; 64];
const IDLE: Duration = Duration::from_secs(30);

pub(super) fn server_cpu() -> Row {
    let wrapped = |socket| plain(tickwheel::idle(IDLE).tokio_io(socket));
    Row {
        name: "Echo server: 5,000 connections, CPU time for each echo".into(),
        adapter: Adapter::Tokio,
        units: &["µs"],
        is_extra: false,
        probes: vec![
            probe("tickwheel, idle wrapper", wrapped),
            probe("tickwheel, timeout", tickwheel_timeout),
            probe("tokio, timeout", tokio_timeout),
            probe("tokio-idiom", tokio_last_activity),
            probe("(no timeout)", plain),
        ],
    }
}

async fn plain(mut socket: impl AsyncRead + AsyncWrite + Unpin) -> io::Result<()> {
    let mut buffer = MESSAGE;
    while let read @ 1.. = socket.read(&mut buffer).await? {
        socket.write_all(&buffer[..read]).await?;
    }
    Ok(())
}

async fn tickwheel_timeout(mut socket: TcpStream) -> io::Result<()> {
    let mut buffer = MESSAGE;
    while let read @ 1.. = tickwheel::timeout(IDLE, socket.read(&mut buffer)).await?? {
        socket.write_all(&buffer[..read]).await?;
    }
    Ok(())
}

async fn tokio_timeout(mut socket: TcpStream) -> io::Result<()> {
    let mut buffer = MESSAGE;
    while let read @ 1.. = tokio::time::timeout(IDLE, socket.read(&mut buffer)).await?? {
        socket.write_all(&buffer[..read]).await?;
    }
    Ok(())
}

async fn tokio_last_activity(mut socket: TcpStream) -> io::Result<()> {
    use futures::future::{Either, select};

    let mut buffer = MESSAGE;
    let mut idle = pin!(LastActivity::until(Instant::now() + IDLE));
    loop {
        let read = match select(pin!(socket.read(&mut buffer)), idle.as_mut()).await {
            Either::Left((Ok(0), _)) => return Ok(()),
            Either::Left((read, _)) => read?,
            Either::Right(_) => return Err(io::ErrorKind::TimedOut.into()),
        };
        socket.write_all(&buffer[..read]).await?;
        idle.as_mut().put_off(Instant::now() + IDLE);
    }
}

fn probe<F>(name: &'static str, serve: fn(TcpStream) -> F) -> Probe
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    let measure = move || tokio_on_this_thread().block_on(micros_per_echo(serve));
    Probe::new(name, move || {
        measure().expect("loopback sockets, and 10,100 file descriptors")
    })
}

async fn micros_per_echo<F>(serve: fn(TcpStream) -> F) -> io::Result<f64>
where
    F: Future<Output = io::Result<()>> + Send + 'static,
{
    rlimit::increase_nofile_limit(2 * CONNECTIONS as u64 + 100)?;
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let mut clients = Vec::with_capacity(CONNECTIONS);
    for _ in 0..CONNECTIONS {
        clients.push(std::net::TcpStream::connect(listener.local_addr()?)?);
        tokio::spawn(serve(listener.accept().await?.0));
    }
    fastrand::Rng::with_seed(1).shuffle(&mut clients);

    let start = ThreadTime::now();
    let _clients = tokio::task::spawn_blocking(|| talk(clients)).await??;
    Ok(start.elapsed().as_secs_f64() * 1e6 / (CONNECTIONS * ROUNDS) as f64)
}

fn talk(mut clients: Vec<std::net::TcpStream>) -> io::Result<Vec<std::net::TcpStream>> {
    let mut reply = MESSAGE;
    for _ in 0..ROUNDS {
        for client in &mut clients {
            client.write_all(&MESSAGE)?;
        }
        for client in &mut clients {
            client.read_exact(&mut reply)?;
        }
    }
    Ok(clients)
}
