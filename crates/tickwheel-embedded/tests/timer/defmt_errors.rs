//! It is the compiler that checks this.

const fn is_format<T: defmt::Format>() {}

const _: () = {
    is_format::<tickwheel_core::OutOfBudget>();
    is_format::<tickwheel_core::StaleKey>();
    is_format::<tickwheel_embedded::Elapsed>();
    is_format::<tickwheel_embedded::Full>();
    is_format::<tickwheel_embedded::RescheduleError>();
    #[cfg(feature = "embedded-io-async")]
    is_format::<tickwheel_embedded::IdleError<u8>>();
    is_format::<tickwheel_traits::Elapsed>();
    is_format::<tickwheel_traits::Full>();
};
