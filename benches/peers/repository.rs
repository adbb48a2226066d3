//! `check`, `diff` and `history` on large repositories, beside kustomize and git.

use crate::{
    measure::{
        measure_command, measure_millis, measure_with_cache, print_row, print_table_header,
        sample_median,
    },
    support::{process::get_polexc_path, workdir::Workdir},
};

const OVERLAYS: usize = 500;

const COMMITS: usize = 5000;
const LINES: usize = 1000;

pub fn run_benchmark(seed: u64) {
    run_overlay_benchmark(seed);
    run_history_benchmark(seed);
}

/// Each commit renews one line.
fn run_history_benchmark(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let dir = Workdir::new();
    let line = |index: usize, year: usize| {
        format!("team-{index}|app|team|{year}-01-01|OPS-{index}|the vendor has no tags\n")
    };
    let mut lines: Vec<_> = (0..LINES).map(|index| line(index, 2030)).collect();
    let mut import = String::new();
    for commit in 0..COMMITS {
        let index = random.usize(..LINES);
        lines[index] = line(index, 2031 + commit);
        let ledger = lines.concat();
        let time = 1_600_000_000 + commit * 20_000;
        import += &format!(
            "commit refs/heads/main\ncommitter bench <bench@example.com> {time} +0000\ndata 0\n\
             M 644 inline exceptions.txt\ndata {}\n{ledger}\n",
            ledger.len()
        );
    }
    dir.write("import", import);
    dir.run_shell(
        "git init -qb main && git fast-import --quiet < import && rm import && git reset -q --hard",
    )
    .assert_success();

    let git = sample_median(3, || {
        measure_millis(|| {
            dir.run_shell("git log -p exceptions.txt > /dev/null")
                .assert_success()
        })
    });
    let history = sample_median(3, || {
        measure_command(&dir, &get_polexc_path(), "history", 0).0
    });
    print_table_header("5,000 commits of a ledger of 1,000 lines", &["", "ms"]);
    print_row("`git log -p`", [format!("{git:.0}")]);
    print_row(
        "`history`",
        [format!("{history:.0} ({:.2} of that)", history / git)],
    );
}

fn run_overlay_benchmark(seed: u64) {
    let mut random = fastrand::Rng::with_seed(seed);
    let dir = Workdir::with_base("reg.example/api");
    let mut pinned = || {
        format!(
            "images: [{{name: reg.example/api, newTag: v{}}}]\n",
            random.u32(..)
        )
    };
    for index in 0..OVERLAYS {
        dir.write_overlay(&format!("team-{index}"), &pinned());
    }
    dir.write("exceptions.txt", crate::support::EMPTY_LEDGER);
    dir.run_shell("git init -q && git add . && git -c user.name=bench -c user.email=bench@example.com commit -qm base").assert_success();
    dir.write_overlay("team-0", &pinned());

    let one_by_one = measure_millis(|| {
        dir.run_shell("for overlay in team-*; do kustomize build $overlay; done > /dev/null")
            .assert_success()
    });
    let measure_cold = |arguments, sample_count| {
        sample_median(sample_count, || {
            measure_with_cache(&dir, arguments, &Workdir::new()).0
        })
    };
    let check = measure_cold("check .", 3);
    let diff = measure_cold("diff HEAD .", 3);
    let cache = Workdir::new();
    measure_with_cache(&dir, "diff HEAD .", &cache);
    let cached_diff = sample_median(7, || {
        dir.write_overlay("team-0", &pinned());
        measure_with_cache(&dir, "diff HEAD .", &cache).0
    });
    print_table_header("500 overlays of one base", &["", "ms"]);
    print_row(
        "`kustomize build` on each in turn",
        [format!("{one_by_one:.0}")],
    );
    print_row(
        "`check`, cold",
        [format!("{check:.0} ({:.2} of that)", check / one_by_one)],
    );
    print_row(
        "`diff`, cold, with one changed",
        [format!("{diff:.0} ({:.2} of `check`)", diff / check)],
    );
    print_row(
        "`diff`, cached, with one changed",
        [format!(
            "{cached_diff:.0} ({:.2} of `check`)",
            cached_diff / check
        )],
    );
}
