//! The chart with real Pods. `make e2e` runs each test in its own network, mount and PID namespaces.

mod availability;
mod install;
mod lifecycle;
mod load;
mod node;
mod pinning;
mod registry;
mod release;
mod upgrade;
