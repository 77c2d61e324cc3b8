# From the root of the checkout: docker build -f scripts/deploy/Dockerfile -t squall .
FROM debian:12-slim AS build
WORKDIR /src
COPY . .
RUN scripts/package

FROM debian:12-slim
COPY --from=build /src/build/squall_*.deb /tmp/
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates /tmp/squall_*.deb \
    && rm -rf /tmp/*.deb /var/lib/apt/lists/*
USER 65532:65532
ENTRYPOINT ["squall"]
