//! A server whose tasks and threads all run under one root block.

use std::io;
use std::sync::mpsc;
use std::time::Duration;

use tickwheel::{Budget, Elapsed, budget, checkpoint, interruptible, shield, sleep, timeout};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{JoinSet, spawn_blocking};

/// How long a request that is cut by the shutdown has to tell its client.
const GOODBYE: Duration = Duration::from_secs(1);

/// Where each part of each request says what became of it.
pub type Journal = mpsc::Sender<Entry>;

pub struct Entry {
    pub request: String,
    pub part: &'static str,
    pub outcome: Result<(), Elapsed>,
}

/// One line: a name, and then its limit, its work and its commit in milliseconds.
#[derive(Clone)]
struct Request {
    name: String,
    limit: Duration,
    work: Duration,
    commit: Duration,
    journal: Journal,
}

impl Request {
    fn parse(line: &str, journal: Journal) -> Option<Request> {
        let mut words = line.split_whitespace();
        let name = words.next()?.to_owned();
        let mut millis = || words.next()?.parse().ok().map(Duration::from_millis);
        Some(Request {
            name,
            limit: millis()?,
            work: millis()?,
            commit: millis()?,
            journal,
        })
    }

    fn note(&self, part: &'static str, outcome: Result<(), Elapsed>) {
        let request = self.name.clone();
        _ = self.journal.send(Entry {
            request,
            part,
            outcome,
        });
    }
}

/// Accepts connections until `stop` is ready. Then the rest have `grace` to finish.
pub async fn serve(
    listener: TcpListener,
    stop: impl Future,
    grace: Duration,
    journal: Journal,
) -> io::Result<()> {
    // The root doesn't wait for its children's shields and goodbyes, so their set must outlive it.
    let mut connections = JoinSet::new();
    let root = tickwheel::scope(None, async |root| {
        tokio::select! {
            error = accept(listener, &mut connections, journal) => return Err(error),
            _ = stop => root.cancel_in(grace),
        }
        // A root that returned now would cancel its children at once.
        join_all(&mut connections).await;
        Ok(())
    });
    let outcome = root.await;
    join_all(&mut connections).await;
    outcome.unwrap_or(Ok(()))
}

type Connections = JoinSet<Result<io::Result<()>, Elapsed>>;

async fn accept(
    listener: TcpListener,
    connections: &mut Connections,
    journal: Journal,
) -> io::Error {
    loop {
        match listener.accept().await {
            Ok((socket, _)) => connections.spawn(budget().run(converse(socket, journal.clone()))),
            Err(error) => return error,
        };
        while connections.try_join_next().is_some() {}
    }
}

async fn join_all(connections: &mut Connections) {
    while connections.join_next().await.is_some() {}
}

async fn converse(socket: TcpStream, journal: Journal) -> io::Result<()> {
    let (mut socket, mut line) = (BufReader::new(socket), String::new());
    socket.read_line(&mut line).await?;
    let Some(request) = Request::parse(&line, journal) else {
        return socket.write_all(b"expected NAME LIMIT WORK COMMIT\n").await;
    };
    socket.write_all(b"accepted\n").await?;
    let work = timeout(request.limit, handle(&request));
    let reply = match interruptible(work).await {
        Ok(Ok(())) => "done\n",
        Ok(Err(_)) => "too slow\n",
        // The root was cancelled. This connection's block ends once the goodbye is written.
        Err(ending) => {
            let goodbye = socket.write_all(b"goodbye\n");
            return Err(ending.clean_up(GOODBYE, goodbye).await.into());
        }
    };
    socket.write_all(reply.as_bytes()).await
}

/// Fans out to two tasks and a blocking worker, and then commits.
async fn handle(request: &Request) {
    // The request's block, the connection's, and the root.
    let budget = budget();
    let work = request.work;

    let lookups = ["lookup", "other lookup"].map(|part| {
        let (request, lookup) = (request.clone(), budget.run(sleep(work)));
        tokio::spawn(async move { request.note(part, lookup.await) })
    });
    let copy = request.clone();
    let worker = spawn_blocking(move || copy.note("worker", compute(work, &budget)));
    for part in lookups.into_iter().chain([worker]) {
        part.await.expect("a part panicked");
    }

    // A shield always starts. If the parts were cut, this ends the request before it commits.
    checkpoint().await;
    shield(async {
        sleep(request.commit).await;
        request.note("commit", Ok(()));
    })
    .await;
}

/// Keeps its thread busy for `work`, and looks at its budget between steps.
fn compute(work: Duration, budget: &Budget) -> Result<(), Elapsed> {
    let start = std::time::Instant::now();
    while start.elapsed() < work {
        budget.check()?;
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}
