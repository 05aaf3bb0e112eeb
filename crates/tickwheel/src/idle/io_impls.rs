/// What `IdleIo` has in common with `tickwheel-tokio`'s, whose traits differ from futures-io's only in
/// `poll_read` and in what they call closing. It is not for other crates.
///
/// It implements the caller's `AsyncBufRead` and `AsyncWrite` for the caller's `IdleIo`, using the
/// caller's `io`, `IoSlice`, `Pin`, `Context` and `Poll`. `$more` are further methods of `AsyncWrite`.
#[doc(hidden)]
#[macro_export]
macro_rules! __idle_io_impls {
    ($poll_close:ident $(, $more:item)*) => {
        impl<T> IdleIo<T> {
            /// Polls a read or a write that gives the number of bytes that it moved.
            #[inline]
            fn transfer(
                self: Pin<&mut Self>,
                direction: $crate::Direction,
                cx: &mut Context<'_>,
                operation: impl FnOnce(Pin<&mut T>, &mut Context<'_>) -> Poll<io::Result<usize>>,
            ) -> Poll<io::Result<usize>> {
                let this = self.project();
                let bytes = |moved: &io::Result<usize>| *moved.as_ref().unwrap_or(&0);
                this.watchdog.watch_bytes(direction, cx, |cx| operation(this.inner, cx), bytes)?
            }
        }

        impl<T: AsyncBufRead> AsyncBufRead for IdleIo<T> {
            fn poll_fill_buf(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
            ) -> Poll<io::Result<&[u8]>> {
                use $crate::Direction::Read;
                let this = self.project();
                ::std::task::ready!(this.watchdog.poll_total(Read, cx))?;
                // The same bytes can be looked at many times, so they count when they are consumed.
                let fill = |cx: &mut Context<'_>| this.inner.poll_fill_buf(cx);
                let filled = ::std::task::ready!(this.watchdog.watch_wait(Read, cx, fill))?;
                if matches!(filled, Ok([]) | Err(_)) {
                    this.watchdog.touch_bytes(Read, 0);
                }
                Poll::Ready(filled)
            }

            fn consume(self: Pin<&mut Self>, amount: usize) {
                let this = self.project();
                if amount > 0 {
                    this.watchdog.touch_bytes($crate::Direction::Read, amount);
                }
                this.inner.consume(amount);
            }
        }

        impl<T: AsyncWrite> AsyncWrite for IdleIo<T> {
            fn poll_write(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                buf: &[u8],
            ) -> Poll<io::Result<usize>> {
                self.transfer($crate::Direction::Write, cx, |io, cx| io.poll_write(cx, buf))
            }

            fn poll_write_vectored(
                self: Pin<&mut Self>,
                cx: &mut Context<'_>,
                bufs: &[IoSlice<'_>],
            ) -> Poll<io::Result<usize>> {
                use $crate::Direction::Write;
                self.transfer(Write, cx, |io, cx| io.poll_write_vectored(cx, bufs))
            }

            fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                use $crate::Direction::Write;
                let this = self.project();
                ::std::task::ready!(this.watchdog.poll_total(Write, cx))?;
                this.watchdog.watch_wait(Write, cx, |cx| this.inner.poll_flush(cx))?
            }

            fn $poll_close(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
                let this = self.project();
                this.watchdog.watch_close(cx, |cx| this.inner.$poll_close(cx))?
            }

            $($more)*
        }
    };
}
