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
    # Imports run one way: cmd → engine → stages, store → bus, with api as a leaf.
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
          files: ["${base-path}/internal/bus/**", "!$test"]
          deny:
            - pkg: github.com/sluice-gitops/sluice
              desc: bus carries bytes, and knows nothing of what they mean
        store:
          list-mode: lax
          files: ["${base-path}/internal/store/**", "!$test"]
          allow:
            - github.com/sluice-gitops/sluice/internal/bus
            - github.com/sluice-gitops/sluice/internal/store
          deny:
            - pkg: github.com/sluice-gitops/sluice
              desc: the log outlives any stage, so store rests on bus alone
        stages:
          list-mode: lax
          files: ["${base-path}/internal/stages/**", "!$test"]
          allow:
            - github.com/sluice-gitops/sluice/api
            - github.com/sluice-gitops/sluice/internal/plainyaml
            - github.com/sluice-gitops/sluice/internal/readiness
            - github.com/sluice-gitops/sluice/internal/schemalock
            - github.com/sluice-gitops/sluice/internal/selector
            - github.com/sluice-gitops/sluice/internal/target
            - github.com/sluice-gitops/sluice/internal/yamlpos
            - github.com/sluice-gitops/sluice/internal/stages$
            - github.com/sluice-gitops/sluice/internal/stages/internal
          deny:
            - pkg: github.com/sluice-gitops/sluice
              desc: a stage knows only the contract; the engine delivers and stores, and stages meet only through payloads
        engine:
          list-mode: lax
          files: ["${base-path}/internal/engine/**", "!$test"]
          deny:
            - pkg: github.com/sluice-gitops/sluice/internal/stages/
              desc: the engine runs any stage; only cmd/sluice wires the concrete ones
        nats:
          list-mode: lax
          files: ["!${base-path}/internal/bus/**", "!${base-path}/internal/store/**", "!$test"]
          deny:
            - pkg: github.com/nats-io
              desc: NATS stays behind bus and store
        builtins:
          list-mode: lax
          files: ["!${base-path}/internal/stages/internal/kustomize/builtins.go"]
          deny:
            - pkg: sigs.k8s.io/kustomize/api/builtins
              desc: it is deprecated, so it stays behind internal/stages/internal/kustomize/builtins.go
        product:
          list-mode: lax
          files: ["!${base-path}/test/**", "!${base-path}/internal/test/**", "!$test"]
          deny:
            - pkg: github.com/sluice-gitops/sluice/internal/test
              desc: test fixtures stay out of the binary
    forbidigo:
      forbid:
        - pattern: ^(fmt\.Print(f|ln)?|print(ln)?)$
          msg: write to the command's own output, so that results and messages stay apart
        - pattern: ^t\.Skip(f|Now)?$
          msg: a test that cannot run must fail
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
        path: ^internal/(stages/internal/kustomize|test/treegen)/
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
