//! One cancellation shuts down a server, with all its tasks and threads.
//!
//! Short requests finish, long ones are cut and say goodbye, and a commit that has begun completes.
//! It prints what expired and where, and fails if any outcome is not the expected one.

mod server;

use std::io;
use std::net::SocketAddr;
use std::process::ExitCode;
use std::sync::mpsc;
use std::time::Duration;

use futures::future::try_join_all;
use tickwheel::{Elapsed, ElapsedKind};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};

const GRACE: Duration = Duration::from_millis(1_500);

/// What ends a request's tasks and its worker.
#[derive(Clone, Copy, Debug, PartialEq)]
enum End {
    Finished,
    OwnLimit,
    Shutdown,
}

impl End {
    fn of(outcome: &Result<(), Elapsed>) -> End {
        match outcome {
            Ok(()) => End::Finished,
            Err(elapsed) if elapsed.kind() == ElapsedKind::Cancelled => End::Shutdown,
            Err(_) => End::OwnLimit,
        }
    }

    /// Two lookups and a worker; and a commit, if they finish.
    fn parts(self) -> usize {
        3 + usize::from(self == End::Finished)
    }
}

/// A request's name; its limit, work and commit; the reply to it; and how its parts end.
const CASES: [(&str, &str, &str, End); 4] = [
    ("short", "60000 300 0", "done", End::Finished),
    ("impatient", "100 30000 0", "too slow", End::OwnLimit),
    ("long", "60000 30000 0", "goodbye", End::Shutdown),
    ("committing", "60000 10 2500", "done", End::Finished),
];

fn main() -> io::Result<ExitCode> {
    tickwheel_tokio::install();
    let runtime = tokio::runtime::Runtime::new()?;
    let (journal, entries) = mpsc::channel();
    let (replies, took) = runtime.block_on(serve_the_cases(journal))?;
    println!("The server stopped after {took:.1?}, with a grace of {GRACE:?}.");

    // This ends when the last task and the last worker have.
    let journal = Vec::from_iter(entries);
    let mut all_as_expected = took < 10 * GRACE;
    for ((name, _, expected_reply, expected_end), reply) in CASES.into_iter().zip(replies) {
        println!("\n{name}: the reply was {reply:?}");
        let parts = Vec::from_iter(journal.iter().filter(|entry| entry.request == name));
        for entry in &parts {
            match &entry.outcome {
                Ok(()) => println!("  {}: finished", entry.part),
                Err(elapsed) => println!("  {}: {elapsed:#}", entry.part),
            }
        }
        if reply != expected_reply
            || parts.len() != expected_end.parts()
            || parts
                .iter()
                .any(|entry| End::of(&entry.outcome) != expected_end)
        {
            println!("  WRONG: expected {expected_reply:?}, and {expected_end:?}");
            all_as_expected = false;
        }
    }
    Ok(ExitCode::from(u8::from(!all_as_expected)))
}

/// Stops the server once it has accepted every request. Gives the replies, and the time it took.
async fn serve_the_cases(journal: server::Journal) -> io::Result<(Vec<String>, Duration)> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let address = listener.local_addr()?;
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    let server = tokio::spawn(server::serve(listener, stopped, GRACE, journal));

    let sockets = try_join_all(CASES.map(|(name, times, ..)| send(address, name, times))).await?;
    let start = tickwheel::now();
    drop(stop);
    server.await??;
    let took = tickwheel::now() - start;

    let read_reply = async |mut socket: BufReader<TcpStream>| {
        let mut reply = String::new();
        socket.read_to_string(&mut reply).await?;
        io::Result::Ok(reply.trim().to_owned())
    };
    Ok((
        try_join_all(sockets.into_iter().map(read_reply)).await?,
        took,
    ))
}

/// Returns once the server has accepted the request.
async fn send(address: SocketAddr, name: &str, times: &str) -> io::Result<BufReader<TcpStream>> {
    let mut socket = BufReader::new(TcpStream::connect(address).await?);
    socket
        .write_all(format!("{name} {times}\n").as_bytes())
        .await?;
    socket.read_line(&mut String::new()).await?;
    Ok(socket)
}
