# From the root of the repository: docker build -f packaging/kubernetes/Dockerfile -t tracer:0.2.0 .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo build --locked --release -p tracer

FROM debian:bookworm-slim
COPY --from=build /src/target/release/tracer /usr/bin/tracer
COPY packaging/kubernetes/reload-on-change.sh /usr/bin/reload-on-change
EXPOSE 9977
ENTRYPOINT ["/usr/bin/tracer"]
CMD ["daemon"]
