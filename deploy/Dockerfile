# From the repository's root: docker build --file deploy/Dockerfile --tag cartback .
FROM rust:1-bookworm AS build
WORKDIR /cartback
COPY Cargo.toml Cargo.lock ./
COPY benches benches
COPY sql sql
COPY src src
RUN cargo build --release --locked

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /cartback/target/release/cartback /usr/local/bin/
USER 65534:65534
ENV CARTBACK_LISTEN=0.0.0.0:8080
EXPOSE 8080
ENTRYPOINT ["cartback"]
CMD ["serve"]
