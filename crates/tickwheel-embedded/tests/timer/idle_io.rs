//! Idle limits on readers and writers. A window of 100 ms is 101 ticks.

use embedded_io_async::{BufRead, Error, ErrorKind, ErrorType, Read, Write};
use tickwheel_embedded::{IdleError, IdleIo};

use crate::board::{Board, board, forever, ms};

/// Moves one byte in each operation, after the next of its delays. With none left it is silent.
struct Peer {
    board: Board,
    delays: std::vec::IntoIter<u64>,
    failure: Option<ErrorKind>,
}

impl Peer {
    async fn respond(&mut self) -> Result<usize, ErrorKind> {
        match self.delays.next() {
            Some(ticks) => self.board.work(ticks).await,
            None => forever().await,
        }
        self.failure.map_or(Ok(1), Err)
    }
}

impl ErrorType for Peer {
    type Error = ErrorKind;
}

impl Read for Peer {
    async fn read(&mut self, _: &mut [u8]) -> Result<usize, ErrorKind> {
        self.respond().await
    }
}

impl BufRead for Peer {
    async fn fill_buf(&mut self) -> Result<&[u8], ErrorKind> {
        self.respond().await.map(|_| b"x".as_slice())
    }

    fn consume(&mut self, _: usize) {}
}

impl Write for Peer {
    async fn write(&mut self, _: &[u8]) -> Result<usize, ErrorKind> {
        self.respond().await
    }

    async fn flush(&mut self) -> Result<(), ErrorKind> {
        self.respond().await.map(drop)
    }
}

fn peer(board: &Board, delays: &[u64]) -> Peer {
    Peer {
        board: board.clone(),
        delays: Vec::from(delays).into_iter(),
        failure: None,
    }
}

fn limited(delays: &[u64]) -> (Board, IdleIo<Peer>) {
    let board = board();
    let io = board.timer.idle_io(ms(100), peer(&board, delays));
    (board, io)
}

/// Runs an operation that must expire, and returns the tick at which it did.
#[track_caller]
fn expiry<T>(
    board: &Board,
    operation: impl Future<Output = Result<T, IdleError<ErrorKind>>>,
) -> u64 {
    let (outcome, now) = board.block_on(operation);
    let error = outcome.err().unwrap();
    assert!(matches!(error, IdleError::Elapsed(elapsed) if elapsed.when() == now));
    assert_eq!(error.kind(), ErrorKind::TimedOut);
    now
}

fn abandon_a_read_after(board: &Board, io: &mut IdleIo<Peer>, ticks: u64) {
    let when = board.timer.now() + ticks;
    let (outcome, _) = board.block_on(board.timer.timeout_at(when, io.read(&mut [0])));
    assert!(outcome.is_err());
}

#[test]
fn a_steady_peer_outlasts_the_window() {
    let (board, mut io) = limited(&[90; 10]);
    assert_eq!(board.block_on(io.read_exact(&mut [0; 5])), (Ok(()), 450));
    assert_eq!(board.block_on(io.write_all(&[0; 5])), (Ok(()), 900));
    assert_eq!(board.timer.available(), 8);
}

#[test]
fn every_operation_expires_on_a_silent_peer_and_the_next_has_a_new_window() {
    let (board, mut io) = limited(&[]);
    assert_eq!(expiry(&board, io.read(&mut [0])), 101);
    assert_eq!(expiry(&board, io.fill_buf()), 202);
    assert_eq!(expiry(&board, io.write(&[0])), 303);
    assert_eq!(expiry(&board, io.flush()), 404);
}

#[test]
fn a_slow_caller_is_not_blamed_on_the_peer() {
    let (board, mut io) = limited(&[90, 1_000, 30]);
    assert_eq!(board.block_on(io.read(&mut [0])), (Ok(1), 90));
    board.go_to(1_000);
    abandon_a_read_after(&board, &mut io, 60);
    board.go_to(2_000);
    assert_eq!(board.block_on(io.read(&mut [0])), (Ok(1), 2_030));
}

#[test]
fn reads_that_are_dropped_share_one_window() {
    let (board, mut io) = limited(&[]);
    (0..100).for_each(|_| abandon_a_read_after(&board, &mut io, 1));
    assert_eq!(expiry(&board, io.read(&mut [0])), 101);
}

#[test]
fn a_write_has_its_own_window_and_is_progress_for_reads() {
    let (board, mut io) = limited(&[1_000, 80]);
    abandon_a_read_after(&board, &mut io, 60);
    assert_eq!(board.block_on(io.write(&[0])), (Ok(1), 140));
    assert_eq!(expiry(&board, io.read(&mut [0])), 241);
}

#[test]
fn a_flush_is_no_progress_for_reads_but_consumed_bytes_are() {
    let (board, mut io) = limited(&[1_000, 0]);
    abandon_a_read_after(&board, &mut io, 60);
    assert_eq!(board.block_on(io.flush()), (Ok(()), 60));
    assert_eq!(expiry(&board, io.read(&mut [0])), 101);

    abandon_a_read_after(&board, &mut io, 60);
    io.consume(1);
    assert_eq!(expiry(&board, io.read(&mut [0])), 161 + 101);
}

#[test]
fn with_no_window_it_waits_for_ever() {
    let board = board();
    let mut io = board.timer.idle_io(None, peer(&board, &[1 << 40; 2]));
    abandon_a_read_after(&board, &mut io, 5);
    assert_eq!(board.block_on(io.read(&mut [0])), (Ok(1), 5 + (1 << 40)));
}

#[test]
fn the_error_of_the_peer_comes_through() {
    let (board, mut io) = limited(&[5]);
    let reset = ErrorKind::ConnectionReset;
    io.get_mut().failure = Some(reset);
    let error = board.block_on(io.read(&mut [0])).0.unwrap_err();
    assert_eq!((error, error.kind()), (IdleError::Io(reset), reset));
    assert_eq!(error.to_string(), reset.to_string());
}
