//! Three TCP servers on loopback, each for one connection.

use std::io::{self, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::thread;
use std::time::Duration;

use tickwheel::ElapsedKind;

use crate::{IDLE, TOTAL};

const CHUNK: [u8; 1024] = [0; 1024];
const GAP: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug)]
pub enum Peer {
    /// Takes three idle windows to send everything.
    Healthy,
    /// Sends a little, and then stays connected.
    Silent,
    /// Sends a byte now and then, and never finishes.
    Trickling,
}

impl Peer {
    pub const ALL: [Peer; 3] = [Peer::Healthy, Peer::Silent, Peer::Trickling];

    fn chunks(self) -> u32 {
        match self {
            Peer::Healthy => (3 * IDLE).div_duration_f64(GAP) as u32,
            Peer::Silent => 4,
            Peer::Trickling => 0,
        }
    }

    pub fn start(self) -> io::Result<SocketAddr> {
        let listener = TcpListener::bind("127.0.0.1:0")?;
        let address = listener.local_addr()?;
        thread::spawn(move || self.serve(listener.accept()?.0));
        Ok(address)
    }

    /// Ends, at the latest, when the client hangs up.
    fn serve(self, mut socket: TcpStream) -> io::Result<()> {
        socket.set_nodelay(true)?;
        for _ in 0..self.chunks() {
            thread::sleep(GAP);
            socket.write_all(&CHUNK)?;
        }
        match self {
            Peer::Healthy => Ok(()),
            Peer::Silent => socket.read(&mut [0]).map(drop),
            Peer::Trickling => loop {
                thread::sleep(GAP);
                socket.write_all(&[0])?;
            },
        }
    }

    /// Whether a download from this peer ended as it should have, and not too soon.
    pub fn expects(self, bytes: usize, time: Duration, fired: Option<ElapsedKind>) -> bool {
        let (sent, sending) = (self.chunks() as usize * CHUNK.len(), self.chunks() * GAP);
        match self {
            Peer::Healthy => fired.is_none() && bytes == sent,
            Peer::Silent => {
                fired == Some(ElapsedKind::Idle) && bytes == sent && time >= sending + IDLE
            }
            Peer::Trickling => fired == Some(ElapsedKind::Total) && bytes > 0 && time >= TOTAL,
        }
    }
}
