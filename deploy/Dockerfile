# The build's context is a folder with hotbed's static Linux binary, such as an unpacked archive of scripts/package.
ARG BASE=debian:bookworm-slim
FROM $BASE
RUN test -e /etc/ssl/certs/ca-certificates.crt \
 || (apt-get update && apt-get install --yes --no-install-recommends ca-certificates && rm -r /var/lib/apt/lists/*)
COPY hotbed /usr/local/bin/
RUN hotbed --version
ENV HOTBED_HOME=/var/lib/hotbed XDG_CACHE_HOME=/var/cache/hotbed
EXPOSE 8420
ENTRYPOINT ["hotbed"]
CMD ["serve", "--listen", "0.0.0.0:8420"]
