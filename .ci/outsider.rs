//! A user's program, which `packaging` builds outside the checkout: an idle timeout on a socket.

use std::io::{self, Write};
use std::net::TcpListener;
use std::thread;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

const IDLE: Duration = Duration::from_secs(1);
const PAUSE: Duration = Duration::from_millis(50);
/// Enough to outlast the idle window.
const BYTES: usize = 30;

fn main() -> io::Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?;
    // The peer trickles, and then stays connected and silent.
    let peer = thread::spawn(move || {
        let (mut socket, _) = listener.accept()?;
        for _ in 0..BYTES {
            thread::sleep(PAUSE);
            socket.write_all(b"x")?;
        }
        io::Result::Ok(socket)
    });

    tickwheel_tokio::install();
    let mut received = 0;
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    let outcome = runtime.enable_all().build()?.block_on(async {
        let mut socket = TcpStream::connect(address).await?;
        tickwheel::scope(IDLE, async |deadline| {
            while socket.read(&mut [0]).await? > 0 {
                deadline.reschedule_in(IDLE)?;
                received += 1;
            }
            io::Result::Ok(())
        })
        .await?
    });

    let error = outcome.expect_err("the peer never hangs up");
    println!("{received} bytes, and then: {error}");
    assert_eq!((received, error.kind()), (BYTES, io::ErrorKind::TimedOut));
    peer.join().unwrap().map(drop)
}
