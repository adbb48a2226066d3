//! One binary, so that the harness is built once. `offline` needs no cluster, `cluster` a control plane (`make test`),
//! `system` a few programs (`make test-system`), and `pods` a node (`make e2e`). `golden` freezes the output that programs
//! parse, and `oracles` compares renders with those of other tools.

mod argocd;
mod cluster;
mod fetch;
mod gate;
mod gitops;
mod golden;
mod offline;
mod oracles;
mod pods;
mod support;
mod system;
