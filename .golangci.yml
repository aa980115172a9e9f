version: "2"
run:
  tests: true
linters:
  default: standard
  enable:
    - copyloopvar
    - durationcheck
    - errorlint
    - exhaustive
    - gocritic
    - misspell
    - nilerr
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    nolintlint:
      require-explanation: true
      require-specific: true
formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/safeinformer/safeinformer
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
