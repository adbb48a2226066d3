# .github/workflows/polexc.yaml. In place of OWNER/polexc, name a repository that has made a release of polexc.
name: polexc
on:
  pull_request:
  # Without it, a required check stalls a merge queue.
  merge_group:
  schedule:
    - cron: "17 6 * * 1-5"
permissions:
  contents: read
defaults:
  run: {shell: bash}
jobs:
  # Fails only for what the pull request does, and needs no cluster.
  change:
    if: github.event_name != 'schedule'
    runs-on: ubuntu-latest
    env:
      BASE: ${{ github.event.merge_group.base_sha || format('origin/{0}', github.base_ref) }}
    steps:
      - uses: actions/checkout@v7
        # A line's age comes from the history.
        with: {fetch-depth: 0}
      - uses: OWNER/polexc@v0.3.0
      - run: polexc lint
      - run: polexc diff "$BASE" --format github
      - run: polexc diff "$BASE" --format markdown >>"$GITHUB_STEP_SUMMARY"
        if: ${{ !cancelled() }}
  # Fails when a line has expired, or what runs is over the limit in polexc.yaml.
  debt:
    if: github.event_name == 'schedule'
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: OWNER/polexc@v0.3.0
      - env:
          # For an account that may only read. With no way to the cluster, use `polexc debt --from .` instead.
          KUBECONFIG_TEXT: ${{ secrets.KUBECONFIG }}
        run: |
          printenv KUBECONFIG_TEXT >"$RUNNER_TEMP/kubeconfig"
          polexc debt --kubeconfig "$RUNNER_TEMP/kubeconfig" --format markdown >>"$GITHUB_STEP_SUMMARY"
