/// The system allocator fragments ledger strings and maps new pages for each large report, which nearly doubles report
/// latency.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    polexc::cli::main()
}
