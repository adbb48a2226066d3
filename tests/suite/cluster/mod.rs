//! Tests against a real kube-apiserver. Most servers here have only the chart's permissions. A test gets its control
//! plane from `ControlPlane::acquire`, or from `ControlPlane::start` if it needs a dedicated one.

mod adoption;
mod chart;
mod commands;
mod custom_kinds;
mod default_mode;
mod differential;
mod encodings;
mod expiry;
mod faults;
mod freshness;
mod golden;
mod kubeconfig;
mod lab;
mod new_namespaces;
mod observability;
mod operators;
mod replicas;
mod retire;
mod rollback;
mod soak;
mod sync;
mod teams_and_clusters;
mod thaw;
mod unconditional;
mod verdicts;
mod verify;
