FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN CGO_ENABLED=0 go build -trimpath -ldflags "-s -w -X main.version=$VERSION" -o /out/sshmcp . \
    && scripts/notices.sh >/out/NOTICES

FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --create-home --uid 1000 sshmcp
COPY --from=build /out/sshmcp /usr/local/bin/sshmcp
COPY --from=build /src/LICENSE /out/NOTICES /usr/share/doc/sshmcp/
USER sshmcp
WORKDIR /home/sshmcp
EXPOSE 8022
ENTRYPOINT ["sshmcp"]
CMD ["serve", "--listen", "0.0.0.0:8022"]
