# The build's context is a folder with the binary, such as target/release. BASE needs a glibc as new as the binary's.
ARG BASE=debian:bookworm-slim
FROM $BASE
RUN test -e /etc/ssl/certs/ca-certificates.crt \
 || (apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -r /var/lib/apt/lists/*)
COPY hotbed /usr/local/bin/
ENV HOTBED_HOME=/var/lib/hotbed XDG_CACHE_HOME=/var/cache/hotbed
EXPOSE 8420
ENTRYPOINT ["hotbed"]
CMD ["serve", "--listen", "0.0.0.0:8420"]
