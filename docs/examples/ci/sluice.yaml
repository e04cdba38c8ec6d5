# Copy this to .github/workflows/, and name a release.
name: sluice
on: pull_request
permissions:
  contents: read
  pull-requests: write
concurrency: {group: "sluice-${{ github.ref }}", cancel-in-progress: true} # an earlier push must not write the comment last
jobs:
  sluice:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 2, persist-credentials: false} # the merge commit, and the branch that it is for
      - uses: sluice-gitops/sluice@v1.0.0
        with: {args: --reconciler flux}
