# .github/workflows/polexc-reminders.yaml. In place of OWNER/polexc, name a repository that has made a release of polexc.
# Posts each team's expired and due lines to the chat channel with that team's name. Needs `teams` in polexc.yaml.
name: polexc reminders
on:
  schedule:
    - cron: "17 7 * * 1"
  workflow_dispatch:
permissions:
  contents: read
defaults:
  run: {shell: bash}
jobs:
  remind:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v7
      - uses: OWNER/polexc@v0.3.0
      - env:
          # An incoming webhook that takes {"channel", "text"} with Markdown, as Mattermost's does.
          WEBHOOK_URL: ${{ secrets.POLEXC_WEBHOOK_URL }}
        run: |
          # Exit status 1 is a failed gate, which still has a report.
          report_debt() { polexc debt --from . "$@" || [[ $? -eq 1 ]]; }
          teams=$(report_debt --format json | jq --raw-output '.teams[] | select(.expired + .due > 0) | .team')
          status=0
          for team in $teams; do
            lines=$(report_debt --team "$team" --format markdown | awk '/^#/ { keep = ($0 == "### Expired and due") } keep')
            # One failed post must not suppress the other teams' reminders.
            jq --null-input --arg channel "$team" --arg lines "$lines" \
              '{$channel, text: "Pin these floating images, or renew their lines.\n\n\($lines)"}' |
              curl --silent --show-error --fail --max-time 30 --json @- "$WEBHOOK_URL" ||
              { echo "cannot post the reminder for $team" >&2; status=1; }
          done
          exit "$status"
