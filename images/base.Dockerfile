FROM {{from}}
USER 0
COPY . /opt/hotbed/build/
RUN sh /opt/hotbed/build/online.sh sh /opt/hotbed/build/base.sh \
 && rm -r /opt/hotbed/build
ENV PATH=/opt/venv/bin:$PATH LANG=C.UTF-8
ENTRYPOINT []
CMD ["python3"]
