# Copy this to .github/workflows/, and set CLUSTER.
name: sluice
on: pull_request
permissions:
  contents: read
env:
  CLUSTER: clusters/production
jobs:
  sluice:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
        with: {fetch-depth: 2, persist-credentials: false} # the merge commit, and the branch that it is for
      - uses: actions/setup-go@v6
        with: {go-version: "1.26", cache-dependency-path: .github/workflows/sluice.yaml}
      - run: go install github.com/sluice-gitops/sluice/cmd/sluice@latest
      - name: Mark surprises on their lines
        run: sluice check "$CLUSTER" -o github
      - name: Show what the objects become
        if: ${{ !cancelled() }}
        run: sluice diff "$CLUSTER" --ref HEAD^ -o markdown >> "$GITHUB_STEP_SUMMARY"
