FROM rust:1.95-trixie AS build
WORKDIR /src
COPY . .
RUN make package \
 && mkdir /prefix \
 && tar --extract --file target/package/lariat-*.tar.gz --strip-components=1 --directory /prefix

FROM debian:trixie-slim
COPY --from=build /prefix /usr/local
# A user other than root gets no capability from --cap-add alone: the file must have it too.
# no-new-privileges would void that, so the image has no set-user-id program instead.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends ca-certificates git ipxe libcap2-bin openssh-client \
 && rm -rf /var/lib/apt/lists/* \
 && groupadd --system --gid 967 lariat \
 && useradd --system --uid 967 --gid lariat --home-dir /var/lib/lariat --shell /usr/sbin/nologin lariat \
 && install -d --owner=lariat --group=lariat --mode=700 /var/lib/lariat \
 && setcap cap_net_bind_service=+ep /usr/local/bin/lariat \
 && find /usr -type f -perm /6000 -exec chmod ug-s {} +
USER 967:967
VOLUME /var/lib/lariat
HEALTHCHECK --interval=10s --timeout=10s --start-period=1m CMD ["lariat", "ready"]
ENTRYPOINT ["lariat"]
CMD ["serve"]
