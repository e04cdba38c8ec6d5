name: Sluice
description: Check a Flux repository, annotate the lines at fault, and keep one comment with the rendered changes.
inputs:
  version:
    description: The release to install, such as v1.0.0, or "none" for the sluice on PATH. By default it is the action's own ref.
    default: ""
  ref:
    description: The revision to compare with. For the merge commit of a pull request, HEAD^ is its base.
    default: HEAD^
  args:
    description: Paths and flags for both check and diff, such as "--reconciler flux --charts". They are split at white space.
    default: ""
  check-args:
    description: Flags for check alone, such as "--fail-on-skip".
    default: ""
  token:
    description: A token that may comment on pull requests, or "" for no comment.
    default: ${{ github.token }}
runs:
  using: composite
  steps:
    - if: inputs.version != 'none'
      shell: bash
      env:
        VERSION: ${{ inputs.version || github.action_ref }}
      run: |
        "$GITHUB_ACTION_PATH/deploy/ci/install.sh" "$VERSION" "$RUNNER_TEMP/sluice"
        echo "$RUNNER_TEMP/sluice" >> "$GITHUB_PATH"
    - uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/sluice-cache
        key: sluice-${{ github.run_id }}
        restore-keys: sluice-
    - shell: bash
      env:
        SLUICE_REF: ${{ inputs.ref }}
        SLUICE_ARGS: ${{ inputs.args }}
        SLUICE_CHECK_ARGS: ${{ inputs.check-args }}
        SLUICE_CACHE_DIR: ${{ runner.temp }}/sluice-cache
        SLUICE_FORGE_TOKEN: ${{ inputs.token }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
      run: '"$GITHUB_ACTION_PATH/deploy/ci/review.sh" github'
