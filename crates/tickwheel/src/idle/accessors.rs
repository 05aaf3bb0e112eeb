/// The methods that every wrapper has, for a `pin_project!` struct with the fields `inner` (pinned)
/// and `watchdog`. Use it in the wrapper's `impl` block, naming the type of `inner`.
///
/// ```
/// pin_project_lite::pin_project! {
///     pub struct Limited<S> {
///         #[pin]
///         inner: S,
///         watchdog: tickwheel::Watchdog,
///     }
/// }
///
/// impl<S> Limited<S> {
///     tickwheel::wrapper_accessors!(S);
/// }
/// ```
#[macro_export]
macro_rules! wrapper_accessors {
    ($inner:ty) => {
        /// What is wrapped.
        pub fn get_ref(&self) -> &$inner {
            &self.inner
        }

        /// What is wrapped. Using it directly is neither limited nor counted as progress.
        pub fn get_mut(&mut self) -> &mut $inner {
            &mut self.inner
        }

        /// What is wrapped, pinned.
        pub fn get_pin_mut(self: ::std::pin::Pin<&mut Self>) -> ::std::pin::Pin<&mut $inner> {
            self.project().inner
        }

        /// Takes the limits off.
        pub fn into_inner(self) -> $inner {
            self.inner
        }

        /// The limits.
        pub fn watchdog(&self) -> &$crate::Watchdog {
            &self.watchdog
        }

        /// The limits, to change while in use.
        pub fn watchdog_mut(&mut self) -> &mut $crate::Watchdog {
            &mut self.watchdog
        }

        /// The limits, to change while the wrapper is pinned.
        pub fn watchdog_pin_mut(self: ::std::pin::Pin<&mut Self>) -> &mut $crate::Watchdog {
            self.project().watchdog
        }
    };
}
