version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - forbidigo
    - gochecknoinits
    - gocognit
    - gocritic
    - godox
    - intrange
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - reassign
    - unconvert
    - usestdlibvars
    - usetesting
    - wastedassign

  settings:
    # Imports run one way: cmd → internal → engine → stages, store → bus, with api as a leaf.
    # A test may wire up what it needs.
    depguard:
      rules:
        api:
          list-mode: lax
          files: ["${base-path}/api/**", "!$test"]
          allow:
            - github.com/sluice-gitops/sluice/api
          deny:
            - pkg: github.com/sluice-gitops/sluice
              desc: api is a leaf, so that other programs can import the types alone
        bus:
          list-mode: lax
          files: ["${base-path}/bus/**", "!$test"]
          allow:
            - github.com/sluice-gitops/sluice/bus
          deny:
            - pkg: github.com/sluice-gitops/sluice
              desc: bus carries bytes, and knows nothing of what they mean
        store:
          list-mode: lax
          files: ["${base-path}/store/**", "!$test"]
          allow:
            - github.com/sluice-gitops/sluice/bus
            - github.com/sluice-gitops/sluice/store
          deny:
            - pkg: github.com/sluice-gitops/sluice
              desc: the log outlives any stage, so store rests on bus alone
        stages:
          list-mode: lax
          files: ["${base-path}/stages/**", "!${base-path}/stages/fetch/**", "!$test"]
          allow:
            - github.com/sluice-gitops/sluice/api
            - github.com/sluice-gitops/sluice/stages$
            - github.com/sluice-gitops/sluice/stages/internal
            - github.com/sluice-gitops/sluice/stages/kit
          deny:
            - pkg: github.com/sluice-gitops/sluice
              desc: a stage knows only the contract; the engine delivers and stores, and stages meet only through payloads
        fetch:
          list-mode: lax
          files: ["${base-path}/stages/fetch/**", "!$test"]
          allow:
            - github.com/sluice-gitops/sluice/api
            - github.com/sluice-gitops/sluice/stages$
            - github.com/sluice-gitops/sluice/stages/fetch
            - github.com/sluice-gitops/sluice/stages/internal
            - github.com/sluice-gitops/sluice/stages/kit
          deny:
            - pkg: github.com/sluice-gitops/sluice
              desc: fetch is a stage like any other, with a package for each kind of source
        engine:
          list-mode: lax
          files: ["${base-path}/engine/**", "!$test"]
          allow:
            - github.com/sluice-gitops/sluice/bus
            - github.com/sluice-gitops/sluice/engine
            - github.com/sluice-gitops/sluice/stages$
            - github.com/sluice-gitops/sluice/stages/kit
            - github.com/sluice-gitops/sluice/store
          deny:
            - pkg: github.com/sluice-gitops/sluice
              desc: the engine runs any stage, and knows nothing of what is built on it
        internal:
          list-mode: lax
          files: ["${base-path}/internal/**", "!$test"]
          allow:
            - github.com/sluice-gitops/sluice/stages/kit
          deny:
            - pkg: github.com/sluice-gitops/sluice/stages/
              desc: only cmd/sluice wires the concrete stages
            - pkg: github.com/sluice-gitops/sluice/cmd
              desc: imports run from cmd to internal
        decisions:
          list-mode: lax
          files: ["${base-path}/internal/controller/prune/**", "${base-path}/internal/controller/decision/**", "!$test"]
          deny:
            - pkg: github.com/sluice-gitops/sluice/engine
              desc: a decision is a function of values, with no log
            - pkg: sigs.k8s.io/controller-runtime
              desc: a decision is a function of values, with no client
            - pkg: k8s.io/client-go
              desc: a decision is a function of values, with no client
        nats:
          list-mode: lax
          files: ["!${base-path}/bus/**", "!${base-path}/store/**", "!${base-path}/test/**", "!$test"]
          deny:
            - pkg: github.com/nats-io
              desc: NATS stays behind bus and store
        builtins:
          list-mode: lax
          files: ["!${base-path}/stages/internal/kustomize/builtins.go"]
          deny:
            - pkg: sigs.k8s.io/kustomize/api/builtins
              desc: it is deprecated, so it stays behind stages/internal/kustomize/builtins.go
        product:
          list-mode: lax
          files: ["!${base-path}/test/**", "!$test"]
          deny:
            - pkg: github.com/sluice-gitops/sluice/test
              desc: test fixtures stay out of the binary
    forbidigo:
      forbid:
        - pattern: ^(fmt\.Print(f|ln)?|print(ln)?)$
          msg: write to the command's own output, so that results and messages stay apart
        - pattern: ^t\.Skip(f|Now)?$
          msg: a test that cannot run must fail; only suite.NeedsPrograms leaves one out, under -short
    gocognit:
      min-complexity: 30
    modernize:
      disable: [stringsbuilder] # += is clearer for a handful of strings
    nolintlint:
      allow-unused: true
      require-explanation: true
      require-specific: true

  exclusions:
    presets:
      - std-error-handling
    rules:
      - linters: [forbidigo]
        path: ^test/demo/ # its output is its product
      - linters: [staticcheck]
        text: "ST1005" # errors may start with a name, such as Flux or a kind
      - linters: [staticcheck]
        path: ^(stages/internal/kustomize|test/kit/treegen)/
        text: "SA1019" # repositories still use what kustomize has deprecated

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes: [github.com/sluice-gitops/sluice]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
