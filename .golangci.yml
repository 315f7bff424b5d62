version: "2"
linters:
  default: standard
  enable: [copyloopvar, errorlint, misspell, unconvert, unparam]
  settings:
    staticcheck:
      # Files of mathematics read better without a prefix on every operation.
      dot-import-whitelist: [github.com/gomlx/gomlx/pkg/core/graph]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
