# From the root of the checkout: docker build -f scripts/deploy/Dockerfile -t squall .
FROM debian:12-slim AS build
WORKDIR /src
COPY . .
RUN scripts/package "$(uname -m)"

# Squall needs none of Alpine but CAs and time zones. The shell is for jobs as in sweep.yaml.
FROM alpine:3
RUN apk add --no-cache tzdata
COPY --from=build /src/build/dist/squall-*64 /usr/local/bin/squall
COPY --from=build /src/build/dist/squall-*-licences.txt /usr/share/doc/squall/licences.txt
USER 65532:65532
ENTRYPOINT ["squall"]
