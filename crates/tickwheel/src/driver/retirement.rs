//! The clock and the alarm of a timer that has outlived its driver.

use std::pin::Pin;
use std::task::{Context, Poll};

use super::Alarm;
use crate::{Instant, Sleep, Timer};

/// Time as it goes on from a retired clock's last reading, at the speed of its heir.
#[derive(Clone)]
pub(super) struct Afterlife {
    /// `None` is the background timer, which shouldn't be made before it is needed.
    heir: Option<Timer>,
    last_reading: Instant,
    heir_reading: Instant,
}

impl Afterlife {
    /// The system clock has no `last_reading`: it just goes on.
    pub fn new(last_reading: Option<Instant>, heir: Option<Timer>) -> Afterlife {
        let heir_reading = heir.as_ref().map_or_else(Instant::system_now, Timer::now);
        Afterlife {
            heir,
            last_reading: last_reading.unwrap_or(heir_reading),
            heir_reading,
        }
    }

    pub fn now(&self) -> Instant {
        let heir = self.heir.as_ref();
        let heir_now = heir.map_or_else(Instant::system_now, Timer::now);
        heir_now.rebase(self.heir_reading, self.last_reading)
    }
}

/// One sleep on the heir.
pub(super) struct HeirAlarm {
    afterlife: Afterlife,
    sleep: Option<Sleep>,
}

impl HeirAlarm {
    pub fn new(afterlife: Afterlife) -> HeirAlarm {
        let sleep = None;
        HeirAlarm { afterlife, sleep }
    }
}

impl Alarm for HeirAlarm {
    fn poll_until(&mut self, when: Instant, cx: &mut Context<'_>) -> Poll<()> {
        let Afterlife {
            heir,
            last_reading,
            heir_reading,
        } = &self.afterlife;
        let heir = || heir.clone().unwrap_or_else(Timer::background);
        let sleep = self.sleep.get_or_insert_with(|| heir().sleep_until(None));
        sleep.reschedule(when.rebase(*last_reading, *heir_reading));
        Pin::new(sleep).poll(cx)
    }
}
