use conformance::Run;

use crate::probe::Probe;

/// When each fault strikes.
pub const FAULT: u64 = 200;

/// Timers that are due before a fault, with it and after it.
pub struct Bystanders<'a> {
    t: &'a Run,
    probes: Vec<(Probe, u64)>,
}

impl Bystanders<'_> {
    pub fn arm(t: &Run) -> Bystanders<'_> {
        let probes = Vec::new();
        let mut bystanders = Bystanders { t, probes };
        for ms in [FAULT - 100, FAULT, FAULT + 100] {
            bystanders.add(Probe::at(t.timer(), t.at(ms)), ms);
        }
        bystanders
    }

    /// Adds one that is to be woken `ms` after the start.
    pub fn add(&mut self, probe: Probe, ms: u64) {
        self.probes.push((probe, ms));
    }

    /// Waits until all are past, and asserts that each was woken once and on time.
    pub async fn assert_unharmed(mut self) {
        let t = self.t;
        // Armed after the fault, so that one is behind it whichever way ties are ordered.
        if t.timer().now() < t.at(FAULT) {
            self.add(Probe::at(t.timer(), t.at(FAULT)), FAULT);
        }
        t.until(FAULT + 200).await;
        t.assert_now(FAULT + 200);
        for (mut probe, ms) in self.probes {
            let wakes = probe.wakes();
            assert_eq!(wakes.len(), 1, "the wakes of a timer due at {ms}");
            t.assert_instant(wakes[0], ms);
            assert!(probe.is_ready());
        }
    }
}
