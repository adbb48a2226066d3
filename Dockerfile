# `make image` builds the same binary outside, and passes it in with --build-context binary=target/image.
FROM rust:1.100 AS build
WORKDIR /src
COPY . .
RUN scripts/static-binary

FROM scratch AS binary
COPY --from=build /src/target/image/polexc /polexc

FROM scratch
COPY --from=binary /polexc /polexc
USER 65532:65532
ENTRYPOINT ["/polexc"]
