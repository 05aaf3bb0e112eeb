//! The service's process, on a database of its own, and a connection that watches that database.

use std::io::{BufRead, BufReader};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use tickwheel::{sleep, timeout};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio_postgres::{Client, NoTls};

/// Far over any delay, and under the service's own limit for a request.
const PATIENCE: Duration = Duration::from_secs(30);

/// The service's connections, as PostgreSQL sees them.
pub const BACKENDS: &str = "pg_stat_activity WHERE datname = current_database() \
    AND backend_type = 'client backend' AND pid <> pg_backend_pid()";

pub struct Bench {
    service: Child,
    address: String,
    pub judge: Client,
}

async fn connect(url: &str) -> Client {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await.unwrap();
    tokio::spawn(connection);
    client
}

async fn wait_until(what: &str, mut is_so: impl AsyncFnMut() -> bool) {
    let wait = timeout(PATIENCE, async {
        while !is_so().await {
            sleep(Duration::from_millis(10)).await;
        }
    });
    assert!(wait.await.is_ok(), "waited in vain for {what}");
}

impl Bench {
    pub async fn start() -> Bench {
        Bench::with_url_query("").await
    }

    pub async fn with_url_query(query: &str) -> Bench {
        static STARTED: AtomicU32 = AtomicU32::new(0);
        let server = std::env::var("TEST_POSTGRES").expect("run these tests with .ci/service");
        let number = STARTED.fetch_add(1, Ordering::Relaxed);
        let name = format!("test_{}_{number}", std::process::id());
        let create = format!("CREATE DATABASE {name}");
        connect(&server).await.batch_execute(&create).await.unwrap();

        let url = format!("{server}/{name}{query}");
        let judge = connect(&url).await;
        let mut command = Command::new(env!("CARGO_BIN_EXE_service"));
        command.args(["127.0.0.1:0", &url]).stdout(Stdio::piped());
        let mut bench = Bench {
            service: command.spawn().unwrap(),
            address: String::new(),
            judge,
        };
        let mut output = BufReader::new(bench.service.stdout.take().unwrap()).lines();
        let line = output.next().expect("the service didn't start").unwrap();
        bench.address = line.replace("listening on ", "");
        bench
    }

    pub async fn send_raw(&self, text: &str) -> TcpStream {
        let mut socket = TcpStream::connect(&self.address).await.unwrap();
        socket.write_all(text.as_bytes()).await.unwrap();
        socket
    }

    /// `request` is a method and a path.
    pub async fn send(&self, request: &str) -> TcpStream {
        self.send_with_limit(request, "1H").await
    }

    pub async fn send_with_limit(&self, request: &str, limit: &str) -> TcpStream {
        let headers = format!("connection: close\r\ngrpc-timeout: {limit}");
        self.send_raw(&format!("{request} HTTP/1.1\r\n{headers}\r\n\r\n"))
            .await
    }

    pub async fn count(&self, rows: &str) -> i64 {
        let sql = format!("SELECT count(*) FROM {rows}");
        self.judge.query_one(&sql, &[]).await.unwrap().get(0)
    }

    /// Waits until `n` of the service's connections meet `condition`.
    pub async fn wait_for(&self, n: i64, condition: &str) {
        let rows = format!("{BACKENDS} AND {condition}");
        let what = format!("{n} with {condition}");
        wait_until(&what, async || self.count(&rows).await == n).await;
    }

    pub async fn wait_for_slow_queries(&self, n: i64) {
        self.wait_for(n, "wait_event = 'PgSleep'").await;
    }

    /// Waits until no query runs and no transaction is open, and checks how many connections are left.
    pub async fn wait_for_rest(&self, kept: i64) {
        self.wait_for(0, "state <> 'idle'").await;
        assert_eq!(self.count(BACKENDS).await, kept);
    }

    pub async fn wait_until_it_refuses_connections(&self) {
        let refuses = async || TcpStream::connect(&self.address).await.is_err();
        wait_until("the listener to close", refuses).await;
    }

    pub fn terminate(&self) {
        let kill = format!("kill -TERM {}", self.service.id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
    }

    pub async fn exit_status(&mut self) -> ExitStatus {
        wait_until("the exit", async || {
            self.service.try_wait().unwrap().is_some()
        })
        .await;
        self.service.wait().unwrap()
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        _ = self.service.kill();
        _ = self.service.wait();
    }
}

pub async fn response(mut socket: TcpStream) -> String {
    let mut text = String::new();
    let read = timeout(PATIENCE, socket.read_to_string(&mut text)).await;
    read.expect("no response").unwrap();
    text
}

pub async fn status(socket: TcpStream) -> u16 {
    let text = response(socket).await;
    text.split(' ').nth(1).expect("no status").parse().unwrap()
}
