//! Benchmarks polexc against its peers and prints Markdown tables. `ONLY` selects parts, and `SEED` seeds the inputs.

mod admission;
mod argocd;
mod cli;
mod direct;
mod floor;
mod flux;
mod inputs;
mod measure;
mod peers;
mod pin;
mod prefix_lines;
mod repository;
mod scale;
mod serving;
#[allow(dead_code, reason = "the tests use the rest")]
#[path = "../../tests/suite/support/mod.rs"]
mod support;
mod sync;
mod tenfold;

type Part = fn(u64);

fn main() {
    if let Ok(port) = std::env::var(floor::PORT_VARIABLE) {
        return floor::run_server(port.parse().unwrap());
    }
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let only = std::env::var("ONLY").unwrap_or_default();
    let parts: [(&str, Part); 11] = [
        ("pinned", admission::run_pinned),
        ("floating", admission::run_floating),
        ("direct", direct::run_benchmark),
        ("cli", cli::run_benchmark),
        ("repository", repository::run_benchmark),
        ("flux", flux::run_benchmark),
        ("argocd", argocd::run_benchmark),
        ("pin", pin::run_benchmark),
        ("scale", scale::run_benchmark),
        ("tenfold", tenfold::run_benchmark),
        ("prefixes", prefix_lines::run_benchmark),
    ];
    if !support::argocd::is_in_network_namespace() {
        println!(
            "Seed {seed}, {} cores.",
            std::thread::available_parallelism().unwrap()
        );
    }
    for (_, run) in parts
        .iter()
        .filter(|(name, _)| only.is_empty() || only.split(',').any(|requested| requested == *name))
    {
        run(seed);
    }
}
