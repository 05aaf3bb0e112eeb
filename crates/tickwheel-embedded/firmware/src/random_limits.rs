/// In ticks.
pub const SECOND: u32 = 32_768;

/// The same limits in every run, from 10 ms to a second.
pub struct RandomLimits {
    seed: u32,
}

impl Default for RandomLimits {
    fn default() -> Self {
        Self { seed: 1 }
    }
}

impl RandomLimits {
    pub fn ticks(&mut self) -> u32 {
        self.seed = self
            .seed
            .wrapping_mul(1_664_525)
            .wrapping_add(1_013_904_223);
        SECOND / 100 + (self.seed >> 8) % (SECOND - SECOND / 100)
    }
}
