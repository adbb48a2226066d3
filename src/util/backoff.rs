//! Exponential backoff.

use std::time::Duration;

/// The retry delays of one operation.
#[derive(Debug, Clone, Copy)]
pub struct Backoff {
    initial_delay: Duration,
    max_delay: Duration,
    current_delay: Duration,
}

impl Backoff {
    pub const fn new(initial_delay: Duration, max_delay: Duration) -> Self {
        Self {
            initial_delay,
            max_delay,
            current_delay: initial_delay,
        }
    }

    /// Returns the current delay and doubles the next one, up to `max_delay`.
    pub fn next_delay(&mut self) -> Duration {
        let delay = self.current_delay.min(self.max_delay);
        self.current_delay = delay * 2;
        delay
    }

    pub fn reset(&mut self) {
        self.current_delay = self.initial_delay;
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn delay_doubles_up_to_the_maximum_and_resets() {
        let mut backoff = Backoff::new(Duration::from_secs(1), Duration::from_secs(5));
        assert_eq!(
            [(); 5].map(|()| backoff.next_delay().as_secs()),
            [1, 2, 4, 5, 5]
        );
        backoff.reset();
        assert_eq!(backoff.next_delay().as_secs(), 1);
    }
}
