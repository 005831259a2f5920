# From the repository's root: docker build --file deploy/Dockerfile --tag ysearch .
FROM rust:1.100-trixie AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package ysearch

FROM debian:trixie-slim
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates \
 && rm -rf /var/lib/apt/lists/* \
 && install --directory --owner 10001 --group 10001 /var/lib/ysearch
COPY --from=build /source/target/release/ysearch /usr/local/bin/
USER 10001:10001
WORKDIR /var/lib/ysearch
EXPOSE 7420
ENTRYPOINT ["ysearch"]
CMD ["serve", "--listen", "0.0.0.0:7420"]
