//! Detects file changes by polling.

use std::time::Duration;

/// Two consecutive reads must be equal, so a change is detected within twice this interval.
pub const POLL_INTERVAL: Duration = Duration::from_millis(250);

/// Calls `on_change` for the initial content and each new one, once two consecutive reads are equal. It compares
/// content, because an inode watch misses the file replacements of editors and the kubelet.
pub async fn poll_changes<T: PartialEq>(read: impl Fn() -> T, mut on_change: impl FnMut(T)) -> ! {
    let mut previous = read();
    let mut is_delivered = false;
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let current = read();
        if current != previous {
            previous = current;
            is_delivered = false;
        } else if !is_delivered {
            on_change(current);
            is_delivered = true;
        }
    }
}
