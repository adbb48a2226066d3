name: Set up polexc
description: Puts the released polexc binary of this action's version on the PATH, on Linux or macOS, and restores its cache
inputs:
  releases:
    description: The URL that holds vVERSION/, such as a mirror. By default, the releases of this action's repository.
    required: false
  cache:
    description: >-
      Whether to keep fetched sources and renders, with their Secrets, between runs. A pull request from a fork can read that
      cache, so by default only a private repository keeps it.
    default: auto
runs:
  using: composite
  steps:
    - shell: bash
      env:
        MIRROR: ${{ inputs.releases }}
        # The first is empty where a workflow uses the action by its path.
        REPOSITORY: ${{ github.action_repository || github.repository }}
      run: |
        export POLEXC_RELEASES=${MIRROR:-$GITHUB_SERVER_URL/$REPOSITORY/releases/download}
        "$GITHUB_ACTION_PATH/scripts/install" "$RUNNER_TEMP/polexc"
        echo "$RUNNER_TEMP/polexc" >>"$GITHUB_PATH"
        echo "POLEXC_CACHE_DIR=$RUNNER_TEMP/polexc-cache" >>"$GITHUB_ENV"
    - if: inputs.cache == 'true' || (inputs.cache == 'auto' && github.event.repository.private)
      uses: actions/cache@v6
      with:
        path: ${{ runner.temp }}/polexc-cache
        # A saved cache is immutable, so each commit saves its own and starts from the latest.
        key: polexc-${{ runner.os }}-${{ github.job }}-${{ github.sha }}
        restore-keys: polexc-${{ runner.os }}-${{ github.job }}-
