version: 2

# Otherwise the binary is named after the Git remote.
project_name: sshmcp

before:
  hooks:
    - sh -c 'scripts/notices.sh >NOTICES'

builds:
  - env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version=v{{ .Version }}"]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files: [LICENSE, NOTICES, README.md, CHANGELOG.md, docs]

checksum:
  name_template: checksums.txt

nfpms:
  - formats: [deb]
    description: An MCP server with which an AI agent works on remote hosts over SSH
    homepage: https://github.com/sshmcp/sshmcp
    maintainer: The sshmcp maintainers <maintainers@users.noreply.sshmcp.example>
    license: MIT
    section: net
    recommends: [openssh-client]
    contents:
      - {src: LICENSE, dst: /usr/share/doc/sshmcp/copyright}
      - {src: NOTICES, dst: /usr/share/doc/sshmcp/NOTICES}

changelog:
  disable: true
