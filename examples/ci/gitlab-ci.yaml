# For .gitlab-ci.yml. In place of OWNER/polexc, name a repository that has made a release of polexc.
.polexc:
  image: alpine:3.22
  variables:
    RELEASE: https://github.com/OWNER/polexc/releases/download/v0.3.0
    ARCHIVE: polexc-0.3.0-linux-amd64
    POLEXC_CACHE_DIR: $CI_PROJECT_DIR/.polexc-cache
  cache: {key: polexc, paths: [.polexc-cache], when: always}
  before_script:
    - apk add --no-cache curl git helm kustomize
    - |
      downloads=$(mktemp -d)
      curl --fail --silent --show-error --location --output-dir "$downloads" \
        --remote-name-all "$RELEASE/$ARCHIVE.tar.gz" "$RELEASE/SHA256SUMS"
    - (cd "$downloads" && grep -F "$ARCHIVE.tar.gz" SHA256SUMS | sha256sum -c -)
    - tar -xzf "$downloads/$ARCHIVE.tar.gz" -C "$downloads"
    - export PATH="$downloads/$ARCHIVE:$PATH"

# Fails only for what the merge request does, and needs no cluster.
polexc-change:
  extends: .polexc
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    # A line's age comes from the history.
    GIT_DEPTH: "0"
  script:
    - polexc lint
    # A merged-results pipeline checks out the merge with the target branch, and only it sets the first variable.
    - polexc diff "${CI_MERGE_REQUEST_TARGET_BRANCH_SHA:-$CI_MERGE_REQUEST_DIFF_BASE_SHA}"

# Fails when a line has expired, or what runs is over the limit in polexc.yaml. Give the schedule a file variable
# KUBECONFIG, for an account that may only read. With no way to the cluster, use `polexc debt --from .` instead.
polexc-debt:
  extends: .polexc
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  script:
    - polexc debt
