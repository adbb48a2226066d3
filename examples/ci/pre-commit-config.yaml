# .pre-commit-config.yaml. In place of OWNER/polexc, name a repository that has made a release of polexc.
repos:
  - repo: https://github.com/OWNER/polexc
    rev: v0.3.0
    hooks:
      - id: polexc-lint
      - id: polexc-check
        # The folders to render. Where polexc.yaml lists clusters, [] reads each one's own.
        args: [.]
