//! Avoids most TLS handshakes of a command, without adding much latency on a slow cluster.

use std::time::Duration;

use tokio::{sync::Semaphore, time::timeout};

const MAX_CONNECTIONS: usize = 3;
const PERMIT_TIMEOUT: Duration = Duration::from_millis(15);

/// Concurrent calls each open a connection, and on a small, low-latency cluster the handshake costs more than the call.
/// Calls therefore wait for one of `MAX_CONNECTIONS` permits, but for at most `PERMIT_TIMEOUT`.
pub struct ConnectionLimiter(Semaphore);

impl Default for ConnectionLimiter {
    fn default() -> Self {
        Self(Semaphore::new(MAX_CONNECTIONS))
    }
}

impl ConnectionLimiter {
    pub async fn run_call<T>(&self, call: impl Future<Output = T>) -> T {
        let _permit = timeout(PERMIT_TIMEOUT, self.0.acquire()).await;
        call.await
    }
}

#[cfg(test)]
mod tests {
    use futures_util::future::join_all;
    use tokio::time::{Instant, sleep};

    use super::*;

    /// Submits twice the limit of calls at once, and returns the delay before each one starts.
    async fn measure_start_delays(call_duration: Duration) -> Vec<Duration> {
        let limiter = ConnectionLimiter::default();
        let start = Instant::now();
        let call = async || {
            let delay = start.elapsed();
            sleep(call_duration).await;
            delay
        };
        let mut delays = join_all((0..2 * MAX_CONNECTIONS).map(|_| limiter.run_call(call()))).await;
        delays.sort();
        delays
    }

    #[tokio::test(start_paused = true)]
    async fn calls_over_the_limit_wait_for_a_permit() {
        let call_duration = PERMIT_TIMEOUT / 3;
        let expected = [
            [Duration::ZERO; MAX_CONNECTIONS],
            [call_duration; MAX_CONNECTIONS],
        ]
        .concat();
        assert_eq!(measure_start_delays(call_duration).await, expected);
    }

    #[tokio::test(start_paused = true)]
    async fn waiting_calls_start_after_the_permit_timeout() {
        let expected = [
            [Duration::ZERO; MAX_CONNECTIONS],
            [PERMIT_TIMEOUT; MAX_CONNECTIONS],
        ]
        .concat();
        assert_eq!(measure_start_delays(PERMIT_TIMEOUT * 100).await, expected);
    }
}
