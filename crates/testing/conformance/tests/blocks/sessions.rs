//! A server that is shut down while all its sessions are busy.

use std::io::Write;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::{io, thread};

use conformance::in_own_process;
use tickwheel::{Budget, Elapsed, ElapsedKind, interruptible};
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use crate::{PATIENCE, ms};

const SESSIONS: usize = 1_000;
const GOODBYE: &[u8; 3] = b"bye";

async fn session(socket: TcpStream, busy: Arc<AtomicUsize>) -> Result<io::Result<()>, Elapsed> {
    socket.set_nonblocking(true).unwrap();
    let mut socket = tokio::net::TcpStream::from_std(socket).unwrap();
    let reads = async {
        socket.read_u8().await?;
        busy.fetch_add(1, SeqCst);
        loop {
            socket.read_u8().await?;
        }
    };
    match interruptible(reads).await {
        Ok(failure) => Ok(failure),
        Err(ending) => Err(ending.clean_up(PATIENCE, socket.write_all(GOODBYE)).await),
    }
}

fn assert_all_say_goodbye() {
    rlimit::increase_nofile_limit(4 * SESSIONS as u64).unwrap();
    let mut builder = tokio::runtime::Builder::new_multi_thread();
    let runtime = builder.worker_threads(2).enable_all().build().unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (root, busy) = (
        Budget::default().child(PATIENCE),
        Arc::<AtomicUsize>::default(),
    );
    let connect = |_| {
        let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let session = session(listener.accept().unwrap().0, busy.clone());
        (client, runtime.spawn(root.budget().run(session)))
    };
    let (clients, tasks): (Vec<_>, Vec<_>) = (0..SESSIONS).map(connect).unzip();

    while !tasks.iter().all(|task| task.is_finished()) {
        for (n, mut client) in clients.iter().enumerate() {
            if n == SESSIONS / 2 && busy.load(SeqCst) == SESSIONS {
                root.cancel();
            }
            _ = client.write(&[0]);
        }
        thread::sleep(ms(10));
    }
    for (mut client, task) in clients.into_iter().zip(tasks) {
        let outcome = runtime.block_on(task).unwrap();
        assert_eq!(outcome.unwrap_err().kind(), ElapsedKind::Cancelled);
        let mut last_words = [0; 3];
        io::Read::read_exact(&mut client, &mut last_words).unwrap();
        assert_eq!(&last_words, GOODBYE);
    }
}

#[test]
fn every_busy_session_says_goodbye_with_no_adapter() {
    in_own_process(assert_all_say_goodbye);
}

#[test]
fn every_busy_session_says_goodbye_with_the_adapter() {
    in_own_process(|| {
        tickwheel_tokio::install();
        assert_all_say_goodbye();
    });
}
